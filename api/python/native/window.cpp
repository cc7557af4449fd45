// The Python bindings of windows, and of the one-sided channels that access them.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <array>
#include <troupe/error.hpp>
#include <variant>

#include "bindings.hpp"
#include "future.hpp"

namespace troupe::python {
namespace {

using enum PyBuffer::Use;
using enum PyFuture::CancelMode;

struct WindowItems {
  std::string format;
  Py_ssize_t count;
  Py_ssize_t item_bytes;
  PyItemType type;
};

/// The C++ object behind troupe.Window. It is allocated with its real element type and not as bytes, so that
/// ranks compare that type, and a C++ rank's window matches it.
template <class... Ts>
struct WindowOf {
  using Memory = std::variant<Window<Ts>...>;

  static std::unique_ptr<AnyFuture> allocate(const PyCommunicator& self, const WindowItems& items,
                                             const CallOptions& options) {
    std::unique_ptr<AnyFuture> call;
    const auto allocate_if_wanted = [&]<class T>(std::type_identity<T> /*type*/) {
      if (items.type.item.element != data_type_of<T>) return;
      call = erase_type(self->allocate<T>(items.count, options), [items](Window<T> window) {
        return WindowOf{share_handle(Memory(std::move(window))), items};
      });
    };
    (allocate_if_wanted(std::type_identity<Ts>()), ...);
    return call;
  }

  [[nodiscard]] View view() {
    return std::visit([](auto& window) { return View(window); }, *memory);
  }

  std::shared_ptr<Memory> memory;
  WindowItems items;
};

using PyWindow = WindowOf<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
                          std::int64_t, std::uint64_t, fp16, float, double>;

struct PyChannel {
  // Checks that `local` fits into the peer's window at item `offset`, and returns that place.
  [[nodiscard]] PeerView remote_at(const PyBuffer& local, Py_ssize_t offset) const {
    const auto count = static_cast<Py_ssize_t>(local.view().count());
    if (count > 0 && local.type() != items.type) {
      throw Error(ErrorCode::invalid_argument, "the buffer holds " + local.type().describe() +
                                                   ", but the window " + items.type.describe());
    }
    if (offset < 0 || offset > items.count - count) {
      throw Error(ErrorCode::invalid_argument, std::to_string(count) + " items from offset " +
                                                   std::to_string(offset) + " do not lie in a window of " +
                                                   std::to_string(items.count));
    }
    return channel->remote().at(offset);
  }

  std::shared_ptr<Channel> channel;
  WindowItems items;
};

PyFuture allocate(const PyCommunicator& self, std::size_t count, const std::string& format, Timeout timeout) {
  if (format.size() != 1 || format.find_first_of("bBhHiIlLqQefd") != 0) {
    throw Error(ErrorCode::invalid_argument,
                "allocate: format is \"" + format + "\", but must be one of the letters bBhHiIlLqQefd");
  }
  const auto item_bytes = nb::cast<Py_ssize_t>(nb::module_::import_("struct").attr("calcsize")(format));
  const WindowItems items{format, static_cast<Py_ssize_t>(std::min(count, View::most_elements)), item_bytes,
                          item_type(format, item_bytes)};
  return PyFuture(PyWindow::allocate(self, items, {seconds(timeout)}));
}

PyFuture open_channel(const PyCommunicator& self, const PyWindow& window, int peer, Timeout timeout) {
  const auto typed = [items = window.items](Channel channel) {
    return PyChannel{share_handle(std::move(channel)), items};
  };
  const auto open = [&](const auto& memory) { return self->channel(memory, peer, {seconds(timeout)}); };
  return PyFuture(erase_type(std::visit(open, *window.memory), typed));
}

int export_window(PyObject* self, Py_buffer* request, int flags) {
  PyWindow& window = *nb::inst_ptr<PyWindow>(self);
  const View memory = window.view();
  if (export_bytes(request, self, static_cast<std::byte*>(memory.data()), memory.bytes(), write, flags) != 0)
    return -1;
  request->itemsize = window.items.item_bytes;
  if (request->format != nullptr) request->format = window.items.format.data();
  if (request->shape != nullptr) request->shape = &window.items.count;
  return 0;
}

PyFuture put(PyChannel& self, nb::handle input, Py_ssize_t offset, std::optional<int> signal,
             Timeout timeout) {
  PyBuffer in(input, read, "input");
  const PeerView to = self.remote_at(in, offset);
  Future<void> future = without_gil_if_large(in.view().bytes(), [&] {
    return signal ? self.channel->put_and_signal(in.view(), to, *signal, {seconds(timeout)})
                  : self.channel->put(in.view(), to, {seconds(timeout)});
  });
  return PyFuture(erase_type(std::move(future)), keep_running, {std::move(in)});
}

PyFuture get(PyChannel& self, nb::handle output, Py_ssize_t offset, Timeout timeout) {
  PyBuffer out(output, write, "output");
  const PeerView from = self.remote_at(out, offset);
  Future<void> future = without_gil_if_large(
      out.view().bytes(), [&] { return self.channel->get(out.view(), from, {seconds(timeout)}); });
  return PyFuture(erase_type(std::move(future)), keep_running, {std::move(out)});
}

}  // namespace

void bind_windows(nb::module_& module, CommunicatorClass& communicator) {
  static const std::array slots{PyType_Slot{Py_bf_getbuffer, reinterpret_cast<void*>(export_window)},
                                PyType_Slot{}};
  nb::class_<PyWindow>(module, "Window", nb::type_slots(slots.data()))
      .def("__len__", [](const PyWindow& self) { return self.items.count; });

  const auto timeout_name = "timeout"_a = nb::none();
  nb::class_<PyChannel>(module, "Channel")
      .def_prop_ro("peer", [](const PyChannel& self) { return self.channel->peer(); })
      .def("put", put, "input"_a, "offset"_a = 0, nb::kw_only(), "signal"_a = nb::none(), timeout_name)
      .def("get", get, "output"_a, "offset"_a = 0, nb::kw_only(), timeout_name)
      .def(
          "signal",
          [](PyChannel& self, int number, Timeout timeout) {
            return PyFuture(erase_type(self.channel->signal(number, {seconds(timeout)})));
          },
          "number"_a = 0, nb::kw_only(), timeout_name)
      .def(
          "wait",
          [](PyChannel& self, int number, Timeout timeout) {
            return PyFuture(erase_type(self.channel->wait(number, {seconds(timeout)})), cancel_call);
          },
          "number"_a = 0, nb::kw_only(), timeout_name);

  communicator.def("allocate", allocate, "count"_a, "format"_a = "B", nb::kw_only(), timeout_name)
      .def("channel", open_channel, "window"_a, "peer"_a, nb::kw_only(), timeout_name);
}

}  // namespace troupe::python
