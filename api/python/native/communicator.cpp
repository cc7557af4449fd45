// The Python bindings for joining, splitting, shrinking, growing and leaving a communicator.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "future.hpp"

namespace troupe::python {
namespace {

using Text = std::optional<std::string>;

// Defines a static method that takes `Ts`, and then the options of a join by keyword.
template <class... Ts>
void def_join(auto& type, const char* name, auto join, const auto&... names) {
  const auto method = [join](Ts... values, Timeout timeout, Text transport, Text secret, bool strict) {
    throw_if_inside_operator();
    const JoinOptions options{seconds(timeout), std::move(transport), std::move(secret), strict};
    return interruptibly([=] { return join(values..., options); });
  };
  type.def_static(name, method, names..., nb::kw_only(), "timeout"_a = nb::none(), "transport"_a = nb::none(),
                  "secret"_a = nb::none(), "strict"_a = false);
}

PyFuture communicator_future(Future<Communicator> future) {
  return PyFuture(erase_type(std::move(future), [](Communicator joined) {
    return joined ? std::optional(PyCommunicator(std::move(joined))) : std::nullopt;
  }));
}

nb::list old_ranks(const Lineage& lineage) {
  nb::list ranks;
  for (const int rank : lineage.old_ranks)
    ranks.append(rank == newcomer ? std::nullopt : std::optional(rank));
  return ranks;
}

void close(const PyCommunicator& self) {
  throw_if_inside_operator();
  interruptibly([self] { self->close(); });
}

void bind_joins(nb::module_& module, CommunicatorClass& type) {
  nb::class_<RootInfo>(module, "RootInfo")
      .def_static(
          "create",
          [](const std::string& host, Timeout timeout, Text secret) {
            return RootInfo::create(host, {.timeout = seconds(timeout), .secret = std::move(secret)});
          },
          "host"_a = "", nb::kw_only(), "timeout"_a = nb::none(), "secret"_a = nb::none())
      .def_static(
          "from_text", [](const std::string& text) { return RootInfo::from_text(text); }, "text"_a)
      .def_prop_ro("text", &RootInfo::text);

  def_join<>(type, "from_env",
             [](const JoinOptions& options) { return PyCommunicator(Communicator::from_env(options)); });
  def_join<const RootInfo&, int, int>(
      type, "from_root_info",
      [](const auto&... values) { return PyCommunicator(Communicator::from_root_info(values...)); }, "root"_a,
      "rank"_a, "size"_a);
  def_join<const std::filesystem::path&, int>(
      type, "from_rank_table",
      [](const auto&... values) { return PyCommunicator(Communicator::from_rank_table(values...)); },
      "path"_a, "rank"_a);
  def_join<const std::string&>(
      type, "from_running_job",
      [](const auto&... values) { return PyCommunicator(Communicator::from_running_job(values...)); },
      "root"_a = "");
  def_join<int>(
      type, "in_process",
      [](int size, const JoinOptions& options) {
        std::vector<PyCommunicator> ranks;
        for (Communicator& rank : Communicator::in_process(size, options))
          ranks.emplace_back(std::move(rank));
        return ranks;
      },
      "size"_a);
}

}  // namespace

CommunicatorClass bind_communicator(nb::module_& module) {
  using Self = const PyCommunicator&;
  nb::class_<Lineage>(module, "Lineage")
      .def_prop_ro("old_ranks", old_ranks)
      .def_ro("finished_calls", &Lineage::finished_calls);

  CommunicatorClass type(module, "Communicator");
  bind_joins(module, type);
  type.def_prop_ro("rank", [](Self self) { return self->rank(); })
      .def_prop_ro("size", [](Self self) { return self->size(); })
      .def_prop_ro("calls", [](Self self) { return self->calls(); })
      .def_prop_ro("lineage", [](Self self) { return self->lineage(); })
      .def(
          "split",
          [](Self self, std::optional<int> color, int key, Timeout timeout) {
            return communicator_future(self->split(color.value_or(no_color), key, {seconds(timeout)}));
          },
          "color"_a.none(), "key"_a = 0, nb::kw_only(), "timeout"_a = nb::none())
      .def(
          "shrink",
          [](Self self, Timeout timeout, bool allow_minority) {
            return communicator_future(self->shrink({seconds(timeout), allow_minority}));
          },
          nb::kw_only(), "timeout"_a = nb::none(), "allow_minority"_a = false)
      .def(
          "grow",
          [](Self self, int count, Timeout timeout, std::string root) {
            return communicator_future(self->grow(count, {seconds(timeout), std::move(root)}));
          },
          "count"_a, nb::kw_only(), "timeout"_a = nb::none(), "root"_a = "")
      .def("abort", [](Self self) { self->abort(); })
      .def("close", close)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Self self, const nb::args& raised) {
        // Abort after an exception, since the other ranks may be waiting for calls that this rank will never
        // make.
        raised[0].is_none() ? close(self) : self->abort();
      });
  return type;
}

}  // namespace troupe::python
