// Collectives, compared with a serial reference, and their guarantees about call order and arithmetic.
#include <atomic>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <deque>
#include <thread>

#include "tests/support/cases.hpp"
#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

class Collectives : public ModeTest {
 protected:
  /// The seed differs between modes. Pass --gtest_random_seed to try other cases.
  static std::uint64_t first_seed(int ranks) {
    const std::uint64_t mode =
        (GetParam().transport[0] == 't' ? 2 : 0) + (GetParam().dispatch[0] == 'm' ? 1 : 0);
    return ((GTEST_FLAG_GET(random_seed) * 4 + mode) * 100 + ranks) * 10'000;
  }
};

void run_together(Communicator& group, std::uint64_t first_seed, int count) {
  std::deque<CaseBuffers> trials;
  std::vector<Future<void>> futures;
  futures.reserve(count);
  for (int i = 0; i < count; ++i)
    trials.emplace_back(random_case(first_seed + i, group, false, 256U << 10), group.rank());
  for (CaseBuffers& case_buffers : trials) futures.push_back(case_buffers.start(group));
  for (int i = count; i-- > 0;) {
    futures[i].get();
    EXPECT_TRUE(trials[i].check_result());
  }
}

TEST_P(Collectives, RandomCallsMatchTheReference) {
  for (int ranks = 1; ranks <= 9; ++ranks) {
    for (const bool strict : {false, true}) {
      const std::uint64_t seed = first_seed(ranks) + (strict ? 1000 : 0);
      const auto body = [&](Communicator& world) {
        for (int i = 0; i < scaled(strict ? 40 : 110); ++i)
          EXPECT_TRUE(run_case(random_case(seed + i, world, strict), world));
        world.close();
      };
      run(ranks, body, {.strict = strict});
    }
  }
}

TEST_P(Collectives, EveryAlgorithmMovesMoreThanItsChannelsHold) {
  run(3, [](Communicator& world) {
    for (int index = 0; index < kind_count; ++index) {
      const auto kind = static_cast<Kind>(index);
      for (const std::string& algorithm : algorithms_for(world, kind)) {
        const Case call{.seed = first_seed(3) + index,
                        .ranks = 3,
                        .kind = kind,
                        .type = DataType::int64,
                        .count = 300'001,
                        .root = 1,
                        .in_place = true,
                        .algorithm = algorithm};
        EXPECT_TRUE(run_case(call, world));
      }
    }
  });
}

TEST_P(Collectives, EachTakesStridedBuffersOfManyChunksAndMayBePrepared) {
  run(3, [](Communicator& world) {
    for (int index = 0; index < 2 * kind_count; ++index) {
      const Case call{.seed = first_seed(3) + 500 + index,
                      .ranks = 3,
                      .kind = static_cast<Kind>(index / 2),
                      .type = DataType::int32,
                      .count = 84'021,
                      .root = 2,
                      .in_place = index % 2 == 0,
                      .strided = true,
                      .prepared = true};
      EXPECT_TRUE(run_case(call, world));
    }
  });
}

TEST_P(Collectives, GathervAndScattervRefuseAlgorithmsThatRelay) {
  const ScopedVariable forced("TROUPE_ALGORITHM", "binomial_tree");
  run(4, [](Communicator& world) {
    for (const Kind kind : {Kind::gatherv, Kind::scatterv}) {
      EXPECT_TRUE(run_case({.ranks = 4, .kind = kind, .count = 100}, world));
      for (const char* algorithm : {"binomial_tree", "sequence(star,star)"}) {
        CaseBuffers buffers({.ranks = 4, .kind = kind, .count = 100, .algorithm = algorithm}, world.rank());
        EXPECT_TRUE(fails([&] { buffers.start(world).get(); }, ErrorCode::invalid_argument,
                          "only the root knows all the counts"));
      }
    }
  });
}

TEST_P(Collectives, GathervAndScattervNameACountThatDiffersFromTheRoots) {
  constexpr std::array<std::pair<std::size_t, std::size_t>, 5> disagreements{
      {{3, 4}, {0, 5}, {5, 0}, {1U << 17, 1U << 18}, {1U << 18, 1U << 17}}};
  for (const bool gathers : {true, false}) {
    for (const auto& counts : disagreements) {
      run(3, [&](Communicator& world) {
        const Partition parts(std::vector<std::size_t>{7, 7, counts.first});
        std::vector<int> all(14 + counts.first);
        std::vector<int> own(world.rank() == 2 ? counts.second : 7);
        const auto call = [&] {
          (gathers ? world.gatherv(own, all, parts, 0) : world.scatterv(all, parts, own, 0)).get();
          world.barrier().get();
        };
        EXPECT_TRUE(fails(
            call, ErrorCode::mismatch,
            "rank 0 has " + std::to_string(counts.first) + ", rank 2 has " + std::to_string(counts.second)));
      });
    }
  }
}

