// Solves Poisson's equation on the unit cube by conjugate gradients, with SIDE x SIDE x SIDE unknowns:
//
//   troupe run -n 8 -- troupe-poisson [SIDE]
//
// Each rank has a block of the cube, with a layer of halo cells around it. The right-hand side is chosen so
// that the exact solution is known, and the program prints its largest error.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <troupe/troupe.hpp>
#include <utility>
#include <vector>

#include "../arguments.hpp"

namespace {

using Triple = std::array<std::size_t, 3>;
using Field = std::vector<double>;

// One rank's block. A field has a value for each of its cells and halo cells, with the last axis contiguous.
struct Block {
  Block(std::size_t side, std::size_t rank, std::size_t ranks) {
    // Give each prime factor of the number of ranks to the axis that has the fewest.
    for (std::size_t left = ranks, factor = 2; left > 1; ++factor) {
      for (; left % factor == 0; left /= factor) *std::ranges::min_element(grid) *= factor;
    }
    place = {rank / grid[2] / grid[1], rank / grid[2] % grid[1], rank % grid[2]};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (grid[axis] > side) throw std::runtime_error("SIDE is too small for this many ranks");
      first[axis] = side * place[axis] / grid[axis];
      size[axis] = side * (place[axis] + 1) / grid[axis] - first[axis];
      padded[axis] = size[axis] + 2;
    }
  }

  [[nodiscard]] Field field() const { return Field(padded[0] * padded[1] * padded[2]); }

  // Calls `visit(index, cell)` for each cell, with its index in a field and its coordinates in the cube,
  // from 1.
  void for_each_cell(auto visit) const {
    for (std::size_t x = 1; x <= size[0]; ++x) {
      for (std::size_t y = 1; y <= size[1]; ++y) {
        for (std::size_t z = 1; z <= size[2]; ++z)
          visit((x * padded[1] + y) * padded[2] + z, Triple{first[0] + x, first[1] + y, first[2] + z});
      }
    }
  }

  // The messages that fill the halo of `field`. At the edge of the cube, the halo stays zero.
  std::vector<troupe::Transfer> halo_exchange(Field& field, int rank) const {
    std::vector<troupe::Transfer> transfers;
    const Triple rank_stride{grid[1] * grid[2], grid[2], 1};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const auto exchange = [&](int neighbour, std::size_t edge, std::size_t halo) {
        Triple start{1, 1, 1};
        Triple count = size;
        count[axis] = 1;
        start[axis] = halo;
        transfers.emplace_back(troupe::Recv{troupe::subarray(field, padded, start, count), neighbour});
        start[axis] = edge;
        transfers.emplace_back(troupe::Send{troupe::subarray(field, padded, start, count), neighbour});
      };
      const int step = static_cast<int>(rank_stride[axis]);
      if (place[axis] > 0) exchange(rank - step, 1, 0);
      if (place[axis] + 1 < grid[axis]) exchange(rank + step, size[axis], size[axis] + 1);
    }
    return transfers;
  }

  Triple grid{1, 1, 1};  // the number of ranks along each axis
  Triple place{};        // this rank's position among them
  Triple first{};        // the number of cells before the block
  Triple size{};
  Triple padded{};
};

void solve(troupe::Communicator& world, std::size_t side) {
  const Block block(side, world.rank(), world.size());
  const double h = 1 / static_cast<double>(side + 1);
  // The solution is a product of three parabolas, which the seven-point stencil differentiates exactly.
  const auto parabola = [h](std::size_t at) {
    return 4 * h * static_cast<double>(at) * (1 - h * static_cast<double>(at));
  };

  Field solution = block.field();
  Field residual = block.field();
  Field product = block.field();
  block.for_each_cell([&](std::size_t i, const Triple& cell) {
    const double x = parabola(cell[0]);
    const double y = parabola(cell[1]);
    const double z = parabola(cell[2]);
    residual[i] = 8 * h * h * (x * y + y * z + z * x);
  });
  Field direction = residual;

  auto exchange_halo = world.prepare().batch(block.halo_exchange(direction, world.rank()));
  double sum = 0;
  auto add_up = world.prepare().all_reduce(sum, sum, troupe::ReduceOp::sum);
  const auto dot = [&](const Field& a, const Field& b) {
    sum = 0;
    block.for_each_cell([&](std::size_t i, const Triple&) { sum += a[i] * b[i]; });
    add_up.start().get();
    return sum;
  };

  // Every rank gets the same bits from `dot`, so all leave the loop together.
  int iterations = 0;
  const std::size_t row = block.padded[2];
  const std::size_t plane = block.padded[1] * row;
  const double initial = dot(residual, residual);
  for (double norm = initial; norm > 1e-24 * initial; ++iterations) {
    exchange_halo.start().get();
    block.for_each_cell([&, &p = direction](std::size_t i, const Triple&) {
      product[i] = 6 * p[i] - p[i - 1] - p[i + 1] - p[i - row] - p[i + row] - p[i - plane] - p[i + plane];
    });
    const double step = norm / dot(direction, product);
    block.for_each_cell([&](std::size_t i, const Triple&) {
      solution[i] += step * direction[i];
      residual[i] -= step * product[i];
    });
    const double previous = std::exchange(norm, dot(residual, residual));
    block.for_each_cell(
        [&](std::size_t i, const Triple&) { direction[i] = residual[i] + norm / previous * direction[i]; });
  }

  double error = 0;
  troupe::Located<double> peak{0, 0};
  block.for_each_cell([&](std::size_t i, const Triple& cell) {
    error =
        std::max(error, std::abs(solution[i] - parabola(cell[0]) * parabola(cell[1]) * parabola(cell[2])));
    if (solution[i] > peak.value) peak = {solution[i], world.rank()};
  });
  world.reduce(error, error, troupe::ReduceOp::max, 0).get();
  world.reduce(peak, peak, troupe::ReduceOp::max_loc, 0).get();
  if (world.rank() != 0) return;
  std::printf("%d iterations on %zu x %zu x %zu ranks\n", iterations, block.grid[0], block.grid[1],
              block.grid[2]);
  std::printf("peak %.9f on rank %d\nlargest error %.1e\n", peak.value, static_cast<int>(peak.index), error);
}

}  // namespace

int main(int argc, char** argv) try {
  const int side = argc > 1 ? parse_positive("SIDE", argv[1]) : 63;
  if (side > 100'000)
    throw std::runtime_error("SIDE is " + std::to_string(side) + ", but the limit is 100000");
  troupe::Communicator world = troupe::Communicator::from_env();
  solve(world, side);
  world.close();
} catch (const std::exception& error) {
  std::fprintf(stderr, "troupe-poisson: %s\n", error.what());
  return 1;
}
