// HCCL's element types and operators.
#pragma once

#include <string_view>
#include <troupe/view.hpp>

#include "boundary.hpp"

namespace troupe::hccl {

/// A type that Troupe lacks travels as `scale` opaque bytes.
struct Elements {
  /// From an HcclDataType or an HcommDataType.
  explicit Elements(std::uint32_t code);

  /// From an HcclReduceOp or an HcommReduceOp that can reduce these.
  [[nodiscard]] ReduceOp op(std::uint32_t code) const;

  /// `count` elements, or `parts` times as many, in Troupe's units.
  [[nodiscard]] std::size_t units(std::uint64_t count, std::uint64_t parts = 1) const;

  /// Refuses memory that is null or misaligned, unless there are no elements.
  [[nodiscard]] View view(const void* data, const char* name, std::size_t units) const;

  DataType type;
  std::size_t scale = 1;
  /// For such a type, the name by which ranks tell it from the others.
  std::string_view type_name;
};

/// Reduces `from` into `into`, while no other thread of the process does any such thing.
void fold(View into, const void* from, ReduceOp op);

}  // namespace troupe::hccl
