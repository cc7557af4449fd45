// The Python bindings of the collectives. In the templates, `Self` is PyCommunicator or PyPreparer.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <troupe/error.hpp>

#include "bindings.hpp"
#include "operator.hpp"
#include "prepared.hpp"

namespace troupe::python {
namespace {

using In = const PyBuffer&;
using Out = const PyBuffer&;
using Op = const Operator&;
using Counts = const std::vector<std::size_t>&;
/// Ranks other than the root may pass None.
using RootCounts = const std::optional<std::vector<std::size_t>>&;
using Options = const CallOptions&;
using enum PyBuffer::Use;
using enum PyFuture::CancelMode;

Partition parts_of(RootCounts counts) { return counts ? Partition(*counts) : Partition(); }

// Adds the buffers' CUDA stream and the name of their type to the options. As in the C++ library, an empty
// buffer may be of any type.
CallOptions options_for(CallOptions options, In in, Out out) {
  const bool has_input = in.items().count() > 0;
  const bool has_output = out.items().count() > 0;
  if (has_input && has_output && in.type().name != out.type().name) {
    throw Error(ErrorCode::invalid_argument,
                "output holds " + out.type().describe() + ", but input holds " + in.type().describe());
  }
  const bool input_decides = has_input || (!has_output && in.type() != PyItemType());
  options.type_name = (input_decides ? in : out).type().name;
  options.stream = in.stream() ? in.stream() : out.stream();
  return options;
}

CallResources input_and_output(nb::handle input, nb::handle output) {
  return {{input, read, "input", PyBuffer::Layout::strided},
          {output, write, "output", PyBuffer::Layout::strided}};
}

void def_with_options(auto& type, const char* name, auto method, const auto&... names) {
  type.def(name, method, names..., nb::kw_only(), "timeout"_a = nb::none(), "algorithm"_a = "");
}

// Defines a collective that takes an input, an output, `Ts` and the options.
template <class... Ts, class Self>
void def_collective(nb::class_<Self>& type, const char* name, auto start, const auto&... names) {
  const auto method = [start](const Self& self, nb::handle input, nb::handle output, Ts... values,
                              Timeout timeout, std::string_view algorithm) {
    CallResources used = input_and_output(input, output);
    return make_call(keep_running, used, [&] {
      return start(self, used.first, used.second, values..., CallOptions{seconds(timeout), algorithm});
    });
  };
  def_with_options(type, name, method, "input"_a.none(), "output"_a.none(), names...);
}

// The same with an operator after `Ts`.
template <class... Ts, class Self>
void def_reduction(nb::class_<Self>& type, const char* name, auto start, const auto&... names) {
  const auto method = [start](const Self& self, nb::handle input, nb::handle output, Ts... values,
                              nb::handle op, Timeout timeout, std::string_view algorithm) {
    CallResources used = input_and_output(input, output);
    CallOperator chosen = operator_for(op, input, used.first);
    used.others = std::move(chosen.function);
    return make_call(keep_running, used, [&] {
      return start(self, used.first, used.second, values..., chosen.op,
                   CallOptions{seconds(timeout), algorithm});
    });
  };
  def_with_options(type, name, method, "input"_a.none(), "output"_a.none(), names..., "op"_a = ReduceOp::sum);
}

template <class Self>
void bind_reductions(nb::class_<Self>& type) {
  def_reduction<>(type, "all_reduce", [](const Self& self, In in, Out out, Op op, Options options) {
    return self->all_reduce(in.items(), out.items(), op, options_for(options, in, out));
  });
  def_reduction<int>(
      type, "reduce",
      [](const Self& self, In in, Out out, int root, Op op, Options options) {
        return self->reduce(in.items(), out.items(), op, root,
                            options_for(options, in, root == self.rank() ? out : in));
      },
      "root"_a);
  def_reduction<>(type, "scan", [](const Self& self, In in, Out out, Op op, Options options) {
    return self->scan(in.items(), out.items(), op, options_for(options, in, out));
  });
  def_reduction<>(type, "exclusive_scan", [](const Self& self, In in, Out out, Op op, Options options) {
    return self->exclusive_scan(in.items(), out.items(), op, options_for(options, in, out));
  });
  def_reduction<>(type, "reduce_scatter", [](const Self& self, In in, Out out, Op op, Options options) {
    return self->reduce_scatter(in.items(), out.items(), op, options_for(options, in, out));
  });
  def_reduction<Counts>(
      type, "reduce_scatterv",
      [](const Self& self, In in, Out out, Counts counts, Op op, Options options) {
        return self->reduce_scatterv(in.items(), counts, out.items(), op, options_for(options, in, out));
      },
      "input_counts"_a);
}

template <class Self>
void bind_rooted_moves(nb::class_<Self>& type) {
  def_with_options(
      type, "broadcast",
      [](const Self& self, nb::handle object, int root, Timeout timeout, std::string_view algorithm) {
        CallResources used{{object, root == self.rank() ? read : write, "buffer", PyBuffer::Layout::strided}};
        return make_call(keep_running, used, [&] {
          return self->broadcast(used.first.items(), root,
                                 {seconds(timeout), algorithm, used.first.type().name, used.first.stream()});
        });
      },
      "buffer"_a, "root"_a);
  def_collective<int>(
      type, "gather",
      [](const Self& self, In in, Out out, int root, Options options) {
        return self->gather(in.items(), out.items(), root,
                            options_for(options, in, root == self.rank() ? out : in));
      },
      "root"_a);
  def_collective<RootCounts, int>(
      type, "gatherv",
      [](const Self& self, In in, Out out, RootCounts counts, int root, Options options) {
        return self->gatherv(in.items(), out.items(), parts_of(counts), root,
                             options_for(options, in, root == self.rank() ? out : in));
      },
      "output_counts"_a.none(), "root"_a);
  def_collective<int>(
      type, "scatter",
      [](const Self& self, In in, Out out, int root, Options options) {
        return self->scatter(in.items(), out.items(), root,
                             options_for(options, root == self.rank() ? in : out, out));
      },
      "root"_a);
  def_collective<RootCounts, int>(
      type, "scatterv",
      [](const Self& self, In in, Out out, RootCounts counts, int root, Options options) {
        return self->scatterv(in.items(), parts_of(counts), out.items(), root,
                              options_for(options, root == self.rank() ? in : out, out));
      },
      "input_counts"_a.none(), "root"_a);
}

template <class Self>
void bind_exchanges(nb::class_<Self>& type) {
  def_with_options(type, "barrier", [](const Self& self, Timeout timeout, std::string_view algorithm) {
    CallResources none;
    return make_call(keep_running, none, [&] { return self->barrier({seconds(timeout), algorithm}); });
  });
  def_collective<>(type, "all_gather", [](const Self& self, In in, Out out, Options options) {
    return self->all_gather(in.items(), out.items(), options_for(options, in, out));
  });
  def_collective<Counts>(
      type, "all_gatherv",
      [](const Self& self, In in, Out out, Counts counts, Options options) {
        return self->all_gatherv(in.items(), out.items(), counts, options_for(options, in, out));
      },
      "output_counts"_a);
  def_collective<>(type, "all_to_all", [](const Self& self, In in, Out out, Options options) {
    return self->all_to_all(in.items(), out.items(), options_for(options, in, out));
  });
  def_collective<Counts, Counts>(
      type, "all_to_allv",
      [](const Self& self, In in, Out out, Counts sent, Counts received, Options options) {
        return self->all_to_allv(in.items(), sent, out.items(), received, options_for(options, in, out));
      },
      "input_counts"_a, "output_counts"_a);
}

}  // namespace

void bind_collectives(CommunicatorClass& communicator, PreparerClass& preparer) {
  const auto bind_all = [](auto& type) {
    bind_reductions(type);
    bind_rooted_moves(type);
    bind_exchanges(type);
  };
  bind_all(communicator);
  bind_all(preparer);
}

}  // namespace troupe::python
