// The implementation of the Python class troupe.Future, which every asynchronous call of the Python package
// returns. `nb` is nanobind, the binding library.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "any_future.hpp"
#include "buffer.hpp"
#include "completion.hpp"

namespace troupe::python {

/// A timeout in seconds, as Python passes it. None means no limit for `wait`, and the default for other
/// calls.
using Timeout = std::optional<double>;

inline std::optional<Seconds> seconds(Timeout timeout) { return std::optional<Seconds>(timeout); }

/// The Python objects that a call uses, which must stay alive until it has finished. The GIL must be held to
/// destroy them.
struct CallResources {
  /// Usually the input and the output.
  PyBuffer first{};
  PyBuffer second{};
  /// Anything else, such as an operator's function, or the buffers of a batch.
  std::shared_ptr<const void> others{};
};

/// A call that is under way, with the Python buffers that it uses. A C++ `troupe::Future` can be read only
/// once. This class reads it when it has finished, and keeps the value or the error, so that Python can ask
/// many times and from several threads. The GIL guards every member.
class PyFuture {
 public:
  /// What `cancel` does to the call, and what destroying an unfinished future does.
  enum class CancelMode : std::uint8_t {
    /// Nothing: the call cannot be stopped, and `cancel` returns false. For collectives, sends, batches, puts
    /// and gets.
    keep_running,
    /// The call is cancelled if it is still only waiting, as a `recv` is until its message comes.
    cancel_call,
    /// For a matched probe, and `receive` on a consumer of the message broker. Like `cancel_call`, but the
    /// call can be cancelled
    /// even after it has finished, until `result` is called. Its message then goes to the next receive, so
    /// that a cancelled asyncio task loses no message.
    put_back,
  };

  explicit PyFuture(std::unique_ptr<AnyFuture> call, CancelMode cancel_mode = CancelMode::keep_running)
      : call_(std::move(call)), cancel_mode_(cancel_mode) {}
  PyFuture(std::unique_ptr<AnyFuture> call, CancelMode cancel_mode, CallResources&& resources)
      : call_(std::move(call)), resources_(std::move(resources)), cancel_mode_(cancel_mode) {}
  PyFuture(PyFuture&&) noexcept = default;
  /// Unlike a C++ future's destructor, does not wait for another process to make its matching call. If it
  /// did, Ctrl-C would hang, because KeyboardInterrupt destroys futures as it unwinds the stack. An
  /// unfinished `keep_running` call continues in the background, and takes over the buffers until it ends.
  ~PyFuture();

  // These are the Python methods of the same names, which troupe/_native.pyi documents. `wait` returns
  // whether the call has finished, and `cancel` whether it was cancelled. A callback runs at once if the call
  // has already finished, and otherwise later on one of Troupe's threads, with the GIL held.
  bool wait(Timeout timeout);
  nb::object result();
  bool cancel();
  void add_done_callback(nb::callable callback);

  /// Tells when the call finishes. Unlike a callback, a listener does not keep this future alive.
  std::shared_ptr<Completion> completion();

 private:
  /// Runs `use(*call_)`, and counts this thread in `waiters_` meanwhile. Even a call that does not block can
  /// lose the GIL, by running a user-defined operator.
  template <class Use>
  auto use_call(Use use);
  /// The same with the GIL released.
  template <class Use>
  void use_without_gil(Use use);
  /// Waits until `waiters_` is 0, and then takes the finished `call_`. Null if another thread took it first.
  std::unique_ptr<AnyFuture> release_call();
  /// Reads the finished call into `value_` or `error_`, and releases the buffers.
  void store_outcome();
  /// Destroys the finished call unread, which gives its message back, and stores a `cancelled` error.
  void put_back();
  /// Gives up the call and its resources, which then live until the call has finished.
  void leave_in_background();
  void run_callbacks(nb::handle self);

  /// Null once `value_` or `error_` has the outcome.
  std::unique_ptr<AnyFuture> call_;
  std::optional<CallResources> resources_;
  /// Null until something asks for it.
  std::shared_ptr<Completion> completion_;
  nb::object value_;
  std::exception_ptr error_;
  std::vector<nb::callable> callbacks_;
  /// The number of threads that are using `call_`, and may not hold the GIL. `call_` must not be read or
  /// destroyed until they have all left it.
  int waiters_ = 0;
  /// True once the call is known to have finished, after which no more threads start to wait on `call_`.
  bool finished_ = false;
  /// True if `error_` is a cancellation.
  bool cancelled_ = false;
  CancelMode cancel_mode_;
};

/// Runs `start`, and releases the GIL meanwhile if `bytes` is large. A call may do much of its work before it
/// returns its future, and other Python threads should run during that.
template <class Start>
auto without_gil_if_large(std::size_t bytes, Start start) {
  constexpr std::size_t large = std::size_t{256} << 10;
  std::optional<WithoutGil> released;
  if (bytes >= large) released.emplace();
  return start();
}

}  // namespace troupe::python
