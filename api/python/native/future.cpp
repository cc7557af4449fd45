#include "future.hpp"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <chrono>
#include <troupe/error.hpp>

#include "bindings.hpp"

namespace troupe::python {

PyFuture::~PyFuture() {
  if (!call_) return;
  try {
    if (call_->wait_for(Seconds::zero())) {
      call_.reset();
    } else if (cancel_mode_ != CancelMode::keep_running) {
      const WithoutGil released;
      call_.reset();
    } else {
      const auto release = [](const Buffers* buffers) { with_gil([=] { delete buffers; }); };
      auto kept = std::make_unique<Buffers>(std::move(*buffers_));
      call_->detach(std::shared_ptr<Buffers>(kept.release(), release));
    }
  } catch (const Error&) {
    // This is a forked child, and the call belongs to its parent.
    call_.reset();
  }
}

template <class Use>
void PyFuture::use_without_gil(Use use) {
  AnyFuture& call = *call_;
  ++waiters_;
  const std::unique_ptr<int, void (*)(int*)> counted(&waiters_, [](int* waiters) { --*waiters; });
  const WithoutGil released;
  use(call);
}

bool PyFuture::wait(Timeout timeout) {
  using Clock = std::chrono::steady_clock;
  if (call_ && !finished_) finished_ = call_->wait_for(Seconds::zero());
  if (call_ && !finished_) {
    const auto deadline = Clock::now() + seconds(timeout).value_or(never);
    for (; !finished_; check_signals()) {
      const Seconds left = deadline - Clock::now();
      if (!(left > Seconds::zero())) return false;
      bool finished = false;
      use_without_gil(
          [&](const AnyFuture& call) { finished = call.wait_for(std::min(left, signal_interval)); });
      finished_ = finished_ || finished;
    }
  }
  if (cancel_mode_ != CancelMode::put_back) store_outcome();
  return true;
}

// Takes `call_`, which must have finished. Returns null if another thread has taken it meanwhile.
std::unique_ptr<AnyFuture> PyFuture::release_call() {
  while (waiters_ > 0) {
    const WithoutGil released;
    std::this_thread::yield();
  }
  return std::move(call_);
}

void PyFuture::store_outcome() {
  const std::unique_ptr<AnyFuture> call = release_call();
  if (!call) return;
  try {
    value_ = call->get();
  } catch (const Error& error) {
    cancelled_ = error.code() == ErrorCode::cancelled;
    error_ = std::current_exception();
  } catch (const std::exception&) {
    error_ = std::current_exception();
  }
  buffers_.reset();
}

void PyFuture::put_back() {
  // Dropping the call unread is what gives its message to the next receive.
  if (!release_call()) return;
  cancelled_ = true;
  error_ = std::make_exception_ptr(Error(ErrorCode::cancelled, "the call was cancelled"));
}

nb::object PyFuture::result() {
  wait(std::nullopt);
  store_outcome();
  if (error_) std::rethrow_exception(error_);
  return value_;
}

bool PyFuture::cancel() {
  if (cancel_mode_ != CancelMode::keep_running && !wait(0)) {
    use_without_gil([](AnyFuture& call) { call.cancel(); });
    // A receive that has matched cannot be cancelled, and only its outcome shows whether it had.
    wait(std::nullopt);
  }
  if (cancel_mode_ == CancelMode::put_back) put_back();
  return cancelled_;
}

void PyFuture::add_done_callback(nb::callable callback) {
  const nb::object self = nb::find(*this);
  if (callbacks_.empty() && wait(0)) {
    callback(self);
    return;
  }
  callbacks_.push_back(std::move(callback));
  if (callbacks_.size() > 1) return;
  call_->notify([this, kept = self.inc_ref()] { with_gil([&] { run_callbacks(nb::steal(kept)); }); });
}

void PyFuture::run_callbacks(nb::handle self) {
  for (const nb::callable& callback : std::exchange(callbacks_, {})) {
    try {
      callback(self);
    } catch (nb::python_error& error) {
      error.discard_as_unraisable(callback);
    }
  }
}

void bind_future(nb::module_& module) {
  nb::class_<PyFuture>(module, "Future", nb::is_generic())
      .def("result", &PyFuture::result)
      .def("wait", &PyFuture::wait, "timeout"_a = nb::none())
      .def("done", [](PyFuture& future) { return future.wait(0); })
      .def("cancel", &PyFuture::cancel)
      .def("add_done_callback", &PyFuture::add_done_callback, "callback"_a)
      .def("__await__", [](nb::handle future) {
        return nb::module_::import_("troupe._awaiting").attr("outcome")(future).attr("__await__")();
      });
}

}  // namespace troupe::python
