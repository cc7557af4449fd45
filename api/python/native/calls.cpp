// The Python bindings of the collectives, `send` and `recv`.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <troupe/error.hpp>

#include "bindings.hpp"
#include "future.hpp"

namespace troupe::python {
namespace {

using Comm = const PyCommunicator&;
using In = const Buffer&;
using Out = const Buffer&;
using Counts = const std::vector<std::size_t>&;
using Options = const CallOptions&;
using enum Buffer::Use;
using enum PyFuture::CancelMode;

// Converts counts of items into counts of elements.
Partition parts(Counts counts, const Buffer& whole) {
  Partition elements(counts);
  for (std::size_t& count : elements.counts) {
    if (__builtin_mul_overflow(count, whole.width(), &count)) count = View::most_elements;
  }
  return elements;
}

// Troupe reduces a complex number as two real numbers, which is correct only for `sum` and `avg`.
ReduceOp checked_op(ReduceOp op, In in) {
  if (in.width() == 1 || in.view().type() == DataType::byte || op == ReduceOp::sum || op == ReduceOp::avg)
    return op;
  throw Error(ErrorCode::invalid_argument,
              "op is " + std::string(name_of(op)) + ", which does not apply to complex numbers");
}

// Adds the name of the buffers' type to the options. As in the C++ library, an empty buffer may be of any
// type.
CallOptions with_type_name(CallOptions options, In in, Out out) {
  const bool has_input = in.view().count() > 0;
  const bool has_output = out.view().count() > 0;
  if (has_input && has_output && in.type().name != out.type().name) {
    throw Error(ErrorCode::invalid_argument,
                "output holds " + out.type().describe() + ", but input holds " + in.type().describe());
  }
  const bool input_decides = has_input || (!has_output && in.type() != ItemType());
  options.type_name = (input_decides ? in : out).type().name;
  return options;
}

void def_with_options(CommunicatorClass& type, const char* name, auto method, const auto&... names) {
  type.def(name, method, names..., nb::kw_only(), "timeout"_a = nb::none(), "algorithm"_a = "");
}

// Defines a collective that takes an input, an output, `Ts` and the options.
template <class... Ts>
void def_collective(CommunicatorClass& type, const char* name, auto start, const auto&... names) {
  const auto method = [start](Comm self, nb::handle input, nb::handle output, Ts... values, Timeout timeout,
                              std::string_view algorithm) {
    Buffer in(input, read, "input");
    Buffer out(output, write, "output");
    Future<void> future = without_gil_if_large(std::max(in.view().bytes(), out.view().bytes()), [&] {
      return start(self, in, out, values..., CallOptions{seconds(timeout), algorithm});
    });
    return PyFuture(erase_type(std::move(future)), keep_running, std::move(in), std::move(out));
  };
  def_with_options(type, name, method, "input"_a.none(), "output"_a.none(), names...);
}

void bind_reductions(CommunicatorClass& type) {
  const auto op_name = "op"_a = ReduceOp::sum;
  def_collective<ReduceOp>(
      type, "all_reduce",
      [](Comm self, In in, Out out, ReduceOp op, Options options) {
        return self->all_reduce(in.view(), out.view(), checked_op(op, in), with_type_name(options, in, out));
      },
      op_name);
  def_collective<int, ReduceOp>(
      type, "reduce",
      [](Comm self, In in, Out out, int root, ReduceOp op, Options options) {
        return self->reduce(in.view(), out.view(), checked_op(op, in), root,
                            with_type_name(options, in, root == self->rank() ? out : in));
      },
      "root"_a, op_name);
  def_collective<ReduceOp>(
      type, "reduce_scatter",
      [](Comm self, In in, Out out, ReduceOp op, Options options) {
        return self->reduce_scatter(in.view(), out.view(), checked_op(op, in),
                                    with_type_name(options, in, out));
      },
      op_name);
  def_collective<Counts, ReduceOp>(
      type, "reduce_scatterv",
      [](Comm self, In in, Out out, Counts counts, ReduceOp op, Options options) {
        return self->reduce_scatterv(in.view(), parts(counts, in), out.view(), checked_op(op, in),
                                     with_type_name(options, in, out));
      },
      "input_counts"_a, op_name);
}

void bind_data_movement(CommunicatorClass& type) {
  def_with_options(
      type, "broadcast",
      [](Comm self, nb::handle object, int root, Timeout timeout, std::string_view algorithm) {
        Buffer buffer(object, root == self->rank() ? read : write, "buffer");
        Future<void> future = without_gil_if_large(buffer.view().bytes(), [&] {
          return self->broadcast(buffer.view(), root, {seconds(timeout), algorithm, buffer.type().name});
        });
        return PyFuture(erase_type(std::move(future)), keep_running, std::move(buffer));
      },
      "buffer"_a, "root"_a);
  def_collective<>(type, "all_gather", [](Comm self, In in, Out out, Options options) {
    return self->all_gather(in.view(), out.view(), with_type_name(options, in, out));
  });
  def_collective<Counts>(
      type, "all_gatherv",
      [](Comm self, In in, Out out, Counts counts, Options options) {
        return self->all_gatherv(in.view(), out.view(), parts(counts, out), with_type_name(options, in, out));
      },
      "output_counts"_a);
  def_collective<int>(
      type, "gather",
      [](Comm self, In in, Out out, int root, Options options) {
        return self->gather(in.view(), out.view(), root,
                            with_type_name(options, in, root == self->rank() ? out : in));
      },
      "root"_a);
  def_collective<int>(
      type, "scatter",
      [](Comm self, In in, Out out, int root, Options options) {
        return self->scatter(in.view(), out.view(), root,
                             with_type_name(options, root == self->rank() ? in : out, out));
      },
      "root"_a);
  def_collective<>(type, "all_to_all", [](Comm self, In in, Out out, Options options) {
    return self->all_to_all(in.view(), out.view(), with_type_name(options, in, out));
  });
  def_collective<Counts, Counts>(
      type, "all_to_allv",
      [](Comm self, In in, Out out, Counts sent, Counts received, Options options) {
        return self->all_to_allv(in.view(), parts(sent, in), out.view(), parts(received, out),
                                 with_type_name(options, in, out));
      },
      "input_counts"_a, "output_counts"_a);
}

PyFuture send(Comm self, nb::handle input, int peer, int tag, Timeout timeout) {
  Buffer in(input, read, "input");
  Future<void> future = without_gil_if_large(in.view().bytes(), [&] {
    return self->send(in.view(), peer, tag, {.timeout = seconds(timeout), .type_name = in.type().name});
  });
  return PyFuture(erase_type(std::move(future)), keep_running, std::move(in));
}

PyFuture recv(Comm self, nb::handle output, std::optional<int> source, int tag, Timeout timeout) {
  Buffer out(output, write, "output");
  Future<Received> future = without_gil_if_large(out.view().bytes(), [&] {
    return self->recv(out.view(), source.value_or(any_source), tag,
                      {.timeout = seconds(timeout), .type_name = out.type().name});
  });
  auto call = erase_type(std::move(future), [width = out.width()](Received got) {
    return Received{got.source, got.count / width};
  });
  return PyFuture(std::move(call), cancel_call, std::move(out));
}

}  // namespace

void bind_collectives_and_messages(nb::module_& module, CommunicatorClass& communicator) {
  def_with_options(communicator, "barrier", [](Comm self, Timeout timeout, std::string_view algorithm) {
    return PyFuture(erase_type(self->barrier({seconds(timeout), algorithm})));
  });
  bind_reductions(communicator);
  bind_data_movement(communicator);

  nb::class_<Received>(module, "Received")
      .def_ro("source", &Received::source)
      .def_ro("count", &Received::count);
  communicator.def("send", send, "input"_a, "peer"_a, "tag"_a = 0, nb::kw_only(), "timeout"_a = nb::none())
      .def("recv", recv, "output"_a, "source"_a = nb::none(), "tag"_a = 0, nb::kw_only(),
           "timeout"_a = nb::none());
}

}  // namespace troupe::python
