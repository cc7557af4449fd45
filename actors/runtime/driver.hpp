// Decides which thread runs the event loop (loop.hpp) of a rank. A "call" here is one asynchronous operation
// of the public API, such as an all-reduce.
//
// A thread that waits for a call runs the loop itself, which avoids the cost of waking another thread. When
// no caller waits, a background "progress thread" runs the loop, so that calls and heartbeats go on.
//
// A thread that has long waited for a message is "idle". If it kept the loop, every call of another thread
// would have to wake it. So once another thread wants the loop, an idle thread sleeps until its own call
// finishes, and leaves the loop to the active threads and the progress thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "actors/runtime/call_batcher.hpp"
#include "actors/runtime/call_state.hpp"
#include "actors/runtime/loop.hpp"
#include "actors/runtime/loop_lock.hpp"
#include "messages/setup.hpp"

namespace troupe {

/// A program's threads reach the actors through this class. It owns the progress thread, and the lock that
/// lets one thread at a time hold the loop. Any thread may call it, but not from inside an actor's handler,
/// where the loop is already held, unless a function says otherwise.
class Driver {
 public:
  /// Starts the progress thread. `self` describes this rank. If it says that the rank is short of cores or of
  /// CPU quota, waiting threads do not spin, since that would delay the peers that they wait for.
  Driver(Loop& loop, const RosterEntry& self);
  ~Driver();

  /// Runs the message's handler on this thread if the loop is free, and otherwise queues the message.
  template <class T, class Message>
  void send(T& actor, const Message& message) {
    try_acquire() ? tell_and_release(actor, message) : post(actor, message);
  }

  /// Like `send`, for a message that starts a call. `call_finished` must follow when the call ends, because
  /// the progress thread keeps running the loop until every started call has finished.
  template <class T, class Message>
  void start(T& actor, const Message& message) {
    if (try_acquire()) [[likely]] {
      increment(started_);
      if (loop_.has_sockets()) return start_or_hold(actor, message);
      unshared_call_ = message.call;
      tell_and_release(actor, message);
    } else {
      start_by_mailbox(actor, message);
    }
  }

  /// Like `start` for each of `messages`, but with one flush of the links for them all. It calls
  /// `on_started(message)` after each.
  template <class T, class Messages, class OnStarted>
  void start_together(T& actor, Messages messages, OnStarted on_started) {
    const Holder holder(try_acquire() ? this : nullptr);
    for (const auto& message : messages) {
      if (holder) {
        increment(started_);
        unshared_call_ = message.call;
        loop_.tell(actor, message);
      } else {
        start_by_mailbox(actor, message);
      }
      on_started(message);
    }
    if (holder) loop_.dispatch_pending();
  }

  /// Whether no thread but the holder of the loop can look at this call, as during its `start`.
  [[nodiscard]] bool is_unshared(const Call& call) const { return unshared_call_ == &call; }

  /// Blocks until the call has finished or `timeout` has passed. Runs the loop meanwhile, unless another
  /// thread does. `unshared` is the call if no other thread can wait for it, and otherwise null.
  [[gnu::flatten]] void wait(CallState& call, Seconds timeout, const Call* unshared = nullptr);
  /// The same for the first of several calls. Returns true if one has finished.
  bool wait_for_any(std::span<CallState* const> calls, Seconds timeout);
  /// Runs the loop once without waiting, unless another thread holds it.
  void poll();

  /// Call this in place of `wait` if the call has already finished. A program that waits for each call in
  /// turn would otherwise seem to make them back to back (call_batcher.hpp).
  void skip_wait() { has_skipped_wait_.store(true, std::memory_order_relaxed); }

  /// Makes the progress thread take the loop now, instead of at its next check, up to a millisecond away.
  void wake_progress_thread();

  /// Counts a call as finished, and wakes the threads that sleep for it. Call it on the thread that holds the
  /// loop, after setting the call's `finished` flag. `flags` are those that the call had before.
  void call_finished(unsigned flags) {
    ++finished_;
    if ((flags & CallState::has_sleeper) != 0) wake_sleepers();
  }
  /// Wakes the sleeping threads whose calls have finished, and the idle ones whose calls have matched.
  [[gnu::noinline]] void wake_sleepers();

 private:
  /// How a waiting thread backs off. Each limit is a time since a link last had an event. The thread spins
  /// until `spin`, yields until `awake`, and then sleeps. `awake_on_sockets` replaces `awake` if the loop has
  /// socket links, because a busy thread can starve the kernel threads that move their data.
  struct WaitLimits {
    Clock::duration spin;
    Clock::duration awake;
    Clock::duration awake_on_sockets;
  };

  using Calls = std::span<CallState* const>;

  /// A thread that sleeps until one of its calls has finished or, unless it is idle, until the loop is free.
  struct Sleeper {
    Calls calls;
    bool is_idle = false;
    std::condition_variable wakeup{};
  };

  struct ReleaseLoop {
    void operator()(Driver* driver) const { driver->release(); }
  };
  /// Releases the loop even if mail cannot be sent for lack of memory.
  using Holder = std::unique_ptr<Driver, ReleaseLoop>;

