// The Python bindings of sends, receives, probes and batches. In the templates, `Self` is PyCommunicator or
// PyPreparer. None as a source or a tag matches any.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <troupe/error.hpp>

#include "bindings.hpp"
#include "prepared.hpp"

namespace troupe::python {
namespace {

using Filter = std::optional<int>;
using enum PyBuffer::Use;
using enum PyFuture::CancelMode;

/// The C++ object behind troupe.Send.
struct PySend {
  nb::object input;
  int peer = 0;
  int tag = 0;
};

/// The C++ object behind troupe.Recv.
struct PyRecv {
  nb::object output;
  Filter source;
  Filter tag;
};

/// The C++ object behind troupe.MatchedMessage.
struct PyMatchedMessage : Probed {
  /// Null once the message has been received or released.
  std::shared_ptr<MatchedMessage> claim;
  /// The library checks this too, but only after it has taken the claim.
  std::weak_ptr<Communicator> communicator;
};

PyBuffer message_input(nb::handle input) { return {input, read, "input", PyBuffer::Layout::strided}; }
PyBuffer message_output(nb::handle output) { return {output, write, "output", PyBuffer::Layout::strided}; }

CallOptions message_options(Timeout timeout, const PyBuffer& buffer) {
  return {.timeout = seconds(timeout), .type_name = buffer.type().name};
}

template <class Self>
auto send_message(const Self& self, nb::handle input, int peer, int tag, Timeout timeout) {
  CallResources used{message_input(input)};
  return make_call(keep_running, used, [&] {
    return self->send(used.first.items(), peer, tag, message_options(timeout, used.first));
  });
}

template <class Self>
auto recv_message(const Self& self, nb::handle output, Filter source, Filter tag, Timeout timeout) {
  CallResources used{message_output(output)};
  return make_call(cancel_call, used, [&] {
    return self->recv(used.first.items(), source.value_or(any_source), tag.value_or(any_tag),
                      message_options(timeout, used.first));
  });
}

PyFuture recv_matched(const PyCommunicator& self, nb::handle output, PyMatchedMessage& message,
                      Timeout timeout) {
  CallResources used{message_output(output)};
  if (message.claim && message.communicator.lock() != self.shared_communicator)
    throw Error(ErrorCode::invalid_argument, "recv: the message is from another communicator");
  // Take the claim while the GIL is held, so that only one thread can receive the message.
  const std::shared_ptr<MatchedMessage> claim = std::move(message.claim);
  if (!claim) throw Error(ErrorCode::invalid_argument, "recv: the message was already received or released");
  return make_call(cancel_call, used, [&] {
    return self->recv(used.first.items(), std::move(*claim), message_options(timeout, used.first));
  });
}

// Cancelling some of a batch's receives would lose the messages of the others, so a batch keeps running.
template <class Self>
auto batch_messages(const Self& self, const nb::iterable& objects, Timeout timeout) {
  // A deque does not move its entries, whose names the transfers point to.
  auto buffers = std::make_shared<std::deque<PyBuffer>>();
  std::vector<Transfer> transfers;
  std::size_t bytes = 0;
  for (const nb::handle object : objects) {
    if (nb::isinstance<PySend>(object)) {
      const auto& send = nb::cast<const PySend&>(object);
      const PyBuffer& in = buffers->emplace_back(message_input(send.input));
      transfers.emplace_back(Send{in.items(), send.peer, send.tag, in.type().name});
    } else if (nb::isinstance<PyRecv>(object)) {
      const auto& recv = nb::cast<const PyRecv&>(object);
      const PyBuffer& out = buffers->emplace_back(message_output(recv.output));
      transfers.emplace_back(
          Recv{out.items(), recv.source.value_or(any_source), recv.tag.value_or(any_tag), out.type().name});
    } else {
      nb::raise_type_error("a batch takes troupe.Send and troupe.Recv objects, not %s",
                           nb::inst_name(object).c_str());
    }
    bytes += buffers->back().items().bytes();
  }
  auto call = without_gil_if_large(bytes, [&] { return self->batch(transfers, {seconds(timeout)}); });
  return to_python(std::move(call), keep_running, {.others = std::move(buffers)}, bytes);
}

PyFuture probe(const PyCommunicator& self, Filter source, Filter tag, Timeout timeout) {
  return PyFuture(
      erase_type(self->probe(source.value_or(any_source), tag.value_or(any_tag), {seconds(timeout)})),
      cancel_call);
}

PyFuture matched_probe(const PyCommunicator& self, Filter source, Filter tag, Timeout timeout) {
  const auto wrap = [communicator = std::weak_ptr(self.shared_communicator)](MatchedMessage message) {
    const Probed& description = message;
    return PyMatchedMessage{description, share_handle(std::move(message)), communicator};
  };
  return PyFuture(
      erase_type(self->matched_probe(source.value_or(any_source), tag.value_or(any_tag), {seconds(timeout)}),
                 wrap),
      put_back);
}

void bind_message_types(nb::module_& module) {
  nb::class_<Received>(module, "Received")
      .def_ro("source", &Received::source)
      .def_ro("count", &Received::count)
      .def_ro("tag", &Received::tag);
  nb::class_<Probed>(module, "Probed")
      .def_ro("source", &Probed::source)
      .def_ro("count", &Probed::count)
      .def_ro("tag", &Probed::tag)
      .def_ro("nbytes", &Probed::bytes);
  nb::class_<PyMatchedMessage, Probed>(module, "MatchedMessage").def("release", [](PyMatchedMessage& self) {
    self.claim = nullptr;
  });
  nb::class_<PySend>(module, "Send").def(nb::init<nb::object, int, int>(), "input"_a, "peer"_a, "tag"_a = 0);
  nb::class_<PyRecv>(module, "Recv")
      .def(nb::init<nb::object, Filter, Filter>(), "output"_a, "source"_a = nb::none(), "tag"_a.none() = 0);
}

template <class Self>
void bind_transfers(nb::class_<Self>& type) {
  const auto timeout_name = "timeout"_a = nb::none();
  type.def("send", send_message<Self>, "input"_a, "peer"_a, "tag"_a = 0, nb::kw_only(), timeout_name)
      .def("recv", recv_message<Self>, "output"_a, "source"_a = nb::none(), "tag"_a.none() = 0, nb::kw_only(),
           timeout_name)
      .def("batch", batch_messages<Self>, "transfers"_a, nb::kw_only(), timeout_name);
}

}  // namespace

void bind_messages(nb::module_& module, CommunicatorClass& communicator, PreparerClass& preparer) {
  bind_message_types(module);
  bind_transfers(communicator);
  bind_transfers(preparer);
  const auto source_name = "source"_a = nb::none();
  const auto tag_name = "tag"_a.none() = 0;
  const auto timeout_name = "timeout"_a = nb::none();
  communicator.def("recv", recv_matched, "output"_a, "message"_a, nb::kw_only(), timeout_name)
      .def("probe", probe, source_name, tag_name, nb::kw_only(), timeout_name)
      .def("matched_probe", matched_probe, source_name, tag_name, nb::kw_only(), timeout_name);
}

}  // namespace troupe::python
