// The memory, descriptors and processor time that a rank uses, and what happens when it runs out of them.
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <span>
#include <thread>

#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using Resources = ModeTest;

constexpr std::size_t mib = 1U << 20;

Seconds processor_time() { return Seconds(static_cast<double>(std::clock()) / CLOCKS_PER_SEC); }

TEST_P(Resources, AWaitingRankUsesUnderAHundredthOfACore) {
  const char* const asked = std::getenv("TEST_IDLE_SECONDS");
  const Seconds wait(asked != nullptr ? std::strtod(asked, nullptr) : 1.5);
  std::vector<Process> job = start_job(2, [wait](Communicator& world) {
    expect_working(world);
    // The progress thread keeps polling for a tenth of a second after a call.
    const auto settle = 200ms;
    Future<void> barrier = world.rank() == 0 ? world.barrier() : Future<void>();
    const auto pass = [&](Seconds time) {
      if (world.rank() == 0) {
        EXPECT_FALSE(barrier.wait_for(time));
      } else {
        std::this_thread::sleep_for(time);
      }
    };
    pass(settle);
    const Seconds before = processor_time();
    pass(wait);
    const double share = (processor_time() - before) / wait;
    std::printf("rank %d used %.3f%% of a core\n", world.rank(), 100 * share);
    EXPECT_LT(share, runs_slowly() ? 0.15 : 0.01);  // a slow run spends 2 ms on a timer
    std::vector<int> word(1);
    if (world.rank() == 0) {
      world.send(word, 1).get();
    } else {
      world.recv(word, 0).get();
      world.barrier().get();
    }
  });
  expect_all_passed(job);
}

std::size_t resident_bytes() {
  return proc_field_bytes("/proc/self/status", "RssAnon:") +
         proc_field_bytes("/proc/self/status", "RssShmem:");
}

TEST_P(Resources, MemoryIsBoundedWhateverTheMessageSize) {
  std::vector<Process> job;
  job.reserve(8);
  const std::string root = unique_root();
  for (int rank = 0; rank < 8; ++rank) {
    job.emplace_back([&] {
      std::vector<float> values(16 * mib, 1);
      const std::size_t before = resident_bytes();
      const std::size_t peak_before = proc_field_bytes("/proc/self/status", "VmHWM:");
      become_rank(rank, 8, root);
      Communicator world = Communicator::from_env();
      const auto used_after = [&](std::size_t bytes, int calls) {
        const View view(values.data(), bytes / sizeof(float), DataType::fp32);
        for (int call = 0; call < calls; ++call) {
          world.all_reduce(view, view, ReduceOp::max).get();
          world.all_to_all(view, view).get();
        }
        const std::size_t used = resident_bytes() - before;
        if (rank == 0) std::printf("%zu KiB after calls of %zu bytes\n", used >> 10, bytes);
        return used;
      };
      EXPECT_LT(used_after(64, 20), 16 * mib);
      // Which buffers get touched depends on timing, but all of them together are smaller than the message.
      EXPECT_LT(used_after(64 * mib, 2), 48 * mib);
      EXPECT_LT(proc_field_bytes("/proc/self/status", "VmHWM:") - peak_before, 64 * mib);
    });
  }
  expect_all_passed(job);
}

TEST_P(Resources, JoiningOpensConnectionsToOnlyLogarithmicallyManyRanks) {
  for (const unsigned size : {8U, 64U}) {
    const auto counted = make_shared_with_children<std::atomic<int>>();
    const std::size_t inherited = count_entries("/proc/self/fd");
    std::vector<Process> job = start_job(static_cast<int>(size), [&](Communicator& world) {
      // A rank has two neighbours at each power-of-two distance, with a socket, a doorbell and a pidfd for
      // each. If both ends dial, the duplicate connection stays open for a moment.
      const std::size_t max_descriptors = inherited + 8 + 6 * std::bit_width(size - 1);
      EXPECT_TRUE(eventually([&] { return count_entries("/proc/self/fd") <= max_descriptors; }, 10s));
      ++*counted;
      EXPECT_TRUE(eventually([&] { return *counted == world.size(); }));
    });
    expect_all_passed(job);
  }
}

