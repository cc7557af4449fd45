// Windows and their channels. A window is allocated as bytes, and only this file knows its items.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <array>
#include <troupe/error.hpp>

#include "bindings.hpp"
#include "future.hpp"

namespace troupe::python {
namespace {

using enum Buffer::Use;
using enum PyFuture::Unwanted;

struct Items {
  std::string format;
  Py_ssize_t count;
  Py_ssize_t item_bytes;

  [[nodiscard]] DataType type() const { return type_of(format, item_bytes); }
};

struct PyWindow {
  Window<std::byte> memory;
  Items items;
};

struct PyChannel {
  // The peer's window from item `offset`, once `local` is known to fit there.
  [[nodiscard]] PeerView place(const Buffer& local, Py_ssize_t offset) const {
    const auto count = static_cast<Py_ssize_t>(local.view().count());
    if (count > 0 && local.view().type() != items.type()) {
      throw Error(ErrorCode::invalid_argument, "the buffer holds " +
                                                   std::string(name_of(local.view().type())) +
                                                   ", but the window " + std::string(name_of(items.type())));
    }
    if (offset < 0 || offset > items.count - count) {
      throw Error(ErrorCode::invalid_argument, std::to_string(count) + " items from offset " +
                                                   std::to_string(offset) + " do not lie in a window of " +
                                                   std::to_string(items.count));
    }
    return channel.remote().at(offset * items.item_bytes);
  }

  Channel channel;
  Items items;
};

PyFuture allocate(const PyCommunicator& self, std::size_t count, const std::string& format, Timeout timeout) {
  if (format.size() != 1 || format.find_first_of("bBhHiIlLqQefd") != 0) {
    throw Error(ErrorCode::invalid_argument,
                "allocate: format is \"" + format + "\", but must be one of the letters bBhHiIlLqQefd");
  }
  const auto item_bytes = nb::cast<Py_ssize_t>(nb::module_::import_("struct").attr("calcsize")(format));
  const Items items{format, static_cast<Py_ssize_t>(std::min(count, View::most_elements)), item_bytes};
  Future<Window<std::byte>> future = self->allocate<std::byte>(items.count * item_bytes, {seconds(timeout)});
  return PyFuture(call_of(std::move(future),
                          [items](Window<std::byte> memory) { return PyWindow{std::move(memory), items}; }));
}

PyFuture open_channel(const PyCommunicator& self, const PyWindow& window, int peer, Timeout timeout) {
  const auto typed = [items = window.items](Channel channel) { return PyChannel{std::move(channel), items}; };
  return PyFuture(call_of(self->channel(window.memory, peer, {seconds(timeout)}), typed));
}

int export_window(PyObject* self, Py_buffer* request, int flags) {
  PyWindow& window = *nb::inst_ptr<PyWindow>(self);
  if (export_bytes(request, self, window.memory.data(), window.memory.size(), write, flags) != 0) return -1;
  request->itemsize = window.items.item_bytes;
  if (request->format != nullptr) request->format = window.items.format.data();
  if (request->shape != nullptr) request->shape = &window.items.count;
  return 0;
}

PyFuture put(PyChannel& self, nb::handle input, Py_ssize_t offset, std::optional<int> signal,
             Timeout timeout) {
  Buffer in(input, read, "input");
  const PeerView to = self.place(in, offset);
  Future<void> future = started(in.view().bytes(), [&] {
    return signal ? self.channel.put_and_signal(in.bytes(), to, *signal, {seconds(timeout)})
                  : self.channel.put(in.bytes(), to, {seconds(timeout)});
  });
  return PyFuture(call_of(std::move(future)), goes_on, std::move(in));
}

PyFuture get(PyChannel& self, nb::handle output, Py_ssize_t offset, Timeout timeout) {
  Buffer out(output, write, "output");
  const PeerView from = self.place(out, offset);
  Future<void> future =
      started(out.view().bytes(), [&] { return self.channel.get(out.bytes(), from, {seconds(timeout)}); });
  return PyFuture(call_of(std::move(future)), goes_on, std::move(out));
}

}  // namespace

void bind_windows(nb::module_& module, CommunicatorClass& communicator) {
  static const std::array slots{PyType_Slot{Py_bf_getbuffer, reinterpret_cast<void*>(export_window)},
                                PyType_Slot{}};
  nb::class_<PyWindow>(module, "Window", nb::type_slots(slots.data()))
      .def("__len__", [](const PyWindow& self) { return self.items.count; });

  const auto timeout_name = "timeout"_a = nb::none();
  nb::class_<PyChannel>(module, "Channel")
      .def_prop_ro("peer", [](const PyChannel& self) { return self.channel.peer(); })
      .def("put", put, "input"_a, "offset"_a = 0, nb::kw_only(), "signal"_a = nb::none(), timeout_name)
      .def("get", get, "output"_a, "offset"_a = 0, nb::kw_only(), timeout_name)
      .def(
          "signal",
          [](PyChannel& self, int number, Timeout timeout) {
            return PyFuture(call_of(self.channel.signal(number, {seconds(timeout)})));
          },
          "number"_a = 0, nb::kw_only(), timeout_name)
      .def(
          "wait",
          [](PyChannel& self, int number, Timeout timeout) {
            return PyFuture(call_of(self.channel.wait(number, {seconds(timeout)})), withdrawn);
          },
          "number"_a = 0, nb::kw_only(), timeout_name);

  communicator.def("allocate", allocate, "count"_a, "format"_a = "B", nb::kw_only(), timeout_name)
      .def("channel", open_channel, "window"_a, "peer"_a, nb::kw_only(), timeout_name);
}

}  // namespace troupe::python
