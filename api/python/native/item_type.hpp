// The type of a buffer's items, from its format in the notation of the `struct` module and PEP 3118.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <troupe/types.hpp>

namespace troupe::python {

struct ItemType {
  /// What Troupe moves and reduces: `byte` if it has no such numbers.
  DataType element = DataType::byte;
  /// For `CallOptions::type_name`. Empty if an item is one such element, or is plain bytes.
  std::string name{};

  bool operator==(const ItemType&) const = default;
  [[nodiscard]] std::string describe() const { return name.empty() ? std::string(name_of(element)) : name; }
};

/// A type has many formats, such as "l", "=q" and "<q". All of them give the same result.
ItemType item_type(std::string_view format, std::size_t item_bytes);

}  // namespace troupe::python
