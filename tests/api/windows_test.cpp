// Allocating windows, and collectives whose buffers lie in them.
#include <algorithm>
#include <deque>
#include <numeric>
#include <random>

#include "tests/support/cases.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using Windows = ModeTest;
using enum ErrorCode;

testing::AssertionResult run_placed(const Case& call, Communicator& group, std::span<std::byte> arena,
                                    bool input, bool output) {
  CaseBuffers case_buffers(call, group.rank());
  case_buffers.place_in(arena, input, output);
  case_buffers.start(group).get();
  return case_buffers.check_result();
}

TEST_P(Windows, StartZeroedAlignedAndApart) {
  run(3, [](Communicator& world) {
    for (const std::size_t count : {0, 1, 1025, 300'000}) {
      Window<float> window = world.allocate<float>(count).get();
      ASSERT_EQ(window.size(), count);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(window.data()) % 4096, 0);
      EXPECT_EQ(std::ranges::count(window, 0.0F), count);
      std::ranges::fill(window, static_cast<float>(world.rank() + 1));
      world.all_reduce(window, window, ReduceOp::sum).get();
      const Window<float> moved = std::move(window);
      EXPECT_EQ(std::ranges::count(moved, 6.0F), count);
    }
  });
}

TEST_P(Windows, RandomCallsMatchTheReferenceWhereverEachRankKeepsItsBuffers) {
  for (const int ranks : {2, 3, 4, 7}) {
    run(ranks, [](Communicator& world) {
      const Window<std::byte> window = world.allocate<std::byte>(3U << 20).get();
      std::mt19937 random(world.rank());
      for (int i = 0; i < scaled(120); ++i) {
        const Case call =
            random_case((GTEST_FLAG_GET(random_seed) * 10 + world.size()) * 1000 + i, world, false, 1U << 20);
        const auto place = i % 2 == 0 ? 3 : random() % 4;
        EXPECT_TRUE(run_placed(call, world, std::span(window).subspan(random() % 100 * 8), (place & 1) != 0,
                               (place & 2) != 0));
      }
      world.close();
    });
  }
}

