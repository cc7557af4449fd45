// The three arguments by which MPI describes memory: an address, a count and a datatype.
#pragma once

#include <functional>

#include "datatypes/datatype.hpp"
#include "support/arguments.hpp"

namespace troupe::mpi {

struct Region {
  /// The size of the items when they are packed.
  [[nodiscard]] std::size_t bytes() const { return count * type->size; }
  /// Where the packed items start, if the datatype is dense.
  [[nodiscard]] std::byte* first_byte() const { return offset_address(address, type->true_lb); }
  [[nodiscard]] Region slice(std::size_t first, std::size_t items) const {
    return {offset_address(address, static_cast<MPI_Aint>(first) * type->extent), items, type};
  }
  /// Returns one of `parts` equal parts.
  [[nodiscard]] Region part(std::size_t index, std::size_t parts) const {
    return slice(count / parts * index, count / parts);
  }

  void* address;
  std::size_t count;
  const Datatype* type;
};

inline bool ranges_overlap(std::span<const std::byte> one, std::span<const std::byte> other) {
  return std::less()(one.data(), other.data() + other.size()) &&
         std::less()(other.data(), one.data() + one.size());
}

/// Checks the arguments. `blocks` is for collectives whose buffer has `count` items for each rank.
inline Region region_of(const void* address, MPI_Count count, MPI_Datatype datatype, std::size_t blocks = 1) {
  // Programs pass any address and datatype for nothing.
  if (count == 0) {
    const Datatype* const type = Handles<Datatype>::find(datatype);
    return {nullptr, 0, type != nullptr ? type : &Handles<Datatype>::get(MPI_BYTE)};
  }
  Region region{const_cast<void*>(address), checked_count(count), &committed_datatype(datatype)};
  std::ptrdiff_t bytes = 0;
  if (__builtin_mul_overflow(region.count, blocks, &region.count) ||
      __builtin_mul_overflow(region.count, region.type->size, &bytes))
    fail(MPI_ERR_COUNT, "{} items of {} bytes are more than any memory holds", count, region.type->size);
  if (address == MPI_IN_PLACE) fail(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer");
  if (region.first_byte() == nullptr && bytes > 0)
    fail(MPI_ERR_BUFFER, "a buffer is null, but its count is {}", count);
  return region;
}

}  // namespace troupe::mpi
