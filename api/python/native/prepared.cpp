#include "prepared.hpp"

#include <troupe/error.hpp>

#include "bindings.hpp"

namespace troupe::python {

PyFuture PyPrepared::start() {
  // Another thread can get here while this one has released the GIL, or runs an operator.
  if (std::exchange(is_starting_, true))
    throw Error(ErrorCode::invalid_argument, "start: another thread is starting this prepared call");
  const std::unique_ptr<bool, void (*)(bool*)> starting(&is_starting_, [](bool* flag) { *flag = false; });
  return {without_gil_if_large(bytes_, std::ref(start_)), cancel_mode_, {.others = resources_}};
}

PreparerClass bind_preparer(nb::module_& module, CommunicatorClass& communicator) {
  nb::class_<PyPrepared>(module, "Prepared", nb::is_generic()).def("start", &PyPrepared::start);
  PreparerClass preparer(module, "Preparer");
  communicator.def("prepare", [](const PyCommunicator& self) {
    return PyPreparer{share_handle(self->prepare()), self->rank()};
  });
  return preparer;
}

}  // namespace troupe::python