// Names of files that this process has mapped shared and writable.
std::vector<std::string> shared_files() {
  std::vector<std::string> files;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-s ") != std::string::npos) files.push_back(line.substr(line.find('/')));
  }
  return files;
}

TEST(SharedMemory, HasNoNameThatCouldBeLeftBehind) {
  const ScopedVariable transport("TROUPE_TRANSPORT", "shm");
  std::vector<Process> job = start_job(3, [](Communicator& world) {
    expect_working(world);
    const std::vector<std::string> files = shared_files();
    EXPECT_FALSE(files.empty());
    for (const std::string& file : files) EXPECT_TRUE(file.starts_with("/memfd:troupe")) << file;
    world.close();
  });
  expect_all_passed(job);
}

void set_limit(int resource, rlim_t max_descriptors) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = max_descriptors;
  ASSERT_EQ(setrlimit(resource, &limit), 0);
}

TEST(SharedMemory, ThatCannotBeHadGivesWayToTcpOrNamesTheLimit) {
  const ScopedVariable quiet("TROUPE_LOG", "off");
  for (const std::string transports : {"shm,tcp", "shm"}) {
    const ScopedVariable transport("TROUPE_TRANSPORT", transports);
    std::vector<Process> job = start_job(2, [&](Communicator& world) {
      set_limit(RLIMIT_FSIZE, 512U << 10);
      const std::optional<Error> error = error_of([&] { expect_working(world); });
      set_limit(RLIMIT_FSIZE, RLIM_INFINITY);
      if (transports == "shm") {
        EXPECT_TRUE(fails([&] { throw Error(error.value()); }, ErrorCode::system, "ulimit -f"));
      } else if (error) {
        ADD_FAILURE() << error->what();
      }
    });
    expect_all_passed(job);
  }
}

TEST(SharedMemory, ThatAProducerCannotHaveNamesTheLimit) {
  Process client([] {
    const std::string name = unique_root().substr(1);
    const auto server = GatewayServer::from_text(R"({"queues": [{"name": "q"}], "name": ")" + name + "\"}");
    set_limit(RLIMIT_FSIZE, mib);
    const auto refused =
        fails([&] { (void)Gateway::connect(name).producer("q"); }, ErrorCode::system, "ulimit -f");
    set_limit(RLIMIT_FSIZE, RLIM_INFINITY);
    EXPECT_TRUE(refused);
  });
  EXPECT_TRUE(client.passed());
}

TEST(LargeMessages, OverTwoGibibytesCrossTcp) {
  static constexpr std::size_t bytes = (2048 + 1) * mib;
  if (proc_field_bytes("/proc/meminfo", "MemAvailable:") < 2 * bytes)
    GTEST_SKIP() << "needs 4 GiB of free memory";
  const ScopedVariable transport("TROUPE_TRANSPORT", "tcp");
  std::vector<Process> job = start_job(2, [](Communicator& world) {
    // The sender's untouched pages take no memory.
    void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(memory, MAP_FAILED);
    const std::span<std::uint8_t> buffer(static_cast<std::uint8_t*>(memory), bytes);
    const auto mark = [](std::size_t at) { return static_cast<std::uint8_t>(1 + at / mib % 251); };
    if (world.rank() == 0) {
      for (std::size_t at = mib - 1; at < bytes; at += mib) buffer[at] = mark(at);
      world.send(buffer, 1).get();
    } else {
      madvise(memory, bytes, MADV_HUGEPAGE);
      EXPECT_EQ(world.recv(buffer, 0).get().count, bytes);
      for (std::size_t at = mib - 1; at < bytes; at += mib) ASSERT_EQ(buffer[at], mark(at)) << at;
    }
  });
  expect_all_passed(job);
}

TROUPE_IN_ALL_MODES(Resources);

// Unlike the other tests' children, this one runs the exit handlers, and so the leak sanitizer.
TEST(AForkedChild, ExitsWithNothingLeaked) {
  EXPECT_TRUE(Process([] { std::exit(0); }).passed());
}

}  // namespace
}  // namespace troupe::test
