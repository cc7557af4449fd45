// Multiplies two matrices whose inner dimension is shared out among the ranks, as a tensor-parallel layer
// does. Each rank's product is a full matrix, and the answer is their sum:
//
//   troupe run -n 2 -- troupe-overlap [SIDE [DEPTH]]
//
// It is timed twice: with one all-reduce at the end, and with each tile of rows sent as soon as it is ready.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <span>
#include <troupe/troupe.hpp>
#include <vector>

#include "../arguments.hpp"

namespace {

constexpr std::size_t tile_count = 16;
constexpr int repeats = 3;

// One rank's two matrices. They hold small whole numbers, so that the sum is exact in any order.
struct Factors {
  Factors(std::size_t matrix_side, std::size_t own_depth, std::size_t rank)
      : side(matrix_side), depth(own_depth), left(side * depth), right(depth * side) {
    for (std::size_t i = 0; i < left.size(); ++i) {
      left[i] = static_cast<float>((i + rank) % 5) - 2;
      right[i] = static_cast<float>((i + 3 * rank) % 7) - 3;
    }
  }

  // This is not inlined, so that both timings run exactly the same code.
  [[gnu::noinline]] void multiply_rows(std::size_t first, std::size_t end, std::span<float> product) const {
    for (std::size_t y = first; y < std::min(end, side); ++y) {
      const std::span<float> row = product.subspan(y * side, side);
      std::ranges::fill(row, 0.0F);
      for (std::size_t k = 0; k < depth; ++k) {
        const float factor = left[y * depth + k];
        for (std::size_t x = 0; x < side; ++x) row[x] += factor * right[k * side + x];
      }
    }
  }

  std::size_t side;
  std::size_t depth;
  std::vector<float> left;
  std::vector<float> right;
};

void one_after_the_other(troupe::Communicator& world, const Factors& factors, std::span<float> product) {
  factors.multiply_rows(0, factors.side, product);
  world.all_reduce(product, product, troupe::ReduceOp::sum).get();
}

void overlapped(troupe::Communicator& world, const Factors& factors, std::span<float> product) {
  const std::size_t rows = (factors.side + tile_count - 1) / tile_count;
  troupe::Tiles tiles =
      world.all_reduce_in_tiles(product, product, troupe::ReduceOp::sum, rows * factors.side);
  std::vector<troupe::Future<void>> sums;
  for (std::size_t tile = 0; tile < tiles.size(); ++tile) {
    factors.multiply_rows(tile * rows, (tile + 1) * rows, product);
    sums.push_back(tiles.commit(tile));
  }
  troupe::when_all(std::move(sums)).get();
}

template <class Work>
double best_milliseconds(troupe::Communicator& world, Work work) {
  troupe::Seconds best = troupe::never;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    world.barrier().get();
    const auto start = std::chrono::steady_clock::now();
    work();
    world.barrier().get();
    best = std::min<troupe::Seconds>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count() * 1000;
}

void compare(std::size_t side, std::size_t depth) {
  auto world = troupe::Communicator::from_env();
  const auto whole = world.allocate<float>(side * side).get();
  const auto tiled = world.allocate<float>(side * side).get();
  const Factors factors(side, depth, world.rank());
  const double alone = best_milliseconds(world, [&] { factors.multiply_rows(0, side, whole); });
  const double without = best_milliseconds(world, [&] { one_after_the_other(world, factors, whole); });
  const double with = best_milliseconds(world, [&] { overlapped(world, factors, tiled); });
  if (!std::ranges::equal(whole, tiled)) throw std::runtime_error("the two products differ");
  if (world.rank() == 0) {
    std::printf(
        "product alone    %8.1f ms\nwithout overlap  %8.1f ms\nwith overlap     %8.1f ms\nthe products are "
        "equal\n",
        alone, without, with);
  }
  world.close();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 3) throw std::runtime_error("usage: troupe-overlap [SIDE [DEPTH]]");
  compare(argc > 1 ? parse_positive("SIDE", argv[1]) : 2048,
          argc > 2 ? parse_positive("DEPTH", argv[2]) : 256);
} catch (const std::exception& error) {
  std::fprintf(stderr, "troupe-overlap: %s\n", error.what());
  return 1;
}
