// The layout of a buffer whose items are not contiguous, such as a matrix's column, and the loops that pack
// and unpack it. The rest of Troupe treats such a buffer as if its items were packed, one after another, and
// converts one chunk at a time.
#pragma once

#include <cstddef>
#include <span>
#include <troupe/buffer.hpp>
#include <vector>

namespace troupe {

/// Describes memory as equal "runs" of contiguous bytes, relative to the address of the first item. A "packed
/// offset" is a position in the bytes of all runs together.
class StridedLayout {
 public:
  /// `axes` has strides in bytes, starts with the outermost dimension, and has no count of 0. Throws if the
  /// memory that they span is larger than any real buffer.
  StridedLayout(std::span<const Axis> axes, std::size_t item_bytes);

  [[nodiscard]] bool is_contiguous() const { return axes_.empty(); }
  /// False if two items may share bytes, as with a stride of 0. Such a buffer can only be read.
  [[nodiscard]] bool has_distinct_items() const;
  /// The offsets of the lowest byte, and of the byte after the highest.
  [[nodiscard]] std::ptrdiff_t low() const { return low_; }
  [[nodiscard]] std::ptrdiff_t high() const { return high_; }
  [[nodiscard]] std::size_t run_bytes() const { return run_bytes_; }
  /// The dimensions in which runs repeat, without those that could be merged.
  [[nodiscard]] std::span<const Axis> axes() const { return axes_; }
  /// Where the byte with this packed offset lies.
  [[nodiscard]] std::ptrdiff_t position(std::size_t packed_offset) const;

  /// Copies the bytes that start at `packed_offset` in the buffer at `first` into `packed`.
  void pack(const std::byte* first, std::size_t packed_offset, std::span<std::byte> packed) const;
  /// The opposite of `pack`.
  void unpack(std::byte* first, std::size_t packed_offset, std::span<const std::byte> packed) const;

 private:
  template <class Copy>
  void for_each_run(std::size_t packed_offset, std::size_t bytes, Copy copy) const;

  std::size_t run_bytes_;
  std::vector<Axis> axes_;
  std::ptrdiff_t low_ = 0;
  std::ptrdiff_t high_ = 0;
};

/// The memory of a buffer that has `bytes` bytes when it is packed. `layout` is null if it is contiguous.
struct MemoryRegion {
  const void* first = nullptr;
  std::size_t bytes = 0;
  const StridedLayout* layout = nullptr;
};

/// False only if the regions certainly share no byte. That is found for regions that interleave in a regular
/// way, such as two columns of a matrix or two faces of a block.
bool may_overlap(const MemoryRegion& one, const MemoryRegion& other);

/// True if `part` is exactly the bytes of `whole` that start at `packed_offset`, in the same order.
bool is_part_of(const MemoryRegion& part, const MemoryRegion& whole, std::size_t packed_offset);

}  // namespace troupe