TEST_P(Collectives, ScansOfSixteenBitFloatsRoundOnce) {
  run(9, [](Communicator& world) {
    for (const std::string& algorithm : algorithms_for(world, Kind::scan)) {
      // Adding 1 to 256 in bf16 would give 256 again.
      const std::vector<bf16> in(1031, bf16(world.rank() == 0 ? 256.0F : 1.0F));
      std::vector<bf16> out(in.size(), bf16(255.0F));
      world.exclusive_scan(in, out, ReduceOp::sum, {.algorithm = algorithm}).get();
      EXPECT_EQ(out.back().bits, bf16(static_cast<float>(255 + world.rank())).bits) << algorithm;
      world.scan(in, out, ReduceOp::sum, {.algorithm = algorithm}).get();
      EXPECT_EQ(out.back().bits, bf16(static_cast<float>(256 + world.rank())).bits) << algorithm;
    }
    int value = 1;
    EXPECT_TRUE(
        fails([&] { world.scan(value, value, ReduceOp::avg).get(); }, ErrorCode::invalid_argument, "avg"));
  });
}

// The first count of each size class is not its smallest, and there are more calls than a rank keeps programs
// for.
TEST_P(Collectives, NeighbouringCountsShareAChoiceButNotTheirSizes) {
  run(4, [](Communicator& world) {
    std::uint64_t seed = first_seed(4) + 4000;
    for (int index = 0; index < kind_count; ++index) {
      for (const std::string& algorithm : algorithms_for(world, static_cast<Kind>(index))) {
        for (const std::size_t count : {131, 128, 143, 129, 17, 16, 1151, 1024}) {
          const Case call{.seed = ++seed,
                          .ranks = 4,
                          .kind = static_cast<Kind>(index),
                          .type = DataType::bf16,
                          .count = count,
                          .root = 1,
                          .algorithm = algorithm};
          EXPECT_TRUE(run_case(call, world));
        }
      }
    }
  });
}

TEST_P(Collectives, ManyMayBeInFlight) {
  run(4, [](Communicator& world) { run_together(world, first_seed(4) + 2000, 150); });
}

TEST_P(Collectives, ThreadsDriveOverlappingGroupsAtOnce) {
  run(6, [](Communicator& world) {
    std::vector<Communicator> groups;
    for (const int color : {0, world.rank() % 2, world.rank() / 2}) {
      groups.push_back(world.split(color, -world.rank()).get());
    }
    in_threads(4, [&](int thread) {
      Communicator& group = thread == 3 ? world : groups[thread];
      for (int round = 0; round < 4; ++round)
        run_together(group, first_seed(6) + 3000 + thread * 100 + round * 10, 10);
    });
  });
}

TEST_P(Collectives, BarrierHoldsEveryRankUntilTheLastHasCome) {
  std::atomic<int> arrivals = 0;
  run(5, [&](Communicator& world) {
    int rounds = 0;
    for (const std::string& algorithm : algorithms_for(world, Kind::barrier)) {
      for (int late = 0; late < world.size(); ++late) {
        if (world.rank() == late) std::this_thread::sleep_for(5ms);
        ++arrivals;
        world.barrier({.algorithm = algorithm}).get();
        EXPECT_GE(arrivals, ++rounds * world.size()) << algorithm;
      }
    }
  });
}

TEST_P(Collectives, FinishWhileTheirCallersSleep) {
  run(3, [](Communicator& world) {
    // Try each size both while the progress thread is still polling, and after it has gone to sleep.
    for (const auto pause : {0ms, 150ms}) {
      for (const std::size_t count : {std::size_t{4}, std::size_t{2} << 20}) {
        std::this_thread::sleep_for(pause);
        std::vector<int> values(count, 1);
        std::atomic<int> marker = 0;
        Future<void> sum = world.all_reduce(values, values, ReduceOp::sum);
        Future<void> after = world.barrier().then([&] { marker = 1; });
        EXPECT_TRUE(eventually([&] { return marker == 1; }));
        EXPECT_TRUE(sum.ready());
        EXPECT_EQ(values.back(), 3);
      }
    }
  });
}

