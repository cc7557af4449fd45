// Simulates heat spreading over a square plate whose top edge is hot. Each rank has a band of rows, and in
// each step puts its edge rows into its neighbours' windows:
//
//   troupe run -n 4 -- troupe-halo [SIDE [STEPS]]
//
// The result does not depend on the number of ranks.
#include <algorithm>
#include <array>
#include <cstdio>
#include <optional>
#include <span>
#include <troupe/troupe.hpp>
#include <vector>

#include "../arguments.hpp"

namespace {

constexpr double hot = 100;

// One rank's band of the plate. Its window holds two grids, one for even steps and one for odd steps. Each
// grid has the band's rows, plus a halo row above and below them, which is a copy of the neighbour's edge
// row. A neighbour can be only one step ahead, so it never writes to a halo that is still being read.
class Plate {
 public:
  Plate(troupe::Communicator& world, std::size_t side)
      : side_(side),
        ranks_(world.size()),
        rank_(world.rank()),
        max_rows_((side + ranks_ - 1) / ranks_),
        window_(world.allocate<double>(2 * (max_rows_ + 2) * side).get()) {
    if (rank_ > 0) above_ = world.channel(window_, world.rank() - 1).get();
    if (rank_ + 1 < ranks_) below_ = world.channel(window_, world.rank() + 1).get();
    for (const int step : {0, 1}) {
      if (!above_) std::ranges::fill(row(step, 0), hot);
    }
  }

  [[nodiscard]] std::size_t first_row() const { return side_ * rank_ / ranks_; }
  [[nodiscard]] std::size_t rows() const { return rows_of(rank_); }
  [[nodiscard]] std::span<double> row(int step, std::size_t index) const {
    return std::span(window_).subspan(offset(step, index), side_);
  }

  // Computes the edge rows first, so that they travel to the neighbours while the inner rows are computed.
  void advance_to(int step) {
    std::vector<troupe::Future<void>> exchange;
    relax(step, 1);
    relax(step, rows());
    if (above_) swap_rows(*above_, row(step, 1), offset(step, rows_of(rank_ - 1) + 1), exchange);
    if (below_) swap_rows(*below_, row(step, rows()), offset(step, 0), exchange);
    for (std::size_t index = 2; index < rows(); ++index) relax(step, index);
    troupe::when_all(std::move(exchange)).get();
  }

 private:
  [[nodiscard]] std::size_t rows_of(std::size_t rank) const {
    return side_ * (rank + 1) / ranks_ - side_ * rank / ranks_;
  }
  [[nodiscard]] std::size_t offset(int step, std::size_t index) const {
    return (step % 2 * (max_rows_ + 2) + index) * side_;
  }

  void relax(int step, std::size_t index) const {
    const auto up = row(step - 1, index - 1);
    const auto middle = row(step - 1, index);
    const auto down = row(step - 1, index + 1);
    const auto next = row(step, index);
    for (std::size_t x = 1; x + 1 < side_; ++x)
      next[x] = (up[x] + down[x] + middle[x - 1] + middle[x + 1]) / 4;
  }

  static void swap_rows(troupe::Channel& neighbour, std::span<const double> edge, std::size_t halo,
                        std::vector<troupe::Future<void>>& exchange) {
    exchange.push_back(neighbour.put_and_signal(edge, neighbour.remote().at(halo)));
    exchange.push_back(neighbour.wait());
  }

  std::size_t side_;
  std::size_t ranks_;
  std::size_t rank_;
  std::size_t max_rows_;
  troupe::Window<double> window_;
  std::optional<troupe::Channel> above_;
  std::optional<troupe::Channel> below_;
};

void simulate(int side, int steps) {
  auto world = troupe::Communicator::from_env();
  if (side < world.size()) throw std::runtime_error("SIDE must be at least the number of ranks");
  Plate plate(world, side);
  for (int step = 1; step <= steps; ++step) plate.advance_to(step);

  // Collect the centre line with a sum. Only one rank has a non-zero value for each element, so the sum is
  // exact.
  std::vector<double> centre_line(side);
  for (std::size_t index = 0; index < plate.rows(); ++index)
    centre_line[plate.first_row() + index] = plate.row(steps, index + 1)[side / 2];
  world.reduce(centre_line, centre_line, troupe::ReduceOp::sum, 0).get();
  for (int y = 0; y < side && world.rank() == 0; y += std::max(side / 8, 1))
    std::printf("row %d: %.12g degrees\n", y, centre_line[y]);
  world.close();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 3) throw std::runtime_error("usage: troupe-halo [SIDE [STEPS]]");
  simulate(argc > 1 ? parse_positive("SIDE", argv[1]) : 128,
           argc > 2 ? parse_positive("STEPS", argv[2]) : 5000);
} catch (const std::exception& error) {
  std::fprintf(stderr, "troupe-halo: %s\n", error.what());
  return 1;
}
