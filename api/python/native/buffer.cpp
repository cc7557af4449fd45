#include "buffer.hpp"

#include <algorithm>
#include <string>
#include <troupe/error.hpp>

namespace troupe::python {
namespace {

// Looks for the format letter of Python objects. Field names, which are between colons, are skipped.
bool holds_objects(std::string_view format) {
  bool in_name = false;
  return std::ranges::any_of(format, [&](char letter) {
    in_name ^= letter == ':';
    return letter == 'O' && !in_name;
  });
}

}  // namespace

Buffer::Buffer(nb::handle object, Use use, const char* name) {
  if (object.is_none()) return;
  if (nb::isinstance<Span>(object)) {
    const Span& span = nb::cast<const Span&>(object);
    span_ = nb::borrow(object);
    width_ = span.width;
    type_ = {span.type, span.type_name};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives an address as a number.
    view_ = {reinterpret_cast<void*>(span.address), span.items * width_, span.type};
    return;
  }
  if (PyObject_GetBuffer(object.ptr(), &exported_, PyBUF_RECORDS_RO) != 0) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_TypeError, "%s must be a buffer, such as a NumPy array", name);
  }
  const std::string_view format = exported_.format != nullptr ? exported_.format : "B";
  const char* const fault = PyBuffer_IsContiguous(&exported_, 'C') == 0    ? " is not C-contiguous"
                            : use == Use::write && exported_.readonly != 0 ? " is read-only"
                            : holds_objects(format)                        ? " holds Python objects"
                                                                           : nullptr;
  if (fault != nullptr) {
    PyBuffer_Release(&exported_);
    throw Error(ErrorCode::invalid_argument, std::string(name) + fault);
  }
  type_ = item_type(format, exported_.itemsize);
  const DataType type = type_.element;
  width_ = std::max<std::size_t>(exported_.itemsize / size_of(type), 1);
  view_ = {exported_.buf, exported_.len / size_of(type), type};
}

Buffer::Buffer(Buffer&& other) noexcept
    : exported_(other.exported_),
      span_(std::move(other.span_)),
      view_(other.view_),
      type_(std::move(other.type_)),
      width_(other.width_) {
  other.exported_.obj = nullptr;
}

int export_bytes(Py_buffer* request, PyObject* owner, const std::byte* data, std::size_t bytes,
                 Buffer::Use use, int flags) {
  // Some readers treat a null address as an error, even if the size is 0.
  static std::byte nothing{};
  return PyBuffer_FillInfo(request, owner, data != nullptr ? const_cast<std::byte*>(data) : &nothing,
                           static_cast<Py_ssize_t>(bytes), use == Buffer::Use::read ? 1 : 0, flags);
}

}  // namespace troupe::python
