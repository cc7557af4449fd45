// The test data with which `troupe bench` checks the collectives that it times: each rank's input, and the
// result that a reduction of those inputs must give.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <troupe/types.hpp>
#include <vector>

namespace troupe::cli {

/// An endless sequence of elements, made by repeating a short precomputed cycle. Filling a buffer and
/// checking one are therefore a memcpy and a memcmp, whatever the element type.
class DataPattern {
 public:
  /// The input of rank `rank`. It consists of small whole numbers, chosen so that reducing them with `op`
  /// gives exactly the same result in any order.
  static DataPattern input(DataType type, ReduceOp op, int rank, int ranks);
  /// The expected result of reducing the inputs of the first `contributors` of `ranks` ranks.
  static DataPattern reduction(DataType type, ReduceOp op, int contributors, int ranks);

  /// Fills `buffer` with the sequence, beginning at element number `start`.
  void fill(std::span<std::byte> buffer, std::size_t start) const;

  /// Compares every `stride`th element of `buffer` with what `fill(buffer, start)` would write. Returns the
  /// index of the first element that differs, if any does.
  [[nodiscard]] std::optional<std::size_t> first_difference(std::span<const std::byte> buffer,
                                                            std::size_t start, std::size_t stride) const;

 private:
  explicit DataPattern(DataType type) : element_bytes_(size_of(type)) {}

  /// The size of one element, in bytes.
  std::size_t element_bytes_;
  std::vector<std::byte> cycle_;
};

}  // namespace troupe::cli
