// A call must finish even if something throws while it is being started or sent. This is a program of its
// own, because it replaces the global allocator.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <new>
#include <set>
#include <thread>
#include <utility>

#include "tests/support/processes.hpp"
#include "transport/shm/ring.hpp"

namespace {

// The allocation that brings this thread's count to 0 fails.
thread_local int allocations_until_failure = 0;

}  // namespace

// These are exported, so that the shared library uses them too.
[[gnu::visibility("default")]] void* operator new(std::size_t bytes) {
  const bool fails = allocations_until_failure == 1;
  if (allocations_until_failure > 0) --allocations_until_failure;
  if (fails) throw std::bad_alloc();
  if (void* const block = std::malloc(bytes == 0 ? 1 : bytes)) return block;
  throw std::bad_alloc();
}
[[gnu::visibility("default"), gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::visibility("default")]] void operator delete(void* block, std::size_t /*bytes*/) noexcept {
  operator delete(block);
}

namespace troupe::test {
namespace {

// Ends the process on failure, since the destructor of a lost call's future would wait for ever.
void require_finished(const Future<void>& future) {
  if (future.wait_for(hang_limit / 3)) return;
  ADD_FAILURE() << "the call never finished";
  std::fflush(nullptr);
  _exit(1);
}

std::set<std::uintptr_t> shared_mappings() {
  std::set<std::uintptr_t> starts;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/memfd:troupe") != std::string::npos) starts.insert(std::stoull(line, nullptr, 16));
  }
  return starts;
}

TEST(LostCall, ASendFailsIfItsSlotIsDamaged) {
  const ScopedVariable transport("TROUPE_TRANSPORT", "shm");
  Process job([] {
    std::vector<Communicator> ranks = Communicator::in_process(2);
    const std::set<std::uintptr_t> before = shared_mappings();
    // The receive makes rank 0 dial the link for messages, so its outgoing ring comes first in the new shared
    // memory.
    const Future<Received> dialling = ranks[0].recv({}, 1);
    std::uintptr_t ring = 0;
    ASSERT_TRUE(eventually([&] {
      for (const std::uintptr_t start : shared_mappings()) ring = before.contains(start) ? ring : start;
      return ring != 0;
    }));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel lists addresses as numbers.
    shm::Ring(reinterpret_cast<std::byte*>(ring), 0).head(0).buffer_ref = 0xffff;

    const std::vector<float> values(1000);
    Future<void> sent = ranks[0].send(values, 1);
    require_finished(sent);
    EXPECT_TRUE(fails([&] { sent.get(); }, ErrorCode::protocol, "points outside the link's buffers"));
  });
  EXPECT_TRUE(job.passed());
}

// Rank 0 of a job whose other rank makes no more calls.
struct Caller {
  Caller() {
    Future<Window<float>> theirs = ranks[1].allocate<float>(small.size());
    window = world.allocate<float>(small.size()).get();
    peer_window = theirs.get();
    channel = world.channel(window, 1).get();
    Future<Received> received = ranks[1].recv(small, 0);
    world.send({}, 1).get();
    received.get();
    // Make the plans in advance, because planning allocates hundreds of times after the rank has already
    // accepted the call.
    on_each(ranks, [](Communicator& rank) {
      std::vector<float> values(16);
      Tiles tiles = rank.all_reduce_in_tiles(values, values, ReduceOp::sum, 8);
      when_all(tiles.commit(0), tiles.commit(1), rank.split(no_color, 0)).get();
    });
    // Once the progress thread has parked, a call runs its handler on the caller's thread.
    std::this_thread::sleep_for(20ms);
  }

  std::vector<float> small = std::vector<float>(16);
  std::vector<float> large = std::vector<float>(1U << 16);
  std::vector<Communicator> ranks = Communicator::in_process(2);
  Communicator& world = ranks[0];
  Window<float> window;
  Window<float> peer_window;
  Channel channel;
};

// Converts a future to `Future<void>` without allocating.
template <class T>
Future<void> untyped(Future<T> future) {
  return detail::Access::wrap<Future<void>>(detail::Access::unwrap(future));
}

struct Start {
  const char* name;
  Future<void> (*call)(Caller&);
};

void PrintTo(const Start& start, std::ostream* out) { *out << start.name; }

using OutOfMemory = testing::TestWithParam<Start>;

TEST_P(OutOfMemory, AtAnyAllocationThrowsFromTheCallOrLetsItFinish) {
  const ScopedVariable transport("TROUPE_TRANSPORT", "shm");
  const ScopedVariable dispatch("TROUPE_DISPATCH", "direct");
  const ScopedVariable record("TROUPE_RECORD", "off");
  const auto reached = make_shared_with_children<bool>();
  int failing = 0;
  do {
    ++failing;
    Process job([&] {
      Caller caller;
      Future<void> future;
      allocations_until_failure = failing;
      try {
        future = GetParam().call(caller);
      } catch (const std::bad_alloc&) {
        EXPECT_EQ(allocations_until_failure, 0);
      }
      *reached = std::exchange(allocations_until_failure, 0) == 0;
      // The abort touches every call that the rank still tracks, so it also exposes a call that was freed too
      // early.
      caller.world.abort();
      if (future.valid()) require_finished(future);
      Future<void> next = caller.world.barrier();
      require_finished(next);
      EXPECT_TRUE(error_of([&] { next.get(); }).has_value());
    });
    ASSERT_TRUE(job.passed()) << "when allocation " << failing << " failed";
  } while (*reached);
  EXPECT_GT(failing, 1) << "the call allocates nothing, or the library does not use this allocator";
}

INSTANTIATE_TEST_SUITE_P(
    In, OutOfMemory,
    testing::Values(Start{"send", [](Caller& c) { return c.world.send(c.large, 1); }},
                    Start{"recv", [](Caller& c) { return untyped(c.world.recv(c.small, 1)); }},
                    Start{"batch",
                          [](Caller& c) {
                            return untyped(c.world.batch({Send{c.large, 1}, Recv{c.small, 1}}));
                          }},
                    Start{"wait", [](Caller& c) { return c.channel.wait(); }},
                    Start{"put_and_signal",
                          [](Caller& c) { return c.channel.put_and_signal(c.small, c.channel.remote()); }},
                    Start{"tiles",
                          [](Caller& c) {
                            Tiles tiles = c.world.all_reduce_in_tiles(c.small, c.small, ReduceOp::sum, 8);
                            return when_all(tiles.commit(0), tiles.commit(1));
                          }},
                    Start{"after_a_failure",
                          [](Caller& c) {
                            const int failing = std::exchange(allocations_until_failure, 0);
                            c.world.abort();
                            allocations_until_failure = failing;
                            return c.world.barrier();
                          }},
                    Start{"allocate", [](Caller& c) { return untyped(c.world.allocate<float>(1)); }},
                    Start{"split", [](Caller& c) { return untyped(c.world.split(0, 0)); }}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace troupe::test
