// One call: the request that the rank actor reads, and the task that the caller waits for.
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

/// A call that one thread waits for.
class WaitableCall : public Call {
 public:
  explicit WaitableCall(Driver& driver) : driver_(driver) {}

  bool await(Seconds limit);
  void finish() noexcept override;

 protected:
  ~WaitableCall() = default;

  Driver& driver_;
  /// Sequentially consistent, with the driver's baton: either a sleeping waiter sees it, or is woken.
  std::atomic<bool> finished_ = false;
};

/// A join or a leave, which lives on its caller's stack.
class BlockingCall final : public WaitableCall {
 public:
  using WaitableCall::WaitableCall;
};

class Operation final : public WaitableCall, public Task {
 public:
  /// Allocates nothing once a thread has made and finished as many at once before.
  static std::shared_ptr<Operation> make(std::shared_ptr<Member> member);
  explicit Operation(std::shared_ptr<Member> member);
  /// An exception can come between a call's start and the making of its future. The rank still points to
  /// the call then, so it is ended here as that future would have ended it.
  ~Operation() override {
    if (started && !finished_.load(std::memory_order_acquire)) [[unlikely]]
      drop(*this);
  }

  void finish() noexcept override;

  bool wait(Seconds limit) override { return finished_.load(std::memory_order_acquire) || await(limit); }
  void on_finish(std::function<void()> callback) override;
  void abandon(bool unwinding) override;
  void* take() override;
  void discard() override;
  [[nodiscard]] std::shared_ptr<Member> member() const override { return member_; }

  /// The rank actor has been given the call.
  bool started = false;
  /// Storage for what the call's buffers point to.
  std::vector<std::size_t> parts;
  std::shared_ptr<const void> keep_alive;
  /// Where its callback runs, if not with those of the communicator.
  std::shared_ptr<ContinuationQueue> own_continuations;

 private:
  enum class Stage : std::uint8_t { unwatched, watched, finishing };

  [[nodiscard]] std::shared_ptr<ContinuationQueue> continuations() const;

  std::shared_ptr<Member> member_;
  /// Whichever of `on_finish` and `finish` exchanges it second posts the callback.
  std::atomic<Stage> stage_ = Stage::unwatched;
  std::function<void()> callback_;
  Received received_;
};

}  // namespace troupe::detail
