// The parts of the module. troupe/_native.pyi documents what each defines.
#pragma once

#include <memory>
#include <troupe/communicator.hpp>

#include "interpreter.hpp"

namespace troupe::python {

using namespace nb::literals;

struct PyCommunicator {
  explicit PyCommunicator(Communicator joined) : shared(std::make_shared<Communicator>(std::move(joined))) {}
  Communicator* operator->() const { return shared.get(); }

  /// Shared with a `close` that Ctrl-C has left behind.
  std::shared_ptr<Communicator> shared;
};

using CommunicatorClass = nb::class_<PyCommunicator>;

void bind_future(nb::module_& module);
CommunicatorClass bind_communicator(nb::module_& module);
void bind_calls(nb::module_& module, CommunicatorClass& communicator);
void bind_windows(nb::module_& module, CommunicatorClass& communicator);
void bind_gateway(nb::module_& module);

}  // namespace troupe::python