  bool try_acquire() { return lock_.try_acquire(); }
  void release() {
    unshared_call_ = nullptr;
    if (lock_.release()) announce_release();
  }
  [[gnu::noinline]] void announce_release();
  /// Does what is due whenever a caller takes the loop in order to wait.
  void begin_wait();
  /// Implements `wait` and `wait_for_any`. `done()` says whether one of `calls` has finished.
  template <class Done>
  void wait_until(Done done, Calls calls, Seconds timeout, const Call* unshared);
  /// The rest of a wait, if a first burst of polling was not enough or the loop was not free.
  [[gnu::noinline]] void wait_slowly(Calls calls, Seconds timeout, bool holds_loop);
  /// Ends a wait with no time to wait, which held the loop and found nothing.
  void end_empty_poll(Holder holder);
  /// Sleeps until this thread holds the loop. Returns false, without the loop, if a call finishes or the
  /// deadline passes first. A wait that lasts until `long_at` counts as long.
  bool wait_for_loop(Calls calls, Clock::time_point deadline, Clock::time_point long_at);

  template <class T, class Message>
  void tell_and_release(T& actor, const Message& message) {
    loop_.tell(actor, message);
    loop_.dispatch_pending();
    release();
  }
  template <class T, class Message>
  [[gnu::noinline]] void start_or_hold(T& actor, const Message& message) {
    if (batcher_.in_burst() && has_skipped_wait_.load(std::memory_order_relaxed)) start_held_calls();
    const Holder holder(this);
    if (batcher_.in_burst() && batcher_.hold(Clock::now())) return Loop::mail(actor, message);
    loop_.tell(actor, message);
    const bool writes = loop_.has_socket_output();
    loop_.dispatch_pending();
    if (writes) batcher_.on_write(Clock::now());
    has_skipped_wait_.store(false, std::memory_order_relaxed);
  }
  [[gnu::noinline]] void start_held_calls();
  template <class T, class Message>
  [[gnu::noinline]] void start_by_mailbox(T& actor, const Message& message) {
    started_by_mailbox_.fetch_add(1, std::memory_order_relaxed);
    post(actor, message);
  }
  template <class T, class Message>
  void post(T& actor, const Message& message) {
    Loop::mail(actor, message);
    loop_.wake();
  }

  /// Adds 1 without the cost of an atomic read-modify-write. That is safe because only the holder of the loop
  /// writes `counter`.
  static void increment(std::atomic<std::uint64_t>& counter) {
    counter.store(counter.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t started() const {
    return started_.load(std::memory_order_relaxed) + started_by_mailbox_.load(std::memory_order_relaxed);
  }

  /// Polls the loop in a short burst, without reading the clock. Returns whether `done()` became true. It
  /// does not wait for traffic if `timeout` or `limits.spin` is zero.
  template <class Done>
  bool spin(const WaitLimits& limits, Seconds timeout, Done done);
  /// The rest of a wait: runs the loop until `done()` is true or the deadline has passed, and backs off as
  /// `limits` says.
  template <class Done>
  [[gnu::noinline]] void drive(const WaitLimits& limits, Clock::time_point deadline, Done done);
  /// Checks every millisecond whether a caller has run the loop, and takes the loop if none has.
  void run_progress_thread();
  /// Runs the loop while calls are unfinished, until a caller wants the loop. `park` is set after 100 ms
  /// without calls: the progress thread then also sleeps in the loop until the next call starts.
  void run_in_background(bool park);
  [[nodiscard]] bool has_idle_sleepers();
  /// Sleeps until the thread that holds the loop lets go of it.
  void await_release();

  Loop& loop_;
  WaitLimits caller_limits_;
  WaitLimits progress_limits_;
  CallBatcher batcher_;
  std::atomic<bool> has_skipped_wait_ = false;

  /// Before it sleeps until the loop is free, a caller leaves the request `wanted` and the progress thread
  /// `watched`, under the mutex. tests/models/baton.pml is a Promela model of this protocol.
  LoopLock lock_;
  /// Only the holder of the loop uses it.
  const Call* unshared_call_ = nullptr;
  std::mutex mutex_;
  std::vector<Sleeper*> sleepers_;
  /// The progress thread sleeps on this in `await_release`.
  std::condition_variable released_;

  // Counts of calls and waits, from which the progress thread decides whether to run. They are only hints, so
  // relaxed order is enough. A call that starts while another thread holds the loop goes into
  // `started_by_mailbox_`, so that `started_` has only one writer at a time.
  std::atomic<std::uint64_t> started_ = 0;
  std::atomic<std::uint64_t> started_by_mailbox_ = 0;
  std::atomic<std::uint64_t> waits_ = 0;
  /// The number of finished calls. Only the holder of the loop uses it.
  std::uint64_t finished_ = 0;
  /// Counts the calls of `end_empty_poll`. Only the holder of the loop uses it.
  std::uint64_t empty_polls_ = 0;
  /// Set by the progress thread to ask the next waiting caller to poll Asio. Otherwise a stream of very short
  /// waits would keep timers and sockets from ever being served.
  std::atomic<bool> io_due_ = false;

  std::condition_variable progress_wakeup_;
  bool wake_requested_ = false;
  /// The destructor sets this under the mutex, and then wakes the loop.
  std::atomic<bool> stopping_ = false;
  std::thread progress_thread_;
};

}  // namespace troupe
