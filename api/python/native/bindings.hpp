// The parts of the module. troupe/_native.pyi documents what each defines.
#pragma once

#include <memory>
#include <string>
#include <troupe/communicator.hpp>
#include <troupe/gateway.hpp>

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
// Each of these also gives the gateway the method that makes such a client.
void bind_producer(nb::module_& module, nb::class_<Gateway>& gateway);
void bind_consumer(nb::module_& module, nb::class_<Gateway>& gateway);

/// Binds the enumerators up to `last`, under the names that `name_of` gives.
template <class Enum>
void bind_named(nb::handle scope, const char* name, Enum last) {
  nb::enum_<Enum> type(scope, name);
  for (int i = 0; i <= static_cast<int>(last); ++i)
    type.value(std::string(name_of(static_cast<Enum>(i))).c_str(), static_cast<Enum>(i));
}

}  // namespace troupe::python
