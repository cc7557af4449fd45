// troupe.Future: unlike a C++ future, it can be read again, and by several threads.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "buffer.hpp"
#include "call.hpp"

namespace troupe::python {

using Timeout = std::optional<double>;

inline std::optional<Seconds> seconds(Timeout timeout) { return std::optional<Seconds>(timeout); }

/// The GIL guards every member.
class PyFuture {
 public:
  /// What becomes of the call if nobody wants its result.
  enum class Unwanted : std::uint8_t {
    goes_on,
    withdrawn,
    /// It is withdrawn even if it has finished, until `result` is called: a receive puts its message back.
    put_back,
  };

  explicit PyFuture(std::unique_ptr<Call> call, Unwanted unwanted = Unwanted::goes_on, Buffer first = {},
                    Buffer second = {})
      : call_(std::move(call)), buffers_({std::move(first), std::move(second)}), unwanted_(unwanted) {}
  PyFuture(PyFuture&&) noexcept = default;
  /// Never waits for another rank, or Ctrl-C would hang while its exception frees the frames.
  ~PyFuture();

  bool wait(Timeout timeout);
  nb::object result();
  bool cancel();
  void add_done_callback(nb::callable callback);

 private:
  using Buffers = std::pair<Buffer, Buffer>;

  template <class Use>
  void use_without_gil(Use use);
  std::unique_ptr<Call> release_call();
  void conclude();
  void put_back();
  void run_callbacks(nb::handle self);

  /// Null once `value_` or `error_` has the outcome.
  std::unique_ptr<Call> call_;
  std::optional<Buffers> buffers_;
  nb::object value_;
  std::exception_ptr error_;
  std::vector<nb::callable> callbacks_;
  /// Threads that are in `call_` without the GIL. It is used up only when they have left.
  int waiters_ = 0;
  /// The call has finished, so no further thread enters `call_`.
  bool ending_ = false;
  bool cancelled_ = false;
  Unwanted unwanted_;
};

/// A call may do much of its work before it returns, so a large one lets other threads run meanwhile.
template <class Start>
auto started(std::size_t bytes, Start start) {
  constexpr std::size_t large = std::size_t{256} << 10;
  std::optional<WithoutGil> released;
  if (bytes >= large) released.emplace();
  return start();
}

}  // namespace troupe::python
