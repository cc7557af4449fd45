// Overlapping a collective, such as an all-reduce, with the computation of its input.
#pragma once

#include <cstddef>
#include <troupe/detail/export.hpp>
#include <troupe/future.hpp>
#include <vector>

namespace troupe {

class Communicator;

/// A collective whose buffers are cut into consecutive pieces, called tiles. The program "commits" each tile,
/// that is, declares that it has computed that tile's input, so communication starts before the whole input
/// is ready. `Communicator::all_reduce_in_tiles` and its siblings return one of these.
///
/// Tiles start in index order, and may finish in any order. The communicator's later collectives start once
/// the last tile has been committed.
class TROUPE_API Tiles {
 public:
  /// The most tiles that one collective may be cut into.
  static constexpr std::size_t most_tiles = 65536;

  Tiles() = default;
  Tiles(Tiles&&) noexcept = default;
  Tiles& operator=(Tiles&& other) noexcept {
    Tiles replaced(std::move(other));
    tasks_.swap(replaced.tasks_);
    return *this;
  }
  /// If a tile was never committed, the other ranks would wait for it. The destructor then aborts the
  /// communicator, which fails its calls on every rank.
  ~Tiles();

  /// The number of tiles.
  [[nodiscard]] std::size_t size() const { return tasks_.size(); }

  /// Declares that tile number `tile` of the input is ready, and returns a future for that tile of the
  /// output. Any thread may commit tiles, in any order, but each only once.
  Future<void> commit(std::size_t tile);

 private:
  friend Communicator;
  explicit Tiles(std::vector<detail::TaskPtr> tasks) : tasks_(std::move(tasks)) {}

  /// The state of each tile's call. `commit` moves it into the future that it returns, and leaves null here.
  std::vector<detail::TaskPtr> tasks_;
};

}  // namespace troupe
