// Turns the `op` argument of a reduction into a C++ operator. `nb` is nanobind, the binding library.
#pragma once

#include <memory>
#include <troupe/operator.hpp>

#include "buffer.hpp"

namespace troupe::python {

struct CallOperator {
  Operator op;
  /// Null for a built-in operator. Otherwise it owns the Python function, to which `op` only points, because
  /// the library may destroy `op` on any thread. Keep it until the call has ended, and destroy it with the
  /// GIL held.
  std::shared_ptr<void> function{};
};

/// `op` is a troupe.ReduceOp or a troupe.Operator. It is to combine the items of `buffer`, which was made
/// from `object`.
CallOperator operator_for(nb::handle op, nb::handle object, const PyBuffer& buffer);

}  // namespace troupe::python
