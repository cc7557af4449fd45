// The objects that represent a call on a communicator. The rank actor, which runs one rank's calls on an
// event loop, sees each as a `Call`, and finishes it. These classes add ways for the caller to wait for that.
#pragma once

#include <atomic>
#include <troupe/communicator.hpp>
#include <vector>

#include "api/futures/task.hpp"
#include "messages/call.hpp"

namespace troupe {
class Driver;
}

namespace troupe::detail {

/// A `Call` that a thread can wait for. `driver` decides which thread runs the communicator's event loop, and
/// must outlive the call.
class WaitableCall : public Call {
 public:
  explicit WaitableCall(Driver& driver) : driver_(driver) {}

  /// Waits for up to `limit`, and returns true if the call has finished. The waiting thread runs the event
  /// loop itself if no other thread does.
  bool await(Seconds limit);
  void finish() noexcept override;

 protected:
  ~WaitableCall() = default;

  Driver& driver_;
  /// Set by `finish`, on the event loop. The store is sequentially consistent, so a waiter that is about to
  /// sleep either sees the flag or is woken by the driver.
  std::atomic<bool> finished_ = false;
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
class Operation final : public WaitableCall, public Task {
 public:
  /// Creates an operation on `member`, the communicator's implementation, which it keeps alive. Reuses the
  /// memory of a destroyed operation if this thread has some, to avoid malloc.
  static std::shared_ptr<Operation> make(std::shared_ptr<Member> member);
  explicit Operation(std::shared_ptr<Member> member);
  /// An exception may be thrown after a call has started but before its future exists. The rank actor then
  /// still points to the call, so the destructor cancels it or waits for it, as the future would have.
  ~Operation() override {
    if (started && !finished_.load(std::memory_order_acquire)) [[unlikely]]
      drop(*this);
  }

  void finish() noexcept override;

  bool wait(Seconds limit) override {
    if (!finished_.load(std::memory_order_acquire)) return await(limit);
    driver_.skip_wait();
    return true;
  }
  void on_finish(std::function<void()> callback) override;
  void abandon(bool unwinding) override;
  void* take() override;
  void discard() override;
  [[nodiscard]] std::shared_ptr<Member> member() const override { return member_; }

  /// True once the rank actor has been given the call.
  bool started = false;
  /// For a call such as `all_to_allv`, whose ranks have parts of different sizes, owns the arrays of counts
  /// and offsets that `Call::input` and `Call::output` point to. There are four, each with an entry for each
  /// rank: the input's counts and offsets, and then the output's.
  std::vector<std::size_t> parts;
  /// Anything else that must live as long as the call, such as a one-sided call's window.
  std::shared_ptr<const void> keep_alive;
  /// If set, the callback from `on_finish` runs on this queue instead of the communicator's.
  std::shared_ptr<ContinuationQueue> own_continuations;

 private:
  enum class CallbackState : std::uint8_t { none, registered, finishing };

  /// The queue whose threads run the callback.
  [[nodiscard]] std::shared_ptr<ContinuationQueue> continuations() const;

  std::shared_ptr<Member> member_;
  /// `on_finish` and `finish` may race on different threads. `on_finish` swaps in `registered`, and `finish`
  /// swaps in `finishing`. Whichever finds the other's value there came second, and posts the callback.
  std::atomic<CallbackState> callback_state_ = CallbackState::none;
  std::function<void()> callback_;
  /// The value that `take` points to. Only a receive's future reads it.
  Received received_;
};

}  // namespace troupe::detail
