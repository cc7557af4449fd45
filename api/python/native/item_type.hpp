// Maps the item type of a Python buffer to a Troupe element type. A buffer describes its items with a format
// string, in the notation of the `struct` module and PEP 3118.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <troupe/buffer.hpp>

namespace troupe::python {

/// How a buffer's items are sent, and what the communicating processes compare to detect that their types
/// differ.
struct PyItemType {
  /// How Troupe moves and reduces an item. A type that Troupe lacks is an array of `byte`.
  ItemType item{};
  /// The value for `CallOptions::type_name`, such as "complex64". Empty if the element type alone describes
  /// an item.
  std::string name{};

  bool operator==(const PyItemType&) const = default;
  [[nodiscard]] std::string describe() const {
    return name.empty() ? std::string(name_of(item.element)) : name;
  }
};

/// Parses a format, whose items have `item_bytes` bytes each. Equivalent formats, such as "l", "=q" and "<q"
/// for int64, give the same result.
PyItemType item_type(std::string_view format, std::size_t item_bytes);

}  // namespace troupe::python
