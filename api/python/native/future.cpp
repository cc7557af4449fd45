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
    const bool is_finished = call_->wait_for(Seconds::zero());
    if (is_inside_operator() || (!is_finished && cancel_mode_ == CancelMode::keep_running)) {
      leave_in_background();
    } else if (is_finished) {
      without_gil_if_operator_in_use([this] { call_.reset(); });
    } else {
      const WithoutGil released;
      call_.reset();
    }
  } catch (const Error&) {
    // This is a forked child, and the call belongs to its parent.
    call_.reset();
  }
}

void PyFuture::leave_in_background() {
  struct Abandoned {
    // Members are destroyed last to first, so the call ends before its resources go.
    std::shared_ptr<void> resources;
    std::unique_ptr<AnyFuture> call;
  };
  using Resources = std::optional<CallResources>;
  const auto release = [](const Resources* resources) { with_gil([=] { delete resources; }); };
  std::shared_ptr<void> resources(new Resources(std::move(resources_)), release);
  if (!completion_ && !is_inside_operator())
    return without_gil_if_operator_in_use([&] { call_->detach(std::move(resources)); });
  // Another thread destroys the call later, so withdraw it now, before the program makes its next call.
  if (cancel_mode_ != CancelMode::keep_running) call_->cancel();
  const std::shared_ptr<Completion> finished = completion();
  finished->listen([abandoned = share_handle(Abandoned{std::move(resources), std::move(call_)})] {});
}

template <class Use>
auto PyFuture::use_call(Use use) {
  ++waiters_;
  const std::unique_ptr<int, void (*)(int*)> counted(&waiters_, [](int* waiters) { --*waiters; });
  return use(*call_);
}

template <class Use>
void PyFuture::use_without_gil(Use use) {
  use_call([&](AnyFuture& call) {
    const WithoutGil released;
    use(call);
  });
}

bool PyFuture::wait(Timeout timeout) {
  using Clock = std::chrono::steady_clock;
  throw_if_inside_operator();
  if (call_ && !finished_ && use_call([](const AnyFuture& call) { return call.wait_for(Seconds::zero()); }))
    finished_ = true;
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
  // Reading may release the GIL, and other threads must not look for the outcome until it is stored.
  ++waiters_;
  try {
    value_ = call->get();
  } catch (const Error& error) {
    cancelled_ = error.code() == ErrorCode::cancelled;
    error_ = std::current_exception();
  } catch (const std::exception&) {
    error_ = std::current_exception();
  }
  --waiters_;
  resources_.reset();
}

void PyFuture::put_back() {
  // Dropping the call unread is what gives its message to the next receive.
  std::unique_ptr<AnyFuture> call = release_call();
  if (!call) return;
  cancelled_ = true;
  error_ = std::make_exception_ptr(Error(ErrorCode::cancelled, "the call was cancelled"));
  without_gil_if_operator_in_use([&] { call.reset(); });
}

nb::object PyFuture::result() {
  wait(std::nullopt);
  store_outcome();
  if (error_) std::rethrow_exception(error_);
  return value_;
}

bool PyFuture::cancel() {
  if (cancel_mode_ != CancelMode::keep_running && !wait(0)) {
    if (call_) use_without_gil([](AnyFuture& call) { call.cancel(); });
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
  completion()->listen([this, kept = self.inc_ref()] { with_gil([&] { run_callbacks(nb::steal(kept)); }); });
}

std::shared_ptr<Completion> PyFuture::completion() {
  if (completion_) return completion_;
  // The second arrival keeps listeners from running within `use_call`, where they could not read the result.
  const auto created = std::make_shared<Completion>(call_ ? 2 : 1);
  completion_ = created;
  if (call_) use_call([&](AnyFuture& call) { call.notify([created] { created->arrive(); }); });
  created->arrive();
  return created;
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
