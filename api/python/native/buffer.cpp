#include "buffer.hpp"

#include <algorithm>
#include <string>
#include <troupe/error.hpp>
#include <vector>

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

Buffer strided_items(const Py_buffer& exported, ItemType type) {
  std::vector<Axis> axes(exported.ndim);
  for (int i = 0; i < exported.ndim; ++i)
    axes[i] = {static_cast<std::size_t>(exported.shape[i]), exported.strides[i]};
  return {exported.buf, type, axes};
}

}  // namespace

PyBuffer::PyBuffer(nb::handle object, Use use, const char* name, Layout layout) {
  if (object.is_none()) return;
  if (nb::isinstance<Span>(object)) {
    const Span& span = nb::cast<const Span&>(object);
    span_ = nb::borrow(object);
    const bool is_complex = span.width == 2 && span.type != DataType::byte;
    const auto kind = is_complex ? ItemType::Kind::complex : ItemType::Kind::elements;
    type_ = {{span.type, kind, static_cast<std::uint32_t>(span.width)}, span.type_name};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives an address as a number.
    items_ = {reinterpret_cast<void*>(span.address), span.items, type_.item,
              span.stream ? MemorySpace::cuda : MemorySpace::host};
    return;
  }
  if (PyObject_GetBuffer(object.ptr(), &exported_, PyBUF_RECORDS_RO) != 0) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_TypeError, "%s must be a buffer, such as a NumPy array", name);
  }
  const std::string_view format = exported_.format != nullptr ? exported_.format : "B";
  const bool is_contiguous = PyBuffer_IsContiguous(&exported_, 'C') != 0;
  const char* const fault = !is_contiguous && layout == Layout::contiguous ? " is not C-contiguous"
                            : use == Use::write && exported_.readonly != 0 ? " is read-only"
                            : holds_objects(format)                        ? " holds Python objects"
                            : exported_.itemsize > UINT32_MAX              ? " has items of 4 GiB or more"
                                                                           : nullptr;
  try {
    if (fault != nullptr) throw Error(ErrorCode::invalid_argument, std::string(name) + fault);
    type_ = item_type(format, exported_.itemsize);
    items_ = is_contiguous || exported_.len == 0
                 ? Buffer(exported_.buf, exported_.len / type_.item.bytes(), type_.item)
                 : strided_items(exported_, type_.item);
  } catch (...) {
    PyBuffer_Release(&exported_);
    throw;
  }
}

PyBuffer::PyBuffer(PyBuffer&& other) noexcept
    : exported_(other.exported_),
      span_(std::move(other.span_)),
      items_(std::move(other.items_)),
      type_(std::move(other.type_)) {
  other.exported_.obj = nullptr;
}

int export_bytes(Py_buffer* request, PyObject* owner, const std::byte* data, std::size_t bytes,
                 PyBuffer::Use use, int flags) {
  // Some readers treat a null address as an error, even if the size is 0.
  static std::byte nothing{};
  return PyBuffer_FillInfo(request, owner, data != nullptr ? const_cast<std::byte*>(data) : &nothing,
                           static_cast<Py_ssize_t>(bytes), use == PyBuffer::Use::read ? 1 : 0, flags);
}

}  // namespace troupe::python
