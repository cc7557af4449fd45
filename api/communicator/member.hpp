// The implementation behind the public `Communicator`. The code of each public call, in api/calls/ and
// api/communicator/, goes through it.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <troupe/communicator.hpp>
#include <vector>

#include "actors/rank/rank.hpp"
#include "actors/runtime/joined_job.hpp"
#include "api/calls/operation.hpp"
#include "api/communicator/biased_count.hpp"

namespace troupe::cuda {
class Device;
}

namespace troupe::detail {

class GpuGroup;

/// One rank's membership of one communicator. It owns the rank actor (`Rank`), the state machine that runs
/// this rank's calls on an event loop, and passes calls to that actor from any thread. The `Communicator` and
/// its unfinished calls share the member. When the last of them is gone, the rank finishes leaving the
/// communicator.
///
/// An "unread error" is the error of a call whose future was dropped without `get`. The member keeps the
/// first one, and reports it from the next call, so that it is not lost.
class Member : public std::enable_shared_from_this<Member> {
 public:
  /// What `join` does after a failure. `leave` throws the error. `stay` returns the failed communicator, so
  /// that the caller can `shrink` it to the ranks that survive.
  /// `leave_unless_aborted` stays only if a rank that has finished joining has aborted the communicator.
  enum class IfFailed : std::uint8_t { leave, leave_unless_aborted, stay };

  /// Creates the member, and blocks until the connections that carry its heartbeats and reports of failure
  /// are open. `job` has the settings and the engine, which a job's communicators share. `id`
  /// identifies the communicator, and is the same on every rank. `members[i]` is the number that rank i has
  /// in the whole job. If `failure` is set, the communicator starts with that error.
  static Communicator join(std::shared_ptr<const JoinedJob> job, std::uint64_t id, int rank,
                           std::vector<int> members, Seconds timeout, IfFailed if_failed = IfFailed::leave,
                           std::optional<Error> failure = {});

  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// The communicator's size, topology and hardware, from which algorithms are chosen.
  [[nodiscard]] const CommunicatorInfo& group() const { return group_; }
  /// For each rank of this communicator, its number in the whole job.
  [[nodiscard]] const std::vector<int>& members() const { return members_; }
  [[nodiscard]] const std::shared_ptr<const JoinedJob>& job() const { return job_; }
  /// Delivers messages to the event loop from any thread, and lets a waiting thread run that loop.
  [[nodiscard]] Driver& driver() const { return driver_; }
  /// The threads that run the functions given to `Future::then`.
  [[nodiscard]] const std::shared_ptr<ContinuationQueue>& continuations() const { return continuations_; }

  /// Tries to keep the member alive for an operation, until `release`. That may destroy the member.
  bool try_retain() { return operations_.try_retain(); }
  void release() {
    if (operations_.release()) drop_self();
  }

  /// Gives the call to the rank actor, and returns it as a task, the untyped state that a future wraps.
  TaskPtr start(std::shared_ptr<Operation> operation);
  /// Starts several sends and receives, which must be operations.
  void start_together(std::span<const TaskPtr> operations);
  // The same two, without looking for GPU memory. api/gpu/ uses them once it has prepared the calls.
  TaskPtr submit(std::shared_ptr<Operation> operation);
  void submit_together(std::span<const TaskPtr> operations);
  /// Call this before starting a call of kind `next`. Normally returns null. If there is an unread error,
  /// returns a task that has failed with it, and the caller must return that task instead of starting the
  /// call. If the skipped call is a collective, this also aborts the communicator. The other ranks still make
  /// that collective, and would otherwise match it with this rank's next one.
  TaskPtr fail_if_unread_error(CallKind next) {
    return has_unread_error_.load(std::memory_order_relaxed) ? fail_with_unread_error(next) : nullptr;
  }
  /// Sends the rank actor a message that starts no call.
  template <class Message>
  void tell(const Message& message) {
    driver().send(*actor_, message);
  }
  /// Starts a call that needs a message of its own, such as `Shrink`. The message holds a pointer to the
  /// `Call`, which must stay alive until it has finished.
  template <class Message>
  void start_with(const Message& message) {
    driver().start(*actor_, message);
  }
  /// The error with which the communicator has failed, if it has.
  std::optional<Error> failure();
  /// Fails the communicator on every rank. The error's text is "rank N " followed by `action`.
  void abort(std::string_view action);
  /// Implements `Communicator::close`.
  void close();
  /// Called by `~Communicator`. If no call is under way, leaves the communicator before it returns. Otherwise
  /// it returns at once, and the rank leaves in the background.
  void start_leaving() noexcept;

