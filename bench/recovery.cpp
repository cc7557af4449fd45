// Measures failure recovery, start-up and resource use, over shared memory and over TCP. The program fails on
// a hang, a wrong result, an error that blames the wrong rank, or a leak.
//
//   kills RANKS COUNT     kills a random rank of a busy job at a random moment, COUNT times
//   starts RANKS COUNT    measures the time from the first fork until every rank has finished an all-reduce
//   steady RANKS COUNT    tracks rank 0's memory and descriptors over COUNT calls
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <random>
#include <thread>
#include <troupe/troupe.hpp>

#include "../examples/arguments.hpp"

namespace {

using namespace std::chrono_literals;
using troupe::Communicator;
using Clock = std::chrono::steady_clock;

constexpr int max_ranks = 1024;
constexpr unsigned seconds_until_hung = 150;

/// Memory that the parent shares with the ranks. The times need no lock, because the parent reads them only
/// after the ranks have exited.
struct SharedTimes {
  std::atomic<int> running;
  std::array<Clock::time_point, max_ranks> failed;
  std::array<Clock::time_point, max_ranks> working;
};

void require(bool holds, const std::string& message) {
  if (!holds) throw std::runtime_error(message);
}

std::vector<pid_t> start_ranks(int size, const std::function<void(Communicator&)>& body) {
  setenv("WORLD_SIZE", std::to_string(size).c_str(), 1);
  setenv("TROUPE_ROOT", ("@troupe-recovery-" + std::to_string(getpid())).c_str(), 1);
  std::fflush(stdout);
  std::vector<pid_t> processes(size);
  for (int rank = 0; rank < size; ++rank) {
    processes[rank] = fork();
    require(processes[rank] >= 0, "cannot fork");
    if (processes[rank] > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("RANK", std::to_string(rank).c_str(), 1);
    try {
      Communicator world = Communicator::from_env();
      body(world);
      world.close();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "rank %d: %s\n", rank, error.what());
      _exit(1);
    }
    std::fflush(stdout);
    _exit(0);
  }
  alarm(seconds_until_hung);
  return processes;
}

void await(const std::vector<pid_t>& processes, int victim = -1) {
  for (int rank = 0; rank < std::ssize(processes); ++rank) {
    int status = 0;
    waitpid(processes[rank], &status, 0);
    require(status == 0 || rank == victim, "rank " + std::to_string(rank) + " failed");
  }
}

void checked_sum(Communicator& world, std::size_t count, int salt) {
  std::vector<int> values(count, world.rank() + salt);
  world.all_reduce(values, values, troupe::ReduceOp::sum).get();
  const int sum = world.size() * (world.size() - 1) / 2 + world.size() * salt;
  require(std::ranges::count(values, sum) == std::ssize(values), "a sum is wrong");
}

double milliseconds(Clock::duration time) { return std::chrono::duration<double, std::milli>(time).count(); }

void report(const char* what, std::vector<double> times) {
  std::ranges::sort(times);
  std::printf("  %-22s median %7.1f ms   99th percentile %7.1f   most %7.1f\n", what, times[times.size() / 2],
              times[times.size() * 99 / 100], times.back());
}

void survive(Communicator& world, int victim, unsigned seed, SharedTimes& shared) {
  const int rank = world.rank();
  ++shared.running;
  try {
    std::mt19937 random(seed);
    for (int call = 0;; ++call) checked_sum(world, std::size_t{1} << random() % 19, call);
  } catch (const troupe::Error& error) {
    shared.failed.at(rank) = Clock::now();
    require(error.code() == troupe::ErrorCode::peer_lost && error.culprits() == std::vector{victim},
            "rank " + std::to_string(victim) + " was killed, but: " + error.what());
  }
  const int size = world.size();
  world = world.shrink().get();
  shared.working.at(rank) = Clock::now();
  require(world.size() == size - 1 && std::ranges::count(world.lineage().old_ranks, victim) == 0,
          "the wrong ranks survived");
  checked_sum(world, 1000, 0);
}

void kills(int size, int count, SharedTimes& shared) {
  require(size > 1, "a kill needs two ranks");
  std::mt19937 random(count);
  std::vector<double> detections;
  std::vector<double> shrinks;
  for (int trial = 0; trial < count; ++trial) {
    new (&shared) SharedTimes{};
    const auto victim = static_cast<int>(random() % size);
    const auto processes =
        start_ranks(size, [&](Communicator& world) { survive(world, victim, trial, shared); });
    while (shared.running < size) std::this_thread::sleep_for(200us);
    std::this_thread::sleep_for(1us * (random() % 30'000));
    const Clock::time_point killed = Clock::now();
    kill(processes[victim], SIGKILL);
    await(processes, victim);
    const Clock::time_point all_failed = std::ranges::max(shared.failed);
    detections.push_back(milliseconds(all_failed - killed));
    shrinks.push_back(milliseconds(std::ranges::max(shared.working) - all_failed));
  }
  report("until all have failed", detections);
  report("then until all shrunk", shrinks);
}

void starts(int size, int count, SharedTimes& shared) {
  std::vector<double> times;
  for (int trial = 0; trial < count; ++trial) {
    const Clock::time_point start = Clock::now();
    await(start_ranks(size, [&](Communicator& world) {
      checked_sum(world, 16, trial);
      shared.working.at(world.rank()) = Clock::now();
    }));
    times.push_back(milliseconds(std::ranges::max(shared.working) - start));
  }
  report("start", times);
}

struct ResourceUsage {
  static ResourceUsage now() {
    long pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return {pages * getpagesize() / 1024,
            std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})};
  }

  long resident_kib;
  long descriptors;
};

void mixed_call(Communicator& world, int call) {
  std::vector<int> out(1 + call % 64, call);
  std::vector<int> in(out.size() * world.size());
  switch (call % 5) {
    case 0: return checked_sum(world, out.size(), call);
    case 1: return world.broadcast(out, call % world.size()).get();
    case 2: return world.all_gather(out, in).get();
    case 3: return world.barrier().then([] {}).get();
    default:
      const int next = (world.rank() + 1) % world.size();
      world.batch({troupe::Send{out, next, call}, troupe::Recv{in, troupe::any_source, call}}).get();
  }
}

void steady(int size, int count, SharedTimes& /*board*/) {
  await(start_ranks(size, [&](Communicator& world) {
    ResourceUsage warm{};
    for (int call = 0; call < count; ++call) {
      if (call == count / 10) warm = ResourceUsage::now();
      mixed_call(world, call);
    }
    const ResourceUsage last = ResourceUsage::now();
    world.barrier().get();
    if (world.rank() == 0) {
      std::printf("  after a tenth: %ld KiB, %ld descriptors; at the end: %ld KiB, %ld descriptors\n",
                  warm.resident_kib, warm.descriptors, last.resident_kib, last.descriptors);
    }
    require(last.descriptors <= warm.descriptors && last.resident_kib < warm.resident_kib + 512, "it leaks");
  }));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string mode = argc == 4 ? argv[1] : "";
  const auto run = mode == "kills" ? kills : mode == "starts" ? starts : mode == "steady" ? steady : nullptr;
  require(run != nullptr, "usage: troupe_recovery_bench kills|starts|steady RANKS COUNT");
  const int size = parse_positive("RANKS", argv[2]);
  const int count = parse_positive("COUNT", argv[3]);
  require(size <= max_ranks, "RANKS must be at most " + std::to_string(max_ranks));
  void* const memory =
      mmap(nullptr, sizeof(SharedTimes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "out of memory");
  for (const char* transport : {"shm", "tcp"}) {
    setenv("TROUPE_TRANSPORT", transport, 1);
    std::printf("%s over %s: %d ranks, %d times\n", argv[1], transport, size, count);
    run(size, count, *new (memory) SharedTimes{});
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
