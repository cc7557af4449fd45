// Reductions of items that are not plain numbers, and user-defined operators, as a program writes them.
#include <algorithm>
#include <complex>
#include <stdexcept>

#include "tests/support/cases.hpp"
#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

using Operators = ModeTest;

// The ranks from `first` to `last`. Joining ranges that are not neighbours, or in the wrong order, spoils it.
struct RankRange {
  bool operator==(const RankRange&) const = default;

  int first;
  int last;
  int faults = 0;
};

Operator join_ranges() {
  return Operator::ordered<RankRange>([](const RankRange& left, const RankRange& right) {
    return RankRange{left.first, right.last,
                     left.faults + right.faults + (left.last + 1 == right.first ? 0 : 1)};
  });
}

TEST_P(Operators, TakeScalarsOfEveryKind) {
  run(4, [](Communicator& world) {
    const int rank = world.rank();
    double total = rank + 0.5;
    world.all_reduce(total, total, ReduceOp::sum).get();
    EXPECT_EQ(total, 8.0);

    const bool is_last = rank == 3;
    bool any = false;
    world.all_reduce(is_last, any, ReduceOp::logical_or).get();
    EXPECT_TRUE(any);

    std::complex<double> product(1, 1);
    world.all_reduce(product, product, ReduceOp::prod).get();
    EXPECT_EQ(product, std::complex<double>(-4, 0));

    Located<float> lowest{rank % 2 == 0 ? 5.0F : -1.0F, 10 - rank};
    world.all_reduce(lowest, lowest, ReduceOp::min_loc).get();
    EXPECT_EQ(lowest.value, -1.0F);
    EXPECT_EQ(lowest.index, 7);

    RankRange range{rank, rank};
    world.scan(range, range, join_ranges()).get();
    EXPECT_EQ(range, (RankRange{0, rank}));
  });
}

TEST_P(Operators, LogicalOnesGiveZeroOrOneForASingleContribution) {
  for (const int ranks : {1, 2}) {
    run(ranks, [](Communicator& world) {
      for (const Kind kind :
           {Kind::all_reduce, Kind::reduce, Kind::reduce_scatter, Kind::scan, Kind::exclusive_scan}) {
        for (const std::string& algorithm : algorithms_for(world, kind)) {
          EXPECT_TRUE(run_case({.ranks = world.size(),
                                .kind = kind,
                                .type = DataType::int16,
                                .op = ReduceOp::logical_and,
                                .count = 40'001,
                                .algorithm = algorithm},
                               world));
        }
      }
    });
  }
}

TEST_P(Operators, AnOrderedOneOverridesASettingButNotAnArgument) {
  const ScopedVariable forced("TROUPE_ALGORITHM", "all_reduce=ring;nhr");
  run(5, [](Communicator& world) {
    const std::vector<RankRange> mine(50'000, {world.rank(), world.rank()});
    std::vector<RankRange> all(mine.size());
    world.all_reduce(mine, all, join_ranges()).get();
    EXPECT_EQ(std::ranges::count(all, RankRange{0, 4}), std::ssize(all));
    std::vector<RankRange> part(mine.size() / 5);
    world.reduce_scatter(mine, part, join_ranges()).get();
    EXPECT_EQ(std::ranges::count(part, RankRange{0, 4}), std::ssize(part));
    EXPECT_TRUE(fails([&] { world.all_reduce(mine, all, join_ranges(), {.algorithm = "ring"}).get(); },
                      ErrorCode::invalid_argument,
                      "as an ordered operator needs. Those that do are mesh_one_shot"));
  });
}

TEST_P(Operators, ACommutativeOneGivesAllRanksTheSameBitsThoughSwappingItsOperandsWouldNot) {
  const Operator largest =
      Operator::commutative<float>([](float left, float right) { return std::max(left, right); });
  for (const int ranks : {2, 4, 7}) {
    run(ranks, [&](Communicator& world) {
      for (const std::string& algorithm : algorithms_for(world, Kind::all_reduce)) {
        std::vector<float> zeros(1U << 8);
        for (std::size_t i = 0; i < zeros.size(); ++i) zeros[i] = (i >> world.rank()) % 2 == 0 ? 0.0F : -0.0F;
        world.all_reduce(zeros, zeros, largest, {.algorithm = algorithm}).get();
        std::vector<float> first_ranks = zeros;
        world.broadcast(first_ranks, 0).get();
        EXPECT_TRUE(
            std::ranges::equal(std::as_bytes(std::span(zeros)), std::as_bytes(std::span(first_ranks))))
            << algorithm;
      }
    });
  }
}

TEST_P(Operators, EachCallUsesItsOwnFunction) {
  run(2, [](Communicator& world) {
    for (int extra = 0; extra < 3; ++extra) {
      int value = 1;
      world
          .all_reduce(value, value,
                      Operator::commutative<int>([extra](int a, int b) { return a + b + extra; }))
          .get();
      EXPECT_EQ(value, 2 + extra);
    }
  });
}

TEST_P(Operators, WorkInTiles) {
  run(3, [](Communicator& world) {
    const std::vector<RankRange> mine(3000, {world.rank(), world.rank()});
    std::vector<RankRange> part(1000);
    Tiles tiles = world.reduce_scatter_in_tiles(mine, part, join_ranges(), 333);
    for (std::size_t tile = 0; tile < tiles.size(); ++tile) tiles.commit(tile).get();
    EXPECT_EQ(std::ranges::count(part, RankRange{0, 2}), std::ssize(part));
  });
}

TEST_P(Operators, AnExceptionFailsTheCommunicatorAndIsNamedOnEveryRank) {
  for (const bool is_standard : {true, false}) {
    run(3, [&](Communicator& world) {
      const Operator throwing = Operator::commutative<int>([&](int left, int right) {
        if (world.rank() != 1) return left + right;
        if (is_standard) throw std::overflow_error("too large");
        throw 42;  // NOLINT(hicpp-exception-baseclass)
      });
      int value = 1;
      const auto call = [&] {
        world.all_reduce(value, value, throwing, {.algorithm = "mesh_one_shot"}).get();
        world.barrier().get();
      };
      EXPECT_TRUE(fails(call, ErrorCode::aborted,
                        std::string("operator of all_reduce #1 threw an exception on rank 1: ") +
                            (is_standard ? "too large" : "it is not a std::exception"),
                        std::vector{1}));
    });
  }
}

TEST_P(Operators, TakeLargeAndOddItemsAcrossChunksInEveryAlgorithm) {
  run(3, [](Communicator& world) {
    const Window<std::byte> window = world.allocate<std::byte>(12U << 20).get();
    std::uint64_t seed = 0;
    for (const Kind kind : {Kind::all_reduce, Kind::reduce_scatterv, Kind::scan, Kind::exclusive_scan}) {
      for (const std::string& algorithm : algorithms_for(world, kind)) {
        const std::uint32_t width = std::array{4095, 65, 12}.at(++seed % 3);
        CaseBuffers buffers({.seed = seed,
                             .ranks = 3,
                             .kind = kind,
                             .type = DataType::byte,
                             .count = 600'000 / width,
                             .in_place = seed % 4 == 0,
                             .algorithm = algorithm,
                             .item_kind = ItemType::Kind::record,
                             .width = width,
                             .user_op = UserOp::commutative,
                             .strided = seed % 5 == 0},
                            world.rank());
        if (seed % 2 == 0) buffers.place_in(window, true, true);
        buffers.start(world).get();
        EXPECT_TRUE(buffers.check_result());
      }
    }
  });
}

TROUPE_IN_ALL_MODES(Operators);

}  // namespace
}  // namespace troupe::test
