// The private Python bindings with which the PyTorch backend's ranks meet through a key-value store.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <troupe/detail/store_join.hpp>

#include "bindings.hpp"

namespace troupe::python {
namespace {

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }
std::optional<nb::bytes> bytes_or_none(const std::optional<std::string>& text) {
  return text ? std::optional(bytes_of(*text)) : std::nullopt;
}

}  // namespace

void bind_store_join(nb::module_& module) {
  using detail::KeyPair;
  nb::class_<KeyPair>(module, "KeyPair")
      .def(nb::new_([] { return detail::make_key_pair(); }))
      .def_prop_ro("public_key", [](const KeyPair& self) { return bytes_of(self.public_key); })
      .def(
          "unseal",
          [](const KeyPair& self, const nb::bytes& box) {
            return bytes_or_none(detail::unseal(view_of(box), self));
          },
          "box"_a);
  module.def(
      "seal",
      [](const nb::bytes& text, const nb::bytes& public_key) {
        return bytes_or_none(detail::seal(view_of(text), view_of(public_key)));
      },
      "text"_a, "public_key"_a);
  module.def("allowed_addresses", [] {
    detail::AllowedAddresses allowed = detail::allowed_addresses();
    return std::pair(std::move(allowed.addresses), allowed.restricted);
  });
  module.def(
      "start_root",
      [](bool spans_hosts, double timeout) { return detail::start_root(spans_hosts, Seconds(timeout)); },
      "spans_hosts"_a, "timeout"_a);
  module.def(
      "join_root",
      [](const std::string& invitation, const std::vector<std::string>& hosts, int rank, int size,
         double timeout, const std::string& name) {
        return interruptibly([=] {
          return PyCommunicator(detail::join_root(invitation, hosts, rank, size, Seconds(timeout), name));
        });
      },
      "invitation"_a, "hosts"_a, "rank"_a, "size"_a, "timeout"_a, "name"_a);
}

}  // namespace troupe::python
