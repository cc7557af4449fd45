// The Python bindings of a gateway's consumers, and of their messages.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <array>

#include "bindings.hpp"
#include "future.hpp"

namespace troupe::python {
namespace {

struct PyMessage {
  // Returns the message for `ack` or `reject`. Its memory may be unmapped afterwards, so no Python view of it
  // may remain.
  Message& require_no_views() {
    if (views == 0) return message;
    throw nb::buffer_error("a view of the message still exists: delete or release it first, or use a copy");
  }

  Message message;
  /// A copy, because the message's own is no longer valid after `ack` or `reject`.
  std::optional<DeadLetter> dead_letter;
  int views = 0;
};

PyMessage wrapped(Message message) {
  const DeadLetter* const letter = message.dead_letter();
  return {std::move(message), letter != nullptr ? std::optional(*letter) : std::nullopt};
}

int export_message(PyObject* self, Py_buffer* request, int flags) {
  PyMessage& held = *nb::inst_ptr<PyMessage>(self);
  const int status =
      export_bytes(request, self, held.message.data(), held.message.size(), PyBuffer::Use::read, flags);
  held.views += status == 0 ? 1 : 0;
  return status;
}

void release_message(PyObject* self, Py_buffer* /*request*/) { --nb::inst_ptr<PyMessage>(self)->views; }

void bind_dead_letter(nb::module_& module) {
  nb::class_<DeadLetter> type(module, "DeadLetter");
  bind_enum(type, "Reason", DeadLetter::Reason::consumer_lost);
  type.def_ro("queue", &DeadLetter::queue)
      .def_ro("reason", &DeadLetter::reason)
      .def_ro("attempts", &DeadLetter::attempts);
}

void bind_message(nb::module_& module) {
  using Self = const PyMessage&;
  static const std::array slots{PyType_Slot{Py_bf_getbuffer, reinterpret_cast<void*>(export_message)},
                                PyType_Slot{Py_bf_releasebuffer, reinterpret_cast<void*>(release_message)},
                                PyType_Slot{}};
  nb::class_<PyMessage>(module, "Message", nb::type_slots(slots.data()))
      .def("__len__", [](Self self) { return self.message.size(); })
      .def_prop_ro(
          "header",
          [](Self self) { return nb::bytes(self.message.header().data(), self.message.header().size()); })
      .def_prop_ro("transaction", [](Self self) { return self.message.transaction(); })
      .def_prop_ro("label", [](Self self) { return self.message.label(); })
      .def_prop_ro("deliveries", [](Self self) { return self.message.deliveries(); })
      .def_prop_ro("late", [](Self self) { return self.message.late(); })
      .def_prop_ro("end_of_stream", [](Self self) { return self.message.end_of_stream(); })
      .def_prop_ro("dead_letter", [](Self self) { return self.dead_letter; })
      .def(
          "extend", [](PyMessage& self, double time) { self.message.extend(Seconds(time)); }, "time"_a = 0.0)
      .def("ack", [](PyMessage& self) { self.require_no_views().ack(); })
      .def("reject", [](PyMessage& self) { self.require_no_views().reject(); });
}

PyFuture receive(Consumer& self, Timeout timeout) {
  return PyFuture(erase_type(self.receive({seconds(timeout)}), wrapped), PyFuture::CancelMode::put_back);
}

PyFuture receive_batch(Consumer& self, Timeout timeout) {
  const auto all_wrapped = [](std::vector<Message> messages) {
    nb::list batch;
    for (Message& message : messages) batch.append(wrapped(std::move(message)));
    return batch;
  };
  return PyFuture(erase_type(self.receive_batch({seconds(timeout)}), all_wrapped),
                  PyFuture::CancelMode::put_back);
}

// Closing blocks until the gateway has stored the acknowledgements.
void close_consumer(const Consumer& self) {
  interruptibly([consumer = self]() mutable { consumer.close(); });
}

}  // namespace

void bind_consumer(nb::module_& module, nb::class_<Gateway>& gateway) {
  bind_dead_letter(module);
  bind_message(module);
  nb::class_<Consumer>(module, "Consumer")
      .def("receive", receive, nb::kw_only(), "timeout"_a = nb::none())
      .def("receive_batch", receive_batch, nb::kw_only(), "timeout"_a = nb::none())
      .def("close", close_consumer)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](const Consumer& self, const nb::args& /*raised*/) { close_consumer(self); });

  gateway.def(
      "consumer",
      [](const Gateway& self, const std::string& queue, int prefetch, bool fail_if_producer_lost) {
        return interruptibly([=] { return self.consumer(queue, {prefetch, fail_if_producer_lost}); });
      },
      "queue"_a, nb::kw_only(), "prefetch"_a = ConsumerOptions().prefetch, "fail_if_producer_lost"_a = false);
}

}  // namespace troupe::python