TEST_P(Collectives, AnUnwatchedCallServesItsPeers) {
  std::atomic<int> finished = 0;
  run(3, [&](Communicator& world) {
    for (int round = 1; round <= 2; ++round) {
      std::this_thread::sleep_for(150ms * (round - 1));
      std::vector<int> values(500'000, 1);
      Future<void> sum = world.all_reduce(values, values, ReduceOp::sum, {.algorithm = "ring"});
      if (world.rank() == 0) {
        EXPECT_TRUE(eventually([&] { return finished >= 2 * round; }));
      }
      sum.get();
      if (world.rank() != 0) ++finished;
      EXPECT_EQ(values.back(), 3);
    }
  });
}

// Reduces a vector of equal values with each algorithm. The vector is long enough to need both the SIMD loop
// and its tail.
template <class T>
void expect_reduction(Communicator& world, T mine, ReduceOp op, T expected) {
  for (const std::string& algorithm : algorithms_for(world, Kind::all_reduce)) {
    std::vector<T> values(1031, mine);
    const std::vector<T> wanted(values.size(), expected);
    world.all_reduce(values, values, op, {.algorithm = algorithm}).get();
    EXPECT_EQ(std::memcmp(values.data(), wanted.data(), values.size() * sizeof(T)), 0)
        << algorithm << ' ' << name_of(op) << ' ' << name_of(data_type_of<T>);
  }
}

TEST_P(Collectives, SixteenBitFloatsRoundOnce) {
  run(8, [](Communicator& world) {
    expect_reduction(world, bf16(world.rank() == 0 ? 256.0F : 1.0F), ReduceOp::sum, bf16(264.0F));
    expect_reduction(world, fp16(world.rank() == 0 ? 2048.0F : 1.0F), ReduceOp::sum, fp16(2056.0F));
  });
}

TEST_P(Collectives, AveragesDoNotOverflowAndIntegersTruncateOrWrap) {
  run(5, [](Communicator& world) {
    const auto of_equals = [&]<class T>(T value) { expect_reduction(world, value, ReduceOp::avg, value); };
    of_equals(fp16(60000.0F));
    of_equals(bf16(3e38F));
    of_equals(std::numeric_limits<float>::max());
    of_equals(std::numeric_limits<double>::max());
    of_equals(std::numeric_limits<std::int8_t>::min());
    of_equals(std::numeric_limits<std::int64_t>::min());
    of_equals(std::numeric_limits<std::uint64_t>::max());
    expect_reduction(world, world.rank() == 3 ? -9 : 0, ReduceOp::avg, -1);
    expect_reduction(world, std::int8_t{100}, ReduceOp::sum, std::int8_t{-12});
  });
}

TEST_P(Collectives, NanWinsAndZerosAreOrderedWhicheverRankHasThem) {
  run(4, [](Communicator& world) {
    constexpr float nan = std::numeric_limits<float>::quiet_NaN();
    for (int odd = 0; odd < world.size(); ++odd) {
      const bool mine = odd == world.rank();
      expect_reduction(world, mine ? nan : 1.0F, ReduceOp::min, nan);
      expect_reduction(world, bf16(mine ? nan : 1.0F), ReduceOp::max, bf16(nan));
      expect_reduction(world, mine ? -0.0 : 0.0, ReduceOp::min, -0.0);
      expect_reduction(world, mine ? 0.0 : -0.0, ReduceOp::max, 0.0);
    }
  });
}

TEST_P(Collectives, CancellingFloatsGiveTheSameBitsOnAllRanksRunsAndRoundingModes) {
  constexpr std::size_t count = 20'011;
  std::array<std::array<std::vector<float>, 5>, 2> results;
  for (std::size_t attempt = 0; attempt < results.size(); ++attempt) {
    run(5, [&](Communicator& world) {
      std::vector<float> in(count);
      std::vector<float> out(count);
      constexpr std::array terms{1e8F, 3.3F, -1e8F, 1e-3F, 7.7F};
      for (std::size_t i = 0; i < count; ++i)
        in[i] = terms.at((i + world.rank()) % 5) * static_cast<float>(1 + i % 7);
      if (attempt == 1) std::fesetround(world.rank() % 2 == 0 ? FE_UPWARD : FE_TOWARDZERO);
      for (const std::string& algorithm : algorithms_for(world, Kind::all_reduce)) {
        world.all_reduce(in, out, ReduceOp::sum, {.algorithm = algorithm}).get();
        std::ranges::copy(out, std::back_inserter(results.at(attempt).at(world.rank())));
      }
    });
  }
  ASSERT_FALSE(results[0][0].empty());
  for (const auto& attempt : results) {
    for (const std::vector<float>& result : attempt) EXPECT_TRUE(result == results[0][0]);
  }
}

TROUPE_IN_ALL_MODES(Collectives);

}  // namespace
}  // namespace troupe::test
