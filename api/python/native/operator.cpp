#include "operator.hpp"

#include <cstring>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <troupe/error.hpp>

#include "bindings.hpp"
#include "operator_safety.hpp"

namespace troupe::python {
namespace {

/// The C++ object behind troupe.Operator.
struct PyOperator {
  nb::callable function;
  bool commutative = false;
};

/// A troupe.Operator's function, adapted to the item type of one call (troupe/_numpy.py).
class BoundFunction {
 public:
  BoundFunction(const PyOperator& op, nb::handle object, std::size_t item_bytes)
      : helpers_(nb::module_::import_("troupe._numpy")),
        on_bytes_(helpers_.attr("on_bytes")(op.function, object)),
        item_bytes_(item_bytes) {}

  void combine(const void* left, const void* right, void* result, std::size_t count) const {
    std::optional<std::string> failure = "the operator cannot run, because Python is exiting";
    with_gil([&] { failure = run(left, right, result, count * item_bytes_); });
    if (failure) throw std::runtime_error(*failure);
  }

 private:
  // The operands are copied, because the function may keep them, and Troupe reuses their memory.
  std::optional<std::string> run(const void* left, const void* right, void* result, std::size_t bytes) const {
    const InsideOperator inside;
    // A destructor may run the event loop while an exception is on its way up this thread's stack.
    const nb::error_scope saved_exception;
    try {
      const auto combined = nb::cast<nb::bytes>(on_bytes_(nb::bytes(left, bytes), nb::bytes(right, bytes)));
      if (combined.size() != bytes) return "the operator's items differ in size from those of the buffer";
      std::memcpy(result, combined.data(), bytes);
      return std::nullopt;
    } catch (const nb::python_error& error) {
      return describe(error);
    }
  }

  [[nodiscard]] std::string describe(const nb::python_error& error) const {
    std::string text = "the operator raised an exception";
    try {
      text = nb::str(helpers_.attr("describe_failure")(error.value())).c_str();
    } catch (const nb::python_error&) {  // NOLINT(bugprone-empty-catch): the general text will do
    }
    // An exception cannot pass through the library, so have Python act on Ctrl-C again afterwards.
    if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
    return text;
  }

  OperatorInUse in_use_;
  nb::object helpers_;
  nb::object on_bytes_;
  std::size_t item_bytes_;
};

// The library sees an item of a type that it lacks as an array of bytes. It could not name the type in an
// error, and would take each byte for a truth value.
void check_opaque_items(ReduceOp op, const PyItemType& type) {
  const bool is_bitwise = op >= ReduceOp::bit_and && op <= ReduceOp::bit_xor;
  if (is_bitwise || type.item.element != DataType::byte || type.item.width == 1) return;
  throw Error(ErrorCode::invalid_argument, "op is " + std::string(name_of(op)) +
                                               ", which does not apply to " +
                                               (type.name.empty() ? "untyped items" : type.name));
}

}  // namespace

CallOperator operator_for(nb::handle op, nb::handle object, const PyBuffer& buffer) {
  if (ReduceOp built_in{}; nb::try_cast(op, built_in)) {
    check_opaque_items(built_in, buffer.type());
    return {built_in};
  }
  if (!nb::isinstance<PyOperator>(op))
    nb::raise_type_error("op must be a troupe.ReduceOp or a troupe.Operator, not %s",
                         nb::inst_name(op).c_str());
  const auto& user = nb::cast<const PyOperator&>(op);
  const std::size_t item_bytes = buffer.type().item.bytes();
  auto function = std::make_shared<BoundFunction>(user, object, item_bytes);
  return {Operator({std::bind_front(&BoundFunction::combine, function.get()), item_bytes, user.commutative}),
          std::move(function)};
}

void bind_operator(nb::module_& module) {
  bind_enum(module, "ReduceOp", ReduceOp::max_loc);
  nb::class_<PyOperator>(module, "Operator")
      .def(nb::init<nb::callable, bool>(), "function"_a, nb::kw_only(), "commutative"_a = false)
      .def_ro("function", &PyOperator::function)
      .def_ro("commutative", &PyOperator::commutative);
}

}  // namespace troupe::python
