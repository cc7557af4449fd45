// Converts the PyTorch tensors of one call into spans. This runs for every tensor of every call, which is why
// it is not written in Python. It reaches tensors through their Python methods, so the extension does not
// link to PyTorch. troupe/_native.pyi documents the two classes.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "buffer.hpp"

namespace troupe::python {
namespace {

nb::object interned(const char* text) { return nb::steal(PyUnicode_InternFromString(text)); }

/// What the extension needs to know about PyTorch. One instance serves every call.
class TensorRules {
 public:
  TensorRules(nb::tuple plain_types, nb::object strided, const nb::dict& wire_types, const std::string& mark,
              nb::callable type_name, nb::callable stage)
      : plain_types_(std::move(plain_types)),
        strided_(std::move(strided)),
        mark_(interned(mark.c_str())),
        type_name_(std::move(type_name)),
        stage_(std::move(stage)) {
    for (const auto [dtype, entry] : wire_types) {
      const auto [type, width, named] = nb::cast<std::tuple<DataType, std::size_t, bool>>(entry);
      wire_types_[dtype.ptr()] = {type, width, named};
    }
  }

  /// Describes `memory`, which must be contiguous. It stands for the caller's tensor `original`.
  [[nodiscard]] Span span(nb::handle memory, nb::handle original) const {
    const WireType& wire = wire_types_.at(nb::getattr(memory, dtype_).ptr());
    const bool named = wire.named || nb::hasattr(original, mark_);
    return {nb::borrow(memory),
            nb::cast<std::uintptr_t>(memory.attr(data_ptr_)()),
            nb::cast<std::size_t>(memory.attr(numel_)()),
            wire.type,
            wire.width,
            named ? nb::cast<std::string>(type_name_(original)) : std::string()};
  }

  /// Describes the tensor's own memory, if a call on `device` can use that as it is. None stands for the CPU.
  [[nodiscard]] std::optional<Span> direct_span(nb::handle tensor, nb::handle device) const {
    const auto is_true = [](const nb::object& value) { return value.is(Py_True); };
    const bool plain = tensor.type().is(plain_types_[0]) || tensor.type().is(plain_types_[1]);
    const bool is_there =
        device.is_none() ? is_true(nb::getattr(tensor, is_cpu_)) : nb::getattr(tensor, device_).equal(device);
    if (!plain || !is_there || !nb::getattr(tensor, layout_).is(strided_) ||
        !is_true(tensor.attr(is_contiguous_)()) || is_true(tensor.attr(is_conj_)()) ||
        is_true(tensor.attr(is_neg_)()))
      return std::nullopt;
    Span whole = span(tensor, tensor);
    if (whole.address % size_of(whole.type) != 0) return std::nullopt;
    return whole;
  }

  [[nodiscard]] nb::object stage(nb::handle tensor, bool read, nb::handle device) const {
    return stage_(tensor, read, device);
  }

 private:
  struct WireType {
    DataType type;
    std::size_t width;
    /// Whether ranks must compare a name too, because `type` alone does not identify the dtype.
    bool named;
  };

  nb::tuple plain_types_;
  nb::object strided_;
  nb::object mark_;
  nb::callable type_name_;
  nb::callable stage_;
  /// Indexed by the dtype's address. PyTorch has one object for each dtype, and never frees it.
  std::unordered_map<PyObject*, WireType> wire_types_;

  nb::object data_ptr_ = interned("data_ptr");
  nb::object device_ = interned("device");
  nb::object dtype_ = interned("dtype");
  nb::object is_conj_ = interned("is_conj");
  nb::object is_contiguous_ = interned("is_contiguous");
  nb::object is_cpu_ = interned("is_cpu");
  nb::object is_neg_ = interned("is_neg");
  nb::object layout_ = interned("layout");
  nb::object numel_ = interned("numel");
};

/// The buffers of one call. A tensor goes through a staging copy if it is not plain memory, or if it overlaps
/// an earlier tensor of the call and either of the two is written.
class TensorBuffers {
 public:
  TensorBuffers(nb::object rules, nb::object gpu, std::uintptr_t stream)
      : device(std::move(gpu)), rules_(&nb::cast<const TensorRules&>(rules)), rules_owner_(std::move(rules)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives a stream as a number.
    if (!device.is_none()) stream_ = reinterpret_cast<CudaStream>(stream);
  }

  [[nodiscard]] Span staged_span(nb::handle staging, nb::handle original) const {
    Span span = rules_->span(staging, original);
    span.stream = stream_;
    // A copy on the GPU may still be reading the original after the program has dropped it.
    if (stream_) span.owner = nb::make_tuple(staging, original);
    return span;
  }

  Span source(nb::handle tensor, std::optional<std::size_t> part) {
    if (std::optional<Span> span = claim(tensor, false, part)) return *std::move(span);
    return staged_span(rules_->stage(tensor, true, device), tensor);
  }

  Span target(nb::handle tensor, bool read, std::optional<std::size_t> part) {
    if (std::optional<Span> span = claim(tensor, true, part)) return *std::move(span);
    const nb::object staging = rules_->stage(tensor, read, device);
    copies.append(nb::make_tuple(tensor, staging));
    return staged_span(staging, tensor);
  }

  nb::object device;
  nb::list copies;

 private:
  struct Region {
    std::uintptr_t begin;
    std::uintptr_t end;
    bool written;
  };

  std::optional<Span> claim(nb::handle tensor, bool written, std::optional<std::size_t> part) {
    const bool follows_direct = std::exchange(last_was_direct_, false);
    std::optional<Span> span = rules_->direct_span(tensor, device);
    if (!span) return std::nullopt;
    span->stream = stream_;
    const std::size_t bytes = span->items * span->width * size_of(span->type);
    const Region own{span->address, span->address + bytes, written};
    // A collective can work in place, on this rank's part of the tensor that was claimed just before.
    const bool in_place = part && follows_direct && own.begin == regions_.back().begin + (*part * bytes);
    last_was_direct_ = std::none_of(regions_.begin(), regions_.end() - (in_place ? 1 : 0), [&](Region other) {
      return (own.written || other.written) && own.begin < other.end && other.begin < own.end;
    });
    if (!last_was_direct_) return std::nullopt;
    regions_.push_back(own);
    return span;
  }

  const TensorRules* rules_;
  nb::object rules_owner_;
  std::optional<CudaStream> stream_;
  std::vector<Region> regions_;
  bool last_was_direct_ = false;
};

}  // namespace

void bind_tensor_buffers(nb::module_& module) {
  module.def("has_gpu_support", has_gpu_support);
  nb::class_<Span>(module, "Span").def_rw("owner", &Span::owner).def_rw("type_name", &Span::type_name);
  nb::class_<TensorRules>(module, "TensorRules")
      .def(nb::init<nb::tuple, nb::object, const nb::dict&, const std::string&, nb::callable, nb::callable>())
      .def("span", &TensorRules::span);
  nb::class_<TensorBuffers>(module, "TensorBuffers")
      .def(nb::init<nb::object, nb::object, std::uintptr_t>(), "rules"_a, "device"_a = nb::none(),
           "stream"_a = 0)
      .def("staged_span", &TensorBuffers::staged_span)
      .def_ro("device", &TensorBuffers::device)
      .def("source", &TensorBuffers::source, "tensor"_a, "part"_a = nb::none())
      .def("target", &TensorBuffers::target, "tensor"_a, "read"_a = false, "part"_a = nb::none())
      .def_ro("copies", &TensorBuffers::copies);
}

}  // namespace troupe::python
