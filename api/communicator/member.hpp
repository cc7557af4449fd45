// A rank's membership of one communicator. The communicator and its unfinished calls share it.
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

class Member : public std::enable_shared_from_this<Member> {
 public:
  /// One that stays is given though it has failed, so that it can be shrunk.
  enum class IfFailed : std::uint8_t { leave, stay };

  /// `members` has the job rank of each rank. Blocks until the control links are open.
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

  /// Hands the call to the rank actor.
  TaskPtr start(std::shared_ptr<Operation> operation);
  /// A failed task to stand for the next call, if an error has gone unread; otherwise null.
  TaskPtr fail_if_unread_error(CallKind next) {
    return has_unread_error_.load(std::memory_order_relaxed) ? failed_task(next) : nullptr;
  }
  /// For a message that starts no call.
  template <class Message>
  void tell(const Message& message) {
    driver().send(*actor_, message);
  }
  /// For a message other than Start that starts a call.
  template <class Message>
  void begin(const Message& message) {
    driver().start(*actor_, message);
  }
  /// `action` completes "rank 3 ...".
  void abort(std::string_view action);
  void close();
  /// Starts to leave, and waits only if no call is under way.
  void start_leaving() noexcept;

  /// The same on every rank, and never 0.
  std::uint64_t next_child_id();
  std::uint64_t next_window_id() { return ++windows_; }

  /// The same whatever splits this rank had started.
  [[nodiscard]] std::uint64_t successor_id() const;
  [[nodiscard]] std::uint64_t calls() const { return calls_.load(std::memory_order_relaxed); }

  void store_unread_error(const std::exception_ptr& error);
  void note_failure_reported() { failure_reported_ = true; }

  const ForkGuard fork_guard;
  Lineage lineage;
  /// Lives as long as a grow is under way.
  std::weak_ptr<void> pending_growth;

 private:
  Member(std::shared_ptr<Engine> engine, std::uint64_t id, int rank, std::vector<int> members);
  ~Member() { continuations_->retire(); }

  static void destroy(Member* member) noexcept;
  std::optional<Error> leave(Leave::Mode mode);
  std::exception_ptr take_unread_error();
  [[gnu::noinline]] TaskPtr failed_task(CallKind next);

  std::shared_ptr<Engine> engine_;
  std::uint64_t id_;
  int rank_;
  std::vector<int> members_;
  Group group_;
  ActorRef<Rank> actor_;
  std::shared_ptr<ContinuationQueue> continuations_ = std::make_shared<ContinuationQueue>();

  std::atomic<std::uint64_t> splits_ = 0;
  std::atomic<std::uint64_t> windows_ = 0;
  /// Threads agree on the order of their collective calls, so counting them needs no lock.
  std::atomic<std::uint64_t> calls_ = 0;
  std::atomic<bool> failure_reported_ = false;
  /// Says whether to take the mutex and look at `unread_error_`.
  std::atomic<bool> has_unread_error_ = false;
  std::mutex mutex_;
  std::exception_ptr unread_error_;
};

}  // namespace troupe::detail
