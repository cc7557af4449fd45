// Ranges of call sizes that get the same algorithm, so that a rank need not choose again for each new count.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace troupe {

/// The counts of elements from `first` to `last`, both included.
struct CountRange {
  [[nodiscard]] bool contains(std::size_t count) const { return count >= first && count <= last; }
  [[nodiscard]] CountRange intersection(const CountRange& other) const {
    return {std::max(first, other.first), std::min(last, other.last)};
  }

  std::size_t first = 0;
  std::size_t last = SIZE_MAX;
};

/// Returns the counts that have the same four leading bits as `count`, so each doubling has eight classes.
/// The cost model chooses for a class's first count. That is under an eighth off, which is within the model's
/// error.
constexpr CountRange size_class_of(std::size_t count) {
  const std::size_t ignored_bits = std::bit_floor(count >> 3 | 1) - 1;
  return {count & ~ignored_bits, count | ignored_bits};
}

}  // namespace troupe
