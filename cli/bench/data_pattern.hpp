// The benchmark's inputs, and the results that they must give.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <troupe/types.hpp>
#include <vector>

namespace troupe::cli {

/// An endless series of elements that repeats a short one. Filling and checking are then plain copies and
/// comparisons, whatever the type.
class DataPattern {
 public:
  /// Rank `rank`'s input: small whole numbers, chosen so that reducing them by `op` is exact in any order.
  static DataPattern input(DataType type, ReduceOp op, int rank, int ranks);
  /// The reduction of every rank's input.
  static DataPattern reduction(DataType type, ReduceOp op, int ranks);

  /// Writes the elements from number `start` on.
  void fill(std::span<std::byte> buffer, std::size_t start) const;

  /// The first element of `buffer` that `fill` would change, looking at every `stride`th one.
  [[nodiscard]] std::optional<std::size_t> first_difference(std::span<const std::byte> buffer,
                                                            std::size_t start, std::size_t stride) const;

 private:
  explicit DataPattern(DataType type) : width_(size_of(type)) {}

  std::size_t width_;
  std::vector<std::byte> cycle_;
};

}  // namespace troupe::cli
