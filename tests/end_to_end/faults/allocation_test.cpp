// Checks that repeated calls do not allocate memory. This is a separate program because it replaces the
// global allocator.
#include <atomic>
#include <cstdlib>
#include <new>

#include "tests/support/processes.hpp"

namespace {

std::atomic<std::size_t> allocations = 0;

}  // namespace

// These are exported, so that the shared library uses them too.
[[gnu::visibility("default")]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* const block = std::malloc(bytes == 0 ? 1 : bytes)) return block;
  throw std::bad_alloc();
}
[[gnu::visibility("default"), gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::visibility("default")]] void operator delete(void* block, std::size_t /*bytes*/) noexcept {
  operator delete(block);
}

namespace troupe::test {
namespace {

TEST(Allocation, NoneIsMadeByASteadyRunOfSmallCalls) {
  for (const char* name : {"shm", "tcp"}) {
    const ScopedVariable transport("TROUPE_TRANSPORT", name);
    const ScopedVariable dispatch("TROUPE_DISPATCH", "direct");
    std::vector<Process> job = start_job(2, [name](Communicator& world) {
      std::vector<float> values(16);
      const auto allocates = [&] {
        const std::size_t before = allocations;
        world.all_reduce(values, values, ReduceOp::sum).get();
        return allocations != before;
      };
      EXPECT_TRUE(allocates()) << "the first call opens channels, so the library is not being counted";
      for (int call = 0; call < 100; ++call) allocates();

      const Clock::time_point start = Clock::now();
      constexpr int calls = 5000;
      int allocating = 0;
      for (int call = 0; call < calls; ++call) allocating += allocates() ? 1 : 0;
      // A few allocations are expected. The deadline tick is a delayed message, and a call goes through the
      // mailbox if the progress thread holds the loop.
      const auto ticks = (Clock::now() - start) / 50ms + 1;
      std::printf("%s: %d of %d calls allocated, in %d ticks\n", name, allocating, calls,
                  static_cast<int>(ticks));
      EXPECT_LE(allocating, 4 * ticks + calls / 100);
    });
    expect_all_passed(job);
  }
}

TEST(Allocation, NoneIsMadeByCallsOfSeveralKindsAndSizesInTurn) {
  const ScopedVariable transport("TROUPE_TRANSPORT", "shm");
  const ScopedVariable dispatch("TROUPE_DISPATCH", "direct");
  std::vector<Process> job = start_job(2, [](Communicator& world) {
    std::vector<float> in(1U << 18);
    std::vector<float> out(in.size());
    const auto allocates = [&] {
      const std::size_t before = allocations;
      for (const std::size_t count : {2, 1000, 1 << 18}) {
        const std::span from = std::span(in).first(count);
        world.barrier().get();
        world.all_reduce(from, std::span(out).first(count), ReduceOp::sum).get();
        world.all_to_all(from, std::span(out).first(count)).get();
        world.broadcast(from, 0).get();
        world.broadcast(from, 0, {.type_name = "a name too long for a short string"}).get();
      }
      return allocations != before;
    };
    EXPECT_TRUE(allocates());
    // Ticks and the progress thread allocate only now and then, but a rebuilt plan or buffer would allocate
    // in every round.
    int clean = 0;
    for (int round = 0; round < 200; ++round) clean += allocates() ? 0 : 1;
    EXPECT_GT(clean, 0);
  });
  expect_all_passed(job);
}

}  // namespace
}  // namespace troupe::test
