// Collectives that are cut into tiles.
#include <algorithm>
#include <numeric>
#include <random>

#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

using Tiled = ModeTest;
using enum ErrorCode;

enum class Shape : std::uint8_t { all_reduce, all_gather, reduce_scatter };

int value(int rank, std::size_t index) { return static_cast<int>(index) * 7 + rank * 1000; }

// The input is written only just before each commit, and each output tile is read when its future ends.
void check(Communicator& world, std::span<int> memory, Shape shape, std::size_t count, std::size_t tile,
           bool in_place) {
  const std::size_t ranks = world.size();
  const std::size_t in_parts = shape == Shape::reduce_scatter ? ranks : 1;
  const std::size_t out_parts = shape == Shape::all_gather ? ranks : 1;
  const std::size_t own = in_place ? count * world.rank() : 0;
  const std::span<int> in = memory.subspan(shape == Shape::all_gather ? own : 0, count * in_parts);
  const std::span<int> out = memory.subspan(!in_place                        ? in.size()
                                            : shape == Shape::reduce_scatter ? own
                                                                             : 0,
                                            count * out_parts);
  std::ranges::fill(memory, -1);
  Tiles tiles = shape == Shape::all_reduce   ? world.all_reduce_in_tiles(in, out, ReduceOp::max, tile)
                : shape == Shape::all_gather ? world.all_gather_in_tiles(in, out, tile)
                                             : world.reduce_scatter_in_tiles(in, out, ReduceOp::max, tile);
  ASSERT_EQ(tiles.size(), std::max<std::size_t>((count + tile - 1) / tile, 1));
  const auto each = [&](std::size_t index, std::size_t parts, const auto& visit) {
    for (std::size_t part = 0; part < parts; ++part) {
      for (std::size_t i = index * tile; i < std::min(count, (index + 1) * tile); ++i) visit(part, i);
    }
  };

  std::vector<std::size_t> order(tiles.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(world.rank()));
  std::vector<Future<void>> futures(tiles.size());
  for (const std::size_t index : order) {
    each(index, in_parts, [&](std::size_t part, std::size_t i) {
      in[part * count + i] = value(world.rank(), part * count + i);
    });
    futures[index] = tiles.commit(index);
  }
  std::size_t wrong = 0;
  for (std::size_t index = 0; index < futures.size(); ++index) {
    futures[index].get();
    each(index, out_parts, [&](std::size_t part, std::size_t i) {
      const int expected = shape == Shape::all_gather
                               ? value(static_cast<int>(part), i)
                               : value(world.size() - 1, (in_parts > 1 ? count * world.rank() : 0) + i);
      wrong += out[part * count + i] != expected ? 1 : 0;
    });
  }
  EXPECT_EQ(wrong, 0) << "shape " << static_cast<int>(shape) << ", " << count << " in tiles of " << tile;
}

TEST_P(Tiled, CallsGiveWhatWholeOnesDoInAnyOrderOfCommits) {
  for (const int ranks : {1, 3}) {
    run(ranks, [](Communicator& world) {
      const Window<int> window = world.allocate<int>(200'000).get();
      std::vector<int> plain(window.size());
      for (const Shape shape : {Shape::all_reduce, Shape::all_gather, Shape::reduce_scatter}) {
        for (const bool in_place : {false, true}) {
          // Two cases have the same tile size, and so share a cached plan, although their parts have
          // different offsets.
          for (const auto& [count, tile] : {std::pair{0, 5}, {7, 100}, {10, 1}, {12, 1}, {50'000, 9001}}) {
            check(world, plain, shape, count, tile, in_place);
            check(world, window, shape, count, tile, in_place);
          }
        }
      }
    });
  }
}

TEST_P(Tiled, ATileFinishesBeforeTheNextIsCommittedAndLaterCallsWait) {
  run(2, [](Communicator& world) {
    std::vector<int> values(4, 1);
    Tiles tiles = world.all_reduce_in_tiles(values, values, ReduceOp::sum, 2);
    Future<void> later = world.barrier();
    tiles.commit(0).get();
    EXPECT_FALSE(later.wait_for(20ms));
    EXPECT_EQ(values, (std::vector{2, 2, 1, 1}));
    values[3] = 5;
    when_all(tiles.commit(1), std::move(later)).get();
    EXPECT_EQ(values, (std::vector{2, 2, 2, 10}));
  });
}

TEST_P(Tiled, SlipsAreRefused) {
  run(2, [](Communicator& world) {
    std::vector<int> values(100'000);
    const auto start = [&](std::size_t tile) {
      return world.all_reduce_in_tiles(values, values, ReduceOp::sum, tile);
    };
    EXPECT_TRUE(fails([&] { start(0); }, invalid_argument, "tile is 0"));
    EXPECT_TRUE(fails([&] { start(1); }, invalid_argument, "the limit is 65536"));
    Tiles tiles = start(SIZE_MAX);
    EXPECT_TRUE(fails([&] { tiles.commit(1).get(); }, invalid_argument, "there are 1 tiles"));
    tiles.commit(0).get();
    EXPECT_TRUE(fails([&] { tiles.commit(0).get(); }, invalid_argument, "committed already"));
  });
}

TEST_P(Tiled, ATileThatIsNeverCommittedIsNamed) {
  const auto with_rank_1 = [](const std::function<void(Communicator&, Tiles&)>& neglect, ErrorCode code,
                              const char* words) {
    run(2, [&](Communicator& world) {
      std::vector<int> values(2);
      Tiles tiles = world.all_reduce_in_tiles(values, values, ReduceOp::sum, 1,
                                              {.timeout = world.rank() == 1 ? 200ms : hang_limit});
      if (world.rank() == 1) return neglect(world, tiles);
      EXPECT_TRUE(fails([&] { tiles.commit(0).get(); }, code, words, std::vector{1}));
    });
  };
  with_rank_1([](Communicator&, Tiles& tiles) { tiles = {}; }, aborted, "before it had committed every tile");
  with_rank_1([](Communicator& world, Tiles&) { EXPECT_TRUE(blames([&] { world.close(); }, aborted, 1)); },
              aborted, "closed");
  with_rank_1(
      [](Communicator&, Tiles& tiles) { EXPECT_TRUE(blames([&] { tiles.commit(1).get(); }, timeout, 1)); },
      timeout, "has not committed an earlier tile");
}

TEST_P(Tiled, RanksThatCutDifferentlyAreTold) {
  run(2, [](Communicator& world) {
    std::vector<int> values(world.rank() == 0 ? 4 : 8);
    Tiles tiles = world.all_reduce_in_tiles(values, values, ReduceOp::sum, 4);
    EXPECT_TRUE(fails([&] { tiles.commit(0).get(); }, mismatch, "the tiles of all_reduce #1"));
  });
}

TROUPE_IN_ALL_MODES(Tiled);

}  // namespace
}  // namespace troupe::test
