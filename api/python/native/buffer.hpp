// Converts Python objects that expose memory, such as NumPy arrays, into the views that Troupe's calls take.
// An "item" is one entry of the Python buffer, and an "element" is one entry of the view. They differ for
// types that Troupe lacks: a complex item is two floating-point elements. `nb` is nanobind, the binding
// library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <troupe/view.hpp>

#include "interpreter.hpp"
#include "item_type.hpp"

namespace troupe::python {

/// Describes memory that has no buffer protocol, such as a PyTorch tensor's. `owner` keeps the memory alive.
struct Span {
  nb::object owner;
  std::uintptr_t address;
  std::size_t items;
  DataType type;
  /// The number of elements of `type` in one item.
  std::size_t width;
  /// The item's type, such as "complex64", for ranks to compare. Empty if `type` alone describes an item.
  std::string type_name;
};

/// Keeps a Python object's memory alive and in place while a call uses it. The GIL must be held to create or
/// destroy one.
class Buffer {
 public:
  enum class Use : std::uint8_t { read, write };

  Buffer() = default;
  /// Accepts a `Span`, a C-contiguous buffer, or None, which gives an empty view. Throws for anything else,
  /// or if `use` is `write` and the buffer is read-only. `name` is the argument's name in the error.
  Buffer(nb::handle object, Use use, const char* name);
  Buffer(Buffer&& other) noexcept;
  ~Buffer() {
    if (exported_.obj != nullptr) PyBuffer_Release(&exported_);
  }

  [[nodiscard]] View view() const { return view_; }
  [[nodiscard]] const ItemType& type() const { return type_; }
  /// The number of elements in one item: 2 for a complex number, and the item's size for a type that is sent
  /// as bytes.
  [[nodiscard]] std::size_t width() const { return width_; }

 private:
  /// Keeps the memory alive if the object has the buffer protocol.
  Py_buffer exported_{};
  /// Keeps the memory alive if the object is a `Span`.
  nb::object span_;
  View view_;
  ItemType type_;
  std::size_t width_ = 1;
};

/// The opposite direction: exposes Troupe's memory to Python. Call it from `owner`'s getbuffer slot, with
/// that slot's `request` and `flags`, to export the `bytes` bytes at `data`. Returns 0 on success.
int export_bytes(Py_buffer* request, PyObject* owner, const std::byte* data, std::size_t bytes,
                 Buffer::Use use, int flags);

}  // namespace troupe::python
