// A datatype says where the bytes of one item lie, relative to the address that the program passes. Data
// crosses the network "packed": those bytes alone, in the datatype's order. So two datatypes that differ in
// layout but have the same sequence of elements give the same message.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <troupe/buffer.hpp>
#include <vector>

#include "attributes/attributes.hpp"
#include "support/handles.hpp"

namespace troupe::mpi {

struct Definition;

class Datatype : public Object {
 public:
  static constexpr HandleKind kind{MPI_DATATYPE_NULL, MPI_ERR_TYPE, "datatype"};

  explicit Datatype(Definition&& source);
  ~Datatype();

  /// Copies `count` items from the program's buffer, which may be MPI_BOTTOM, to `count * size` bytes.
  void pack(const void* buffer, std::size_t count, std::byte* packed) const;
  /// The opposite of `pack`. The last item may be incomplete.
  void unpack(std::span<const std::byte> packed, void* buffer) const;

  /// The number of bytes in a packed item.
  std::size_t size = 0;
  /// The distance from one item to the next, which may be 0 or negative.
  MPI_Aint extent = 0;
  /// The offset of an item's lowest byte, and the distance from there to the byte after its highest.
  MPI_Aint true_lb = 0;
  MPI_Aint true_extent = 0;
  /// Whether any number of items are already packed, starting at `true_lb`.
  bool is_dense = false;
  bool is_committed = false;
  /// The predefined datatype of all its elements, or MPI_DATATYPE_NULL if they differ. A pair such as
  /// MPI_DOUBLE_INT counts as one element.
  MPI_Datatype element = MPI_DATATYPE_NULL;
  /// If an item's bytes are regularly spaced, as in a vector or a subarray, these axes reach them from
  /// `first_byte`, the outermost axis first, with strides in bytes. The last axis has the stride 1.
  /// Otherwise, or if `size` is 0, it is empty.
  std::vector<Axis> axes;
  MPI_Aint first_byte = 0;

  Attributes attributes;
  std::string name;
  std::unique_ptr<const Definition> definition;
};

/// Looks up a datatype that is about to be used for communication.
inline const Datatype& committed_datatype(MPI_Datatype handle) {
  const Datatype& type = Handles<Datatype>::get(handle);
  if (!type.is_committed) fail(MPI_ERR_TYPE, "the datatype has not been committed with MPI_Type_commit");
  return type;
}

/// Adds an offset to one of the program's addresses. That may be MPI_BOTTOM, to which C++ allows no addition.
inline std::byte* offset_address(const void* address, MPI_Aint offset) {
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(address) + offset);
}

}  // namespace troupe::mpi
