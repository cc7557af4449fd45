// The gateway's clients.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <troupe/error.hpp>
#include <troupe/gateway.hpp>

#include "bindings.hpp"
#include "future.hpp"

namespace troupe::python {
namespace {

using enum Buffer::Use;
using enum PyFuture::Unwanted;

struct PyProducer {
  std::shared_ptr<Producer> shared;
};

struct PyLoan {
  Loan loan;
  /// Keeps the pool mapped for views that outlast the send.
  PyProducer producer;
};

struct PyMessage {
  // The pool may be unmapped once its messages are answered, so a view would be left pointing at nothing.
  Message& unviewed() {
    if (views == 0) return message;
    throw nb::buffer_error("a view of the message still exists: delete or release it first, or use a copy");
  }

  Message message;
  int views = 0;
};

PyMessage wrapped(Message message) { return {std::move(message)}; }

PyFuture loan(const PyProducer& self, std::size_t size, const nb::bytes& header, Timeout timeout) {
  const auto with_header = [self, text = std::string(header.c_str(), header.size())](Loan room) {
    std::ranges::copy(std::as_bytes(std::span(text)), room.header().begin());
    return PyLoan{std::move(room), self};
  };
  return PyFuture(call_of(self.shared->loan(size, header.size(), {seconds(timeout)}), with_header),
                  withdrawn);
}

nb::object loan_with_copy(const PyProducer& self, nb::handle payload, const nb::bytes& header) {
  const Buffer in(payload, read, "payload");
  const std::size_t size = in.view().bytes();
  nb::object room = loan(self, size, header, std::nullopt).result();
  std::byte* const to = nb::cast<PyLoan&>(room).loan.data();
  started(size, [&] { std::copy_n(static_cast<const std::byte*>(in.view().data()), size, to); });
  return room;
}

PyFuture send(const PyProducer& self, nb::handle payload, const nb::bytes& header, std::uint64_t transaction,
              std::uint32_t label, bool end_of_stream) {
  const bool lent = nb::isinstance<PyLoan>(payload);
  if (lent && header.size() > 0)
    throw Error(ErrorCode::invalid_argument, "send: a loan has its header already; give it to `loan`");
  const nb::object room = lent ? nb::borrow(payload) : loan_with_copy(self, payload, header);
  return PyFuture(call_of(
      self.shared->send(std::move(nb::cast<PyLoan&>(room).loan), {transaction, label, end_of_stream})));
}

void close(const PyProducer& self, Timeout timeout) {
  interruptibly([=] { self.shared->close({seconds(timeout)}); });
}

int export_loan(PyObject* self, Py_buffer* request, int flags) {
  const Loan& loan = nb::inst_ptr<PyLoan>(self)->loan;
  return export_bytes(request, self, loan.data(), loan.size(), write, flags);
}

int export_message(PyObject* self, Py_buffer* request, int flags) {
  PyMessage& held = *nb::inst_ptr<PyMessage>(self);
  const int status = export_bytes(request, self, held.message.data(), held.message.size(), read, flags);
  held.views += status == 0 ? 1 : 0;
  return status;
}

void release_message(PyObject* self, Py_buffer* /*request*/) { --nb::inst_ptr<PyMessage>(self)->views; }

void bind_producer(nb::module_& module) {
  using Self = const PyProducer&;
  static const std::array slots{PyType_Slot{Py_bf_getbuffer, reinterpret_cast<void*>(export_loan)},
                                PyType_Slot{}};
  nb::class_<PyLoan>(module, "Loan", nb::type_slots(slots.data()))
      .def("__len__", [](const PyLoan& self) { return self.loan.size(); })
      .def("truncate", [](PyLoan& self, std::size_t size) { self.loan.truncate(size); }, "size"_a);

  nb::class_<Fates>(module, "Fates")
      .def_ro("acknowledged", &Fates::acknowledged)
      .def_ro("dead_lettered", &Fates::dead_lettered)
      .def_ro("dropped", &Fates::dropped);

  nb::class_<PyProducer>(module, "Producer")
      .def("loan", loan, "size"_a, nb::kw_only(), "header"_a = nb::bytes(""), "timeout"_a = nb::none())
      .def("send", send, "payload"_a, nb::kw_only(), "header"_a = nb::bytes(""), "transaction"_a = 0,
           "label"_a = 0, "end_of_stream"_a = false)
      .def("end", [](Self self) { return PyFuture(call_of(self.shared->end())); })
      .def(
          "flush",
          [](Self self, Timeout timeout) {
            return PyFuture(call_of(self.shared->flush({seconds(timeout)})), withdrawn);
          },
          nb::kw_only(), "timeout"_a = nb::none())
      .def("close", close, nb::kw_only(), "timeout"_a = nb::none())
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Self self, const nb::args& /*raised*/) { close(self, {}); });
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
      .def("ack", [](PyMessage& self) { self.unviewed().ack(); })
      .def("reject", [](PyMessage& self) { self.unviewed().reject(); });
}

PyFuture receive(Consumer& self, Timeout timeout) {
  return PyFuture(call_of(self.receive({seconds(timeout)}), wrapped), withdrawn);
}

PyFuture receive_batch(Consumer& self, Timeout timeout) {
  const auto all_wrapped = [](std::vector<Message> messages) {
    nb::list batch;
    for (Message& message : messages) batch.append(wrapped(std::move(message)));
    return batch;
  };
  return PyFuture(call_of(self.receive_batch({seconds(timeout)}), all_wrapped), withdrawn);
}

}  // namespace

void bind_gateway(nb::module_& module) {
  bind_producer(module);
  bind_message(module);
  nb::class_<Consumer>(module, "Consumer")
      .def("receive", receive, nb::kw_only(), "timeout"_a = nb::none())
      .def("receive_batch", receive_batch, nb::kw_only(), "timeout"_a = nb::none())
      .def("close", &Consumer::close)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Consumer& self, const nb::args& /*raised*/) { self.close(); });

  using Self = const Gateway&;
  nb::class_<Gateway>(module, "Gateway")
      .def_static(
          "connect",
          [](const std::filesystem::path& name, Timeout timeout) {
            return interruptibly([=] { return Gateway::connect(name, {seconds(timeout)}); });
          },
          "name"_a, nb::kw_only(), "timeout"_a = nb::none())
      .def(
          "producer",
          [](Self self, const std::string& queue, std::size_t pool_bytes) {
            return PyProducer{std::make_shared<Producer>(
                interruptibly([=] { return self.producer(queue, {pool_bytes}); }))};
          },
          "queue"_a, nb::kw_only(), "pool_bytes"_a = ProducerOptions().pool_bytes)
      .def(
          "consumer",
          [](Self self, const std::string& queue, int prefetch) {
            return interruptibly([=] { return self.consumer(queue, {prefetch}); });
          },
          "queue"_a, nb::kw_only(), "prefetch"_a = ConsumerOptions().prefetch)
      .def(
          "change", [](Self self, const std::string& edits) { interruptibly([=] { self.change(edits); }); },
          "edits"_a)
      .def("configuration", [](Self self) { return interruptibly([=] { return self.configuration(); }); })
      .def("status", [](Self self) { return interruptibly([=] { return self.status(); }); });
}

}  // namespace troupe::python
