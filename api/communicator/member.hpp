// The implementation behind the public `Communicator`.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <troupe/communicator.hpp>
#include <vector>

#include "actors/rank/rank.hpp"
#include "actors/runtime/engine.hpp"
#include "api/calls/operation.hpp"

namespace troupe::detail {

/// One rank's membership of one communicator. It owns the rank actor, which runs the calls, and passes calls
/// to that actor from any thread. The `Communicator` and its unfinished calls share the member, and the rank
/// leaves for good when the last of them is gone.
class Member : public std::enable_shared_from_this<Member> {
 public:
  /// What `join` does after a failure. `leave` throws the error. `stay` returns the failed communicator, so
  /// that the caller can shrink it.
  enum class IfFailed : std::uint8_t { leave, stay };

  /// Creates the member, and blocks until its control connections to its neighbours are open. `engine` has
  /// the event loop and the network, which a job's communicators share. `id` identifies the communicator, and
  /// is the same on every rank. `members[i]` is the number that rank i has in the whole job.
  static Communicator join(std::shared_ptr<Engine> engine, std::uint64_t id, int rank,
                           std::vector<int> members, Seconds timeout, IfFailed if_failed = IfFailed::leave);

  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const Group& group() const { return group_; }
  [[nodiscard]] const std::vector<int>& members() const { return members_; }
  [[nodiscard]] const std::shared_ptr<Engine>& engine() const { return engine_; }
  [[nodiscard]] Driver& driver() const { return engine_->driver; }
  [[nodiscard]] const std::shared_ptr<ContinuationQueue>& continuations() const { return continuations_; }

  /// Gives the call to the rank actor, and returns it as a task.
  TaskPtr start(std::shared_ptr<Operation> operation);
  /// Call this before starting a call of kind `next`. Normally returns null. If a dropped future has left an
  /// error, returns a task that has failed with that error, to be used instead of the call. If `next` is a
  /// collective, that also aborts the communicator.
  TaskPtr fail_if_unread_error(CallKind next) {
    return has_unread_error_.load(std::memory_order_relaxed) ? fail_with_unread_error(next) : nullptr;
  }
  /// Sends the rank actor a message that starts no call.
  template <class Message>
  void tell(const Message& message) {
    driver().send(*actor_, message);
  }
  /// Sends the rank actor a message, such as `Shrink`, that starts a call in place of `Start`.
  template <class Message>
  void start_with(const Message& message) {
    driver().start(*actor_, message);
  }
  /// Fails the communicator on every rank. The error's text is "rank N " followed by `action`.
  void abort(std::string_view action);
  /// Implements `Communicator::close`.
  void close();
  /// Starts to leave the communicator. Waits for that to finish only if no call is under way.
  void start_leaving() noexcept;

  /// Returns the id for the next `split`. It is never 0, and every rank computes the same one.
  std::uint64_t next_child_id();
  std::uint64_t next_window_id() { return ++windows_; }

  /// Returns the id of the communicator that `shrink` makes. It does not depend on the number of splits,
  /// since survivors may disagree on that number after a failure.
  [[nodiscard]] std::uint64_t successor_id() const;
  /// The number of collectives that this rank has started.
  [[nodiscard]] std::uint64_t calls() const { return calls_.load(std::memory_order_relaxed); }

  /// Keeps the error of a dropped future, for `fail_if_unread_error` or `close` to report.
  void store_unread_error(const std::exception_ptr& error);
  /// Records that the program has seen the communicator's failure, so that `close` does not throw it again.
  void note_failure_reported() { failure_reported_ = true; }

  const ForkGuard fork_guard;
  Lineage lineage;
  /// Points to the state of a `grow` that is under way, and expires when that ends.
  std::weak_ptr<void> pending_growth;

 private:
  Member(std::shared_ptr<Engine> engine, std::uint64_t id, int rank, std::vector<int> members);
  ~Member() { continuations_->retire(); }

  /// The shared pointer's deleter. It leaves the communicator first, and does nothing in a forked child.
  static void destroy(Member* member) noexcept;
  std::optional<Error> leave(Leave::Mode mode);
  std::exception_ptr take_unread_error();
  [[gnu::noinline]] TaskPtr fail_with_unread_error(CallKind next);

  std::shared_ptr<Engine> engine_;
  std::uint64_t id_;
  int rank_;
  std::vector<int> members_;
  Group group_;
  ActorRef<Rank> actor_;
  std::shared_ptr<ContinuationQueue> continuations_ = std::make_shared<ContinuationQueue>();

  std::atomic<std::uint64_t> splits_ = 0;
  std::atomic<std::uint64_t> windows_ = 0;
  /// The program must already order its collectives among threads, so a plain load and store can increment
  /// this.
  std::atomic<std::uint64_t> calls_ = 0;
  std::atomic<bool> failure_reported_ = false;
  /// Lets each call skip the mutex, which guards `unread_error_`, when there is no such error.
  std::atomic<bool> has_unread_error_ = false;
  std::mutex mutex_;
  std::exception_ptr unread_error_;
};

}  // namespace troupe::detail
