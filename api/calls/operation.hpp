// The objects that represent a call on a communicator. The rank actor, which runs one rank's calls on an
// event loop, sees each as a `Call`, and finishes it. These classes add ways for the caller to wait for that.
#pragma once

#include <troupe/communicator.hpp>
#include <variant>

#include "actors/runtime/driver.hpp"
#include "api/futures/task.hpp"
#include "messages/call.hpp"

namespace troupe::detail {

/// A `Call` that a thread can wait for. `driver` decides which thread runs the communicator's event loop, and
/// must outlive the call.
class WaitableCall : public Call {
 public:
  explicit WaitableCall(Driver& driver) : driver_(driver) {}

  /// Waits for up to `limit`, and returns true if the call has finished. The waiting thread runs the event
  /// loop itself if no other thread does.
  [[gnu::noinline]] bool await(Seconds limit);
  void finish() noexcept override;
  void on_match() noexcept override;

  [[nodiscard]] Driver& driver() const { return driver_; }
  [[nodiscard]] CallState& state() { return state_; }

 protected:
  ~WaitableCall() = default;

  Driver& driver_;
  CallState state_;
};

/// A call with no future, which lives on the stack of the thread that waits for it. A rank joins and leaves a
/// communicator with such calls.
class BlockingCall final : public WaitableCall {
 public:
  using WaitableCall::WaitableCall;
};

/// A collective, a message or a one-sided call. It is both the rank actor's request and the `Task` behind the
/// caller's future; task.hpp documents the overrides. The future owns it, and the rank actor only borrows it
/// until `finish`.
class Operation final : public Task, public WaitableCall {
 public:
  /// Creates an operation on `member`, the communicator's implementation, which it keeps alive. Reuses the
  /// memory of a destroyed operation if this thread has some, to avoid malloc.
  static std::shared_ptr<Operation> make(const std::shared_ptr<Member>& member);
  explicit Operation(const std::shared_ptr<Member>& member);
  /// An exception may be thrown after a call has started but before its future exists. The rank actor then
  /// still points to the call, so the destructor cancels it or waits for it, as the future would have.
  ~Operation() override;

  /// Waits, and then calls `take`. The caller must have the only future, and must not be a continuation.
  void* get();

  /// Gives a new or finished operation the arguments of `prepared`, which is never started itself.
  void copy_arguments(const Operation& prepared);

  void finish() noexcept override;

  bool wait(Seconds limit) override {
    if (!state_.is_finished()) return await(limit);
    driver_.skip_wait();
    return true;
  }
  bool has_finished() override { return state_.is_finished(); }
  void on_finish(std::function<void()> callback) override;
  void abandon(bool unwinding) override;
  void withdraw() override;
  void* take() override;
  void discard() override;
  [[nodiscard]] std::shared_ptr<Member> member() const override;

  /// True once the rank actor has been given the call.
  bool started = false;
  /// The library made the call for its own use, so the program is not told of an error that nobody has read.
  bool is_internal = false;
  /// Whatever must live as long as the call, such as a strided buffer's layout or a one-sided call's window.
  std::shared_ptr<const void> keep_alive;
  /// If set, the callback from `on_finish` runs on this queue instead of the communicator's.
  std::shared_ptr<ContinuationQueue> own_continuations;

 private:
  /// The queue whose threads run the callback.
  [[nodiscard]] std::shared_ptr<ContinuationQueue> continuations() const;
  [[gnu::noinline]] void finish_with_callback() noexcept;
  [[noreturn, gnu::noinline]] void throw_error() const;

  Member* member_;
  /// Null if `Member::try_retain`, which is cheaper, keeps the member alive.
  std::shared_ptr<Member> shared_member_;
  /// Whichever of `on_finish` and `finish` comes second posts it (see CallState).
  std::unique_ptr<std::function<void()>> callback_;
  /// The value that `take` points to.
  std::variant<std::monostate, Received, Probed> result_;
};

}  // namespace troupe::detail
