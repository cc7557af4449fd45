// The implementation of the Python class troupe.Future.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "any_future.hpp"
#include "buffer.hpp"

namespace troupe::python {

/// A timeout in seconds, or None, as Python passes it.
using Timeout = std::optional<double>;

inline std::optional<Seconds> seconds(Timeout timeout) { return std::optional<Seconds>(timeout); }

/// A call that is under way, with the Python buffers that it uses. Unlike a C++ future, it keeps its outcome,
/// so it can be read many times and by several threads. The GIL guards every member.
class PyFuture {
 public:
  /// What happens to the call if the future is dropped or cancelled.
  enum class OnDrop : std::uint8_t {
    keep_running,
    cancel_call,
    /// Like `cancel_call`, but works even on a finished call until `result` has been read. A consumer's
    /// receive then puts its message back.
    put_back,
  };

  /// `first` and `second` are the call's buffers, which are held until the call has finished.
  explicit PyFuture(std::unique_ptr<AnyFuture> call, OnDrop on_drop = OnDrop::keep_running, Buffer first = {},
                    Buffer second = {})
      : call_(std::move(call)), buffers_({std::move(first), std::move(second)}), on_drop_(on_drop) {}
  PyFuture(PyFuture&&) noexcept = default;
  /// Never waits for another rank. Otherwise Ctrl-C would hang while KeyboardInterrupt unwinds the stack.
  ~PyFuture();

  // These are the Python methods of the same names, which troupe/_native.pyi documents.
  bool wait(Timeout timeout);
  nb::object result();
  bool cancel();
  void add_done_callback(nb::callable callback);

 private:
  using Buffers = std::pair<Buffer, Buffer>;

  template <class Use>
  void use_without_gil(Use use);
  std::unique_ptr<AnyFuture> release_call();
  void store_outcome();
  void put_back();
  void run_callbacks(nb::handle self);

  /// Null once `value_` or `error_` has the outcome.
  std::unique_ptr<AnyFuture> call_;
  std::optional<Buffers> buffers_;
  nb::object value_;
  std::exception_ptr error_;
  std::vector<nb::callable> callbacks_;
  /// The number of threads that are using `call_` without the GIL. It may be consumed only when this is 0.
  int waiters_ = 0;
  /// True once the call is known to have finished, after which no more threads start to wait on `call_`.
  bool finished_ = false;
  bool cancelled_ = false;
  OnDrop on_drop_;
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
