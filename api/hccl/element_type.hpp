// Translates the element types and reduction operators of HCCL, Huawei's NCCL-like C API, into Troupe's.
#pragma once

#include <string_view>
#include <troupe/view.hpp>

#include "entry_points.hpp"

namespace troupe::hccl {

/// One of HCCL's data types, as Troupe sends it. Each HCCL element is `scale` "units" of Troupe's `type`. For
/// most types, `scale` is 1. A type that Troupe lacks is sent as opaque bytes: an INT128 is 16 units of
/// `byte`.
struct ElementType {
  /// `code` is an HcclDataType or an HcommDataType. Throws if it is neither.
  explicit ElementType(std::uint32_t code);

  /// Translates an HcclReduceOp or an HcommReduceOp. Throws if this type cannot be reduced.
  [[nodiscard]] ReduceOp op(std::uint32_t code) const;

  /// Returns the number of units in `count` * `parts` of HCCL's elements, as in a buffer with `count`
  /// elements for each of `parts` ranks. Throws if that is impossibly large.
  [[nodiscard]] std::size_t units(std::uint64_t count, std::uint64_t parts = 1) const;

  /// Returns a view of `units` units at `data`. Throws if `data` is null or misaligned, unless `units` is 0.
  /// `name` is the argument's name in the message.
  [[nodiscard]] View view(const void* data, const char* name, std::size_t units) const;

  DataType type;
  std::size_t scale = 1;
  /// For a type that is sent as bytes, the name that lets ranks detect a mismatch. Otherwise empty.
  std::string_view type_name;
};

/// Combines `from` into `into`, element by element. A process-wide lock makes it safe for several threads to
/// reduce into the same memory.
void reduce_into(View into, const void* from, ReduceOp op);

}  // namespace troupe::hccl