  /// Returns the id of the communicators that the next `split` makes. It is never 0, and every rank computes
  /// the same one.
  std::uint64_t next_child_id();
  /// Returns the id for the next `allocate`. All ranks make the same calls, so they get the same ids.
  std::uint64_t next_window_id() { return ++windows_; }
  /// Returns a number for a matched probe, which is never 0.
  std::uint64_t next_claim_id() { return ++claims_; }

  /// Returns the id of the communicator that `shrink` makes. It does not depend on the number of splits,
  /// since survivors may disagree on that number after a failure.
  [[nodiscard]] std::uint64_t successor_id() const;
  /// The number of collectives that this rank has started.
  [[nodiscard]] std::uint64_t calls() const { return calls_.load(std::memory_order_relaxed); }

  /// Keeps the error of a dropped future, for `fail_if_unread_error` or `close` to report.
  void store_unread_error(const std::exception_ptr& error);
  /// Records that the program has seen the communicator's failure, so that `close` does not throw it again.
  void note_failure_reported() { failure_reported_ = true; }

  /// Detects use from a forked child.
  const ForkGuard fork_guard;
  /// What `Communicator::lineage` returns. `shrink` and `grow` set it before they hand the communicator over.
  Lineage lineage;
  /// Points to the state of a `grow` that is under way, and expires when that ends.
  std::weak_ptr<void> pending_growth;
  /// Null before the first collective on GPU memory.
  std::shared_ptr<GpuGroup> gpu_group;
  /// The device of the latest message on GPU memory, whose pool of pinned memory shrinks when the member
  /// ends.
  std::atomic<cuda::Device*> gpu_device = nullptr;

 private:
  Member(std::shared_ptr<const JoinedJob> job, std::uint64_t id, int rank, std::vector<int> members);
  ~Member() { continuations_->retire(); }

  /// The shared pointer's deleter. It leaves the communicator first, and does nothing in a forked child.
  static void destroy(Member* member) noexcept;
  /// Tells the rank actor to leave, waits as `mode` says, and returns the error, if there was one.
  std::optional<Error> leave(Leave::Mode mode);
  [[gnu::noinline]] void drop_self();
  std::exception_ptr take_unread_error();
  [[gnu::noinline]] TaskPtr fail_with_unread_error(CallKind next);

  std::shared_ptr<const JoinedJob> job_;
  Driver& driver_;
  std::uint64_t id_;
  int rank_;
  int size_;
  std::vector<int> members_;
  CommunicatorInfo group_;
  ActorRef<Rank> actor_;
  std::shared_ptr<ContinuationQueue> continuations_ = std::make_shared<ContinuationQueue>();

  /// The operations that have no shared pointer to the member. The `Communicator` keeps the member alive for
  /// them, and after that `self_` does.
  BiasedCount operations_;
  std::shared_ptr<Member> self_;
  /// A `grow` that fails may call `start_leaving` before `~Communicator` does.
  std::atomic<bool> has_begun_to_leave_ = false;

  /// Counts the calls of `split`, for `next_child_id`.
  std::atomic<std::uint64_t> splits_ = 0;
  /// Counts the calls of `allocate`, for `next_window_id`.
  std::atomic<std::uint64_t> windows_ = 0;
  std::atomic<std::uint64_t> claims_ = 0;
  /// Incremented with a separate load and store, which is cheaper than fetch_add. That is safe because a
  /// program may not start two collectives concurrently: they would have no order.
  std::atomic<std::uint64_t> calls_ = 0;
  std::atomic<bool> failure_reported_ = false;
  /// True if `unread_error_` is set. Each call checks this flag, and so normally avoids taking `mutex_`,
  /// which guards `unread_error_`.
  std::atomic<bool> has_unread_error_ = false;
  std::mutex mutex_;
  std::exception_ptr unread_error_;
};

}  // namespace troupe::detail
