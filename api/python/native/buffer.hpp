// Python's buffers as Troupe's views.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <troupe/view.hpp>

#include "interpreter.hpp"
#include "item_type.hpp"

namespace troupe::python {

/// Memory that has no buffer protocol, such as a tensor's. Whoever makes one vouches for the address.
struct Span {
  nb::object owner;
  std::uintptr_t address;
  std::size_t items;
  DataType type;
  /// Elements of `type` in one item.
  std::size_t width;
  std::string type_name;
};

/// Holds an object's memory in place. It is made and destroyed with the GIL.
class Buffer {
 public:
  enum class Use : std::uint8_t { read, write };

  Buffer() = default;
  /// `name` is the argument's, for errors. None has no items.
  Buffer(nb::handle object, Use use, const char* name);
  Buffer(Buffer&& other) noexcept;
  ~Buffer() {
    if (exported_.obj != nullptr) PyBuffer_Release(&exported_);
  }

  [[nodiscard]] View view() const { return view_; }
  [[nodiscard]] const ItemType& type() const { return type_; }
  /// Elements of the view in one item: two for a complex number, and its size for an item of no known type.
  [[nodiscard]] std::size_t width() const { return width_; }

 private:
  Py_buffer exported_{};
  nb::object span_;
  View view_;
  ItemType type_;
  std::size_t width_ = 1;
};

/// Fills in a request of the buffer protocol with `bytes` bytes at `data`.
int export_bytes(Py_buffer* request, PyObject* owner, const std::byte* data, std::size_t bytes,
                 Buffer::Use use, int flags);

}  // namespace troupe::python
