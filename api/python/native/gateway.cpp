// The Python binding of `Gateway`, from which producers and consumers are made.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings.hpp"
#include "future.hpp"

namespace troupe::python {

void bind_gateway(nb::module_& module) {
  using Self = const Gateway&;
  nb::class_<Gateway> gateway(module, "Gateway");
  gateway
      .def_static(
          "connect",
          [](const std::filesystem::path& name, Timeout timeout) {
            return interruptibly([=] { return Gateway::connect(name, {seconds(timeout)}); });
          },
          "name"_a, nb::kw_only(), "timeout"_a = nb::none())
      .def(
          "change", [](Self self, const std::string& edits) { interruptibly([=] { self.change(edits); }); },
          "edits"_a)
      .def("configuration", [](Self self) { return interruptibly([=] { return self.configuration(); }); })
      .def("status", [](Self self) { return interruptibly([=] { return self.status(); }); });
  bind_producer(module, gateway);
  bind_consumer(module, gateway);
}

}  // namespace troupe::python
