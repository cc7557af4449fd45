// Mistakes that make other libraries hang or leak. Each rank is a process.
#include <array>
#include <tuple>

#include "tests/support/cases.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

class Hangs : public ModeTest {
 protected:
  /// Calls `body` `count` times concurrently, each time on its own copy of the communicator, since each call
  /// may take a second.
  static void on_copies(Communicator& world, int count, const std::function<void(Communicator&, int)>& body) {
    std::vector<Communicator> copies(count);
    for (Communicator& copy : copies) copy = world.split(0, 0).get();
    world.barrier().get();
    in_threads(count, [&](int index) { body(copies[index], index); });
    world.barrier().get();
  }

  /// A rank that only sends may finish the call, and learns of the error in its next call.
  static void call_and_check_in(const Case& call, Communicator& group) {
    CaseBuffers case_buffers(call, group.rank());
    case_buffers.start(group).get();
    group.barrier().get();
  }
};

TEST_P(Hangs, ARankThatDiffersInAnyFieldIsNamedWithIt) {
  const Case usual{.ranks = 3, .kind = Kind::reduce, .count = 100};
  std::vector<std::tuple<std::string, Case, Case>> calls;
  const auto vary = [&]<class Field>(const char* name, const Case& from, Field Case::* field, Field value) {
    std::get<2>(calls.emplace_back(name, from, from)).*field = value;
  };
  vary("type", usual, &Case::type, DataType::int32);
  vary("operator", usual, &Case::op, ReduceOp::max);
  vary("root", usual, &Case::root, 1);
  for (std::size_t count = 64; count <= 1U << 18; count *= 4)
    vary("count", {.ranks = 3, .count = count}, &Case::count, count * 4);

  std::vector<Process> job = start_job(3, [&](Communicator& world) {
    on_copies(world, static_cast<int>(calls.size()), [&](Communicator& group, int index) {
      const auto& [field, most, odd] = calls[index];
      const Case& own = group.rank() == 2 ? odd : most;
      EXPECT_TRUE(fails([&] { call_and_check_in(own, group); }, mismatch, "the " + field + " of"));
      EXPECT_TRUE(fails([&] { group.barrier().get(); }, mismatch, "rank 2 has"));
    });
  });
  expect_all_passed(job);
}

TEST_P(Hangs, EveryCollectiveWaitsForALateRankUntilItsDeadlineAndNoLonger) {
  constexpr auto deadline = 3s;
  const ScopedVariable short_timeout("TROUPE_TIMEOUT", "3");
  const ScopedVariable shorter_peer_timeout("TROUPE_PEER_TIMEOUT", "2");
  std::vector<Process> job = start_job(3, [&](Communicator& world) {
    std::vector<Communicator> copies(kind_count);
    for (Communicator& copy : copies) copy = world.split(0, 0).get();
    in_threads(world.rank() == 2 ? 0 : kind_count, [&](int index) {
      const Case call{.ranks = 3, .kind = static_cast<Kind>(index), .count = 100, .root = 2};
      const Clock::time_point start = Clock::now();
      EXPECT_TRUE(blames([&] { call_and_check_in(call, copies[index]); }, timeout, 2)) << describe(call);
      // Another rank's deadline may come a little earlier.
      EXPECT_GT(Clock::now() - start, deadline / 2.0);
    });
    // Rank 2 has waited here for longer than either setting.
    world.barrier({.timeout = hang_limit}).get();
  });
  expect_all_passed(job);
}

TEST_P(Hangs, OverlappingGroupsThatAreStuckMayBeAbortedInEitherOrder) {
  std::vector<Process> job = start_job(3, [](Communicator& world) {
    // Make a cycle of waits. Group i lacks rank i, and each rank calls on one of its two groups while its
    // partner there calls on another.
    std::array<Communicator, 3> groups;
    for (int i = 0; i < 3; ++i) groups.at(i) = world.split(world.rank() == i ? no_color : 0, 0).get();
    Communicator& entered = groups.at((world.rank() + 1) % 3);
    Communicator& other = groups.at((world.rank() + 2) % 3);
    Future<void> stuck = entered.barrier();
    world.barrier().get();
    (world.rank() == 0 ? entered : other).abort();
    (world.rank() == 0 ? other : entered).abort();
    EXPECT_TRUE(fails([&] { stuck.get(); }, aborted));
    expect_working(world);
  });
  expect_all_passed(job);
}

using Leaks = ModeTest;

TEST_P(Leaks, NoneComeOfSplittingAndShrinkingAgainAndAgain) {
  std::vector<Process> job = start_job(3, [](Communicator& world) {
    const auto cycle = [&] {
      Communicator part = world.split(0, 0).get();
      const Window<int> window = part.allocate<int>(1000).get();
      expect_working(part);
      // A shrink fails the calls that other ranks have yet to finish.
      error_of([&] { world.barrier().get(); });
      world = world.shrink().get();
    };
    for (int i = 0; i < 3; ++i) cycle();
    const std::size_t descriptors = count_entries("/proc/self/fd");
    for (int i = 0; i < 40; ++i) cycle();
    // Allow some slack, because either count may include links that are still closing.
    EXPECT_TRUE(eventually([&] { return count_entries("/proc/self/fd") < descriptors + 10; }));
    world.barrier().get();
  });
  expect_all_passed(job);
}

TROUPE_IN_ALL_MODES(Hangs);
TROUPE_IN_ALL_MODES(Leaks);

}  // namespace
}  // namespace troupe::test