TEST_P(Windows, EveryAlgorithmWorksInPlaceAndApart) {
  run(scaled(10) < 10 ? 3 : 5, [](Communicator& world) {
    const Window<std::byte> window = world.allocate<std::byte>(8U << 20).get();
    for (int index = 0; index < kind_count; ++index) {
      const auto kind = static_cast<Kind>(index);
      for (const std::string& algorithm : algorithms_for(world, kind)) {
        for (const bool in_place : {false, true}) {
          const Case call{.seed = 7U + index,
                          .ranks = world.size(),
                          .kind = kind,
                          .type = in_place ? DataType::int32 : DataType::bf16,
                          .op = ReduceOp::avg,
                          .count = std::max<std::size_t>(scaled(100'000), 15'000) + 1,
                          .root = 1,
                          .in_place = in_place,
                          .algorithm = algorithm};
          EXPECT_TRUE(run_placed(call, world, window, true, true));
        }
      }
    }
  });
}

TEST_P(Windows, ManyCallsMayBeInFlight) {
  run(3, [](Communicator& world) {
    constexpr std::size_t share = 1U << 20;
    const int count = scaled(40);
    const Window<std::byte> window = world.allocate<std::byte>(count * share).get();
    std::deque<CaseBuffers> trials;
    std::vector<Future<void>> futures;
    for (int i = 0; i < count; ++i) {
      trials.emplace_back(random_case(500 + i, world, false, 300'000), world.rank());
      trials.back().place_in(std::span(window).subspan(i * share, share), true, true);
    }
    std::ranges::transform(trials, std::back_inserter(futures),
                           [&](CaseBuffers& case_buffers) { return case_buffers.start(world); });
    when_all(std::move(futures)).get();
    for (const CaseBuffers& case_buffers : trials) EXPECT_TRUE(case_buffers.check_result());
  });
}

TEST_P(Windows, MayBeChangedAsSoonAsACallHasFinished) {
  run(3, [](Communicator& world) {
    const Window<int> window = world.allocate<int>(50'000).get();
    std::vector<int> plain(window.size());
    for (int round = 1; round <= scaled(200); ++round) {
      const std::span<int> buffer = world.rank() == 0 ? std::span(window) : std::span(plain);
      std::ranges::fill(buffer, world.rank() == 0 ? round : -1);
      world.broadcast(buffer, 0).get();
      if (world.rank() == 0) std::ranges::fill(buffer, 0);
      ASSERT_EQ(std::ranges::count(buffer, world.rank() == 0 ? 0 : round), buffer.size());
    }
  });
}

TEST_P(Windows, AreFreedByEachRankAloneAndLeaveNothingOpen) {
  std::vector<Communicator> ranks = Communicator::in_process(2);
  const RankBody churn = [](Communicator& world) {
    for (int round = 1; round <= 20; ++round) {
      Window<int> window = world.allocate<int>(40'000).get();
      std::vector<int> plain(window.size());
      if (world.rank() == round % 3) window = {};
      const std::span<int> buffer = window.size() > 0 ? std::span(window) : std::span(plain);
      std::ranges::fill(buffer, round);
      world.all_reduce(buffer, buffer, ReduceOp::sum).get();
      ASSERT_EQ(std::ranges::count(buffer, 2 * round), buffer.size());
    }
  };
  on_each(ranks, churn);
  const std::size_t descriptors = count_entries("/proc/self/fd");
  on_each(ranks, churn);
  EXPECT_TRUE(eventually([&] { return count_entries("/proc/self/fd") <= descriptors; }));
}

TEST_P(Windows, ArePlainMemoryToOtherCommunicatorsAndAfterTheirOwn) {
  run(4, [](Communicator& world) {
    Communicator half = world.split(world.rank() % 2, 0).get();
    const Window<int> window = half.allocate<int>(100'000).get();
    std::ranges::fill(window, 1);
    half.all_reduce(window, window, ReduceOp::sum).get();
    world.all_reduce(window, window, ReduceOp::sum).get();
    EXPECT_TRUE(fails([&] { world.channel(window, 0).get(); }, invalid_argument, "another communicator"));
    half.close();
    half = {};
    world.all_reduce(window, window, ReduceOp::sum).get();
    EXPECT_EQ(std::ranges::count(window, 32), window.size());
  });
}

TEST_P(Windows, ThatRanksDisagreeOnOrCannotHoldFailOnAllAndHarmNothing) {
  run(3, [](Communicator& world) {
    EXPECT_TRUE(fails([&] { world.allocate<int>(world.rank() == 2 ? 6 : 5).get(); }, mismatch,
                      "rank 0 asks for 5 of int32, rank 2 for 6 of int32", std::vector{0, 2}));
    EXPECT_TRUE(fails([&] { world.allocate<double>(std::size_t{1} << 45).get(); }, ErrorCode::system,
                      "cannot allocate", std::vector{0, 1, 2}));
    EXPECT_TRUE(fails([&] { world.allocate<double>(SIZE_MAX).get(); }, invalid_argument, "count"));
    EXPECT_EQ(world.allocate<int>(5).get().size(), 5);
    expect_working(world);
  });
}

TEST_P(Windows, DoNotHideAMismatch) {
  run(2, [](Communicator& world) {
    const Window<int> window = world.allocate<int>(200'000).get();
    const std::span part = std::span(window).first(100'000 + 50'000 * world.rank());
    EXPECT_TRUE(fails([&] { world.all_reduce(part, part, ReduceOp::sum).get(); }, mismatch, "count",
                      std::vector{0, 1}));
  });
}

TROUPE_IN_ALL_MODES(Windows);

// A link's slots use memory only once they are touched, so the memory in use shows whether a call copied
// through them.
TEST(WindowsInSharedMemory, LeaveTheSlotsUntouched) {
  std::vector<Communicator> ranks = Communicator::in_process(2, {.transport = "shm"});
  std::vector<Window<float>> windows(2);
  const auto growth_by = [&](const RankBody& body) {
    const std::size_t before = proc_field_bytes("/proc/self/smaps_rollup", "Pss_Shmem:");
    on_each(ranks, body);
    return static_cast<std::ptrdiff_t>(proc_field_bytes("/proc/self/smaps_rollup", "Pss_Shmem:") - before);
  };
  on_each(ranks, [&](Communicator& world) {
    std::ranges::fill(windows[world.rank()] = world.allocate<float>(4U << 20).get(), 1.0F);
  });
  const auto reduce = [&](Communicator& world, std::span<float> buffer) {
    const std::size_t half = buffer.size() / 2;
    world.all_reduce(buffer.first(half), buffer.last(half), ReduceOp::sum).get();
    world.all_reduce(buffer, buffer, ReduceOp::sum).get();
    world.broadcast(buffer, 1).get();
    EXPECT_EQ(buffer.back(), 4);
  };
  EXPECT_LT(growth_by([&](Communicator& world) { reduce(world, windows[world.rank()]); }), 200'000);
  EXPECT_GT(growth_by([&](Communicator& world) {
              std::vector<float> plain(4U << 20, 1);
              reduce(world, plain);
            }),
            500'000);
}

}  // namespace
}  // namespace troupe::test
