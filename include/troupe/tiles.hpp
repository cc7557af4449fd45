#pragma once

#include <cstddef>
#include <troupe/detail/export.hpp>
#include <troupe/future.hpp>
#include <vector>

namespace troupe {

class Communicator;

/// A collective that is cut into tiles, so that it can start while its input is still being computed.
/// Tiles run in order, each once it is committed, and later collectives wait behind them.
class TROUPE_API Tiles {
 public:
  static constexpr std::size_t most_tiles = 65536;

  Tiles() = default;
  Tiles(Tiles&&) noexcept = default;
  Tiles& operator=(Tiles&& other) noexcept {
    Tiles replaced(std::move(other));
    tasks_.swap(replaced.tasks_);
    return *this;
  }
  /// Aborts the communicator if a tile was never committed, since the other ranks would wait for it.
  ~Tiles();

  [[nodiscard]] std::size_t size() const { return tasks_.size(); }

  /// Says that this tile of the input is ready, and gives the future of that tile of the output.
  /// Any thread may commit any tile, once.
  Future<void> commit(std::size_t tile);

 private:
  friend Communicator;
  explicit Tiles(std::vector<detail::TaskPtr> tasks) : tasks_(std::move(tasks)) {}

  std::vector<detail::TaskPtr> tasks_;
};

}  // namespace troupe
