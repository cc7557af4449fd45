#include "actors/runtime/driver.hpp"

#include <algorithm>

#include "platform/os/cpu_hints.hpp"
#include "platform/os/system.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

constexpr auto io_interval = 50us;
constexpr auto check_interval = 1ms;
constexpr auto time_before_parking = 100ms;
// About the time that a caller needs to wake up and take the loop.
constexpr auto handover_time = 50us;

bool any_finished(std::span<CallState* const> calls) {
  return std::ranges::any_of(calls, &CallState::is_finished);
}

bool all_have(std::span<CallState* const> calls, unsigned flags) {
  return std::ranges::all_of(calls, [flags](const CallState* call) { return call->has(flags); });
}

// The mark of a long wait stays on the calls, because some programs wait in many short slices.
bool are_idle(std::span<CallState* const> calls, Clock::time_point long_at) {
  if (!all_have(calls, CallState::unmatched)) return false;
  if (all_have(calls, CallState::long_wait)) return true;
  if (Clock::now() < long_at) return false;
  for (CallState* const call : calls) call->set(CallState::long_wait);
  return true;
}

}  // namespace

// When ranks outnumber cores (`crowded`), spinning delays the very rank that is awaited, and also starves the
// kernel threads that move socket data. Under a CPU quota (`rationed`), even yielding uses up the quota. The
// progress thread never yields: it shares a core with a computing caller, so a yield costs a time slice.
Driver::Driver(Loop& loop, const RosterEntry& self)
    : loop_(loop),
      caller_limits_(self.rationed  ? WaitLimits{}
                     : self.crowded ? WaitLimits{0us, 500us, 0us}
                                    : WaitLimits{100us, 500us, 500us}),
      progress_limits_(self.crowded || self.rationed ? WaitLimits{} : WaitLimits{20us, 20us, 20us}),
      progress_thread_(start_thread("troupe-progress", [this] { run_progress_thread(); })) {}

Driver::~Driver() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  progress_wakeup_.notify_one();
  loop_.wake();
  progress_thread_.join();
}

void Driver::announce_release() {
  const std::scoped_lock lock(mutex_);
  for (Sleeper* const sleeper : sleepers_) {
    if (!sleeper->is_idle) sleeper->wakeup.notify_one();
  }
  released_.notify_one();
}

void Driver::wake_sleepers() {
  const std::scoped_lock lock(mutex_);
  for (Sleeper* const sleeper : sleepers_) {
    if (any_finished(sleeper->calls) || (sleeper->is_idle && !all_have(sleeper->calls, CallState::unmatched)))
      sleeper->wakeup.notify_one();
  }
}

void Driver::wake_progress_thread() {
  const std::scoped_lock lock(mutex_);
  wake_requested_ = true;
  progress_wakeup_.notify_one();
}

void Driver::start_held_calls() {
  batcher_.end_burst(Clock::now());
  loop_.dispatch_pending();
}

// Polls in a short burst without reading the clock, which is all that a quick call needs. A thread that must
// not spin still polls for as long as traffic keeps arriving. Returns whether `done` came true.
template <class Done>
bool Driver::spin(const WaitLimits& limits, Seconds timeout, Done done) {
  const bool waits = limits.spin > 0us && timeout > 0s;
  // A pause delays the reply by longer than a turn takes, so the first turns do without.
  constexpr int turns_without_pause = 16;
  for (int turn = 0; turn < turns_without_pause + 32; ++turn) {
    const std::uint64_t traffic = loop_.traffic();
    loop_.poll_direct();
    if (done()) return true;
    if (loop_.traffic() != traffic) continue;
    if (!waits) break;
    if (turn >= turns_without_pause) cpu_relax();
  }
  return false;
}

// The slow part of a wait, after the first burst: spins, then yields, then sleeps, as `limits` says.
template <class Done>
void Driver::drive(const WaitLimits& limits, Clock::time_point deadline, Done done) {
  Clock::time_point last_traffic = Clock::now();
  Clock::time_point last_io = last_traffic;
  std::uint64_t traffic = loop_.traffic();
  do {
    const Clock::time_point now = Clock::now();
    if (std::exchange(traffic, loop_.traffic()) != loop_.traffic()) last_traffic = now;

    if (now - last_traffic >= (loop_.has_sockets() ? limits.awake_on_sockets : limits.awake)) {
      loop_.sleep_until(deadline);
    } else if (now - last_io >= io_interval) {
      last_io = now;
      loop_.poll_io();
      loop_.dispatch_pending();
    } else if (now - last_traffic >= limits.spin) {
      std::this_thread::yield();
    }
    if (done() || now >= deadline) return;
  } while (!spin(limits, never, done));
}

bool Driver::wait_for_loop(Calls calls, Clock::time_point deadline, Clock::time_point long_at) {
  Sleeper self{calls};
  std::unique_lock lock(mutex_);
  sleepers_.push_back(&self);
  const auto leave = [this](Sleeper* sleeper) { std::erase(sleepers_, sleeper); };
  const std::unique_ptr<Sleeper, decltype(leave)> listed(&self, leave);
  for (CallState* const call : calls) call->set(CallState::has_sleeper);
  while (!any_finished(calls)) {
    self.is_idle = are_idle(calls, long_at);
    if (!self.is_idle) {
      if (try_acquire()) return true;
      if (!lock_.request(LoopLock::wanted)) continue;
      loop_.wake();  // the holder may be asleep in the loop
    }
    if (self.wakeup.wait_until(lock, deadline) == std::cv_status::timeout) break;
  }
  return false;
}

void Driver::begin_wait() {
  increment(waits_);
  if (batcher_.in_burst()) start_held_calls();
  if (io_due_.load(std::memory_order_relaxed)) [[unlikely]] {
    io_due_.store(false, std::memory_order_relaxed);
    loop_.poll_io();
  }
}

template <class Done>
void Driver::wait_until(Done done, Calls calls, Seconds timeout, const Call* unshared) {
  const bool holds_loop = try_acquire();
  if (holds_loop) [[likely]] {
    unshared_call_ = unshared;
    begin_wait();
    if (spin(caller_limits_, timeout, done)) return release();
  }
  wait_slowly(calls, timeout, holds_loop);
}

void Driver::wait(CallState& call, Seconds timeout, const Call* unshared) {
  CallState* const only = &call;
  wait_until([&call] { return call.is_finished(); }, {&only, 1}, timeout, unshared);
}

bool Driver::wait_for_any(Calls calls, Seconds timeout) {
  const auto done = [calls] { return any_finished(calls); };
  done() ? skip_wait() : wait_until(done, calls, timeout, nullptr);
  return done();
}

void Driver::poll() {
  wait_until([] { return false; }, {}, 0s, nullptr);
}

// A program that polls in a loop is waiting too. So it must serve Asio, on which a peer's first message
// arrives, and make way for its peers if they share its core.
void Driver::end_empty_poll(Holder holder) {
  constexpr std::uint64_t polls_between_io = 64;
  if (++empty_polls_ % polls_between_io != 0) return;
  loop_.poll_io();
  loop_.dispatch_pending();
  holder.reset();
  if (caller_limits_.spin == 0us && caller_limits_.awake > 0us) std::this_thread::yield();
}

void Driver::wait_slowly(Calls calls, Seconds timeout, bool holds_loop) {
  Holder holder(holds_loop ? this : nullptr);
  if (timeout <= 0s) {
    if (holder) end_empty_poll(std::move(holder));
    return;
  }
  const Clock::time_point deadline = deadline_after(timeout);
  const Clock::time_point long_at = Clock::now() + check_interval;
  const auto done = [&] { return any_finished(calls) || (lock_.is_wanted() && are_idle(calls, long_at)); };
  while (holder || wait_for_loop(calls, deadline, long_at)) {
    if (!holder) {
      holder.reset(this);
      begin_wait();
      if (spin(caller_limits_, timeout, done) && any_finished(calls)) return;
    }
    drive(caller_limits_, deadline, done);
    holder.reset();
    if (any_finished(calls) || Clock::now() >= deadline) return;
    // This thread has become idle, and the one that wanted the loop may need it only briefly.
    wake_progress_thread();
  }
}

// While the program makes calls, this thread checks every millisecond whether the loop is unattended. After
// 100 ms without calls it "parks": it takes the loop and sleeps inside it, so an idle job uses no CPU.
//
// An idle thread should get its message promptly. So while there is one, and the program's calls are rare,
// this thread "stands in" for it, and takes the loop back as soon as each call is over.
void Driver::run_progress_thread() {
  lock_.exclude_this_thread();
  std::uint64_t calls = 0;
  std::uint64_t waits = 0;
  Clock::time_point last_call = Clock::now();
  Clock::time_point last_handover;
  bool stands_in = false;
  while (true) {
    bool wake_requested = false;
    {
      std::unique_lock lock(mutex_);
      progress_wakeup_.wait_for(lock, stands_in ? handover_time : check_interval,
                                [&] { return wake_requested_ || stopping_; });
      if (stopping_) return;
      wake_requested = std::exchange(wake_requested_, false);
    }
    const Clock::time_point now = Clock::now();
    const bool called = std::exchange(calls, started()) != calls;
    const bool caller_waited = std::exchange(waits, waits_.load(std::memory_order_relaxed)) != waits;
    if (called || caller_waited || wake_requested) last_call = now;
    const bool park = now - last_call > time_before_parking;

    const auto calls_are_rare = [&] { return Clock::now() - last_handover > check_interval; };
    if (wake_requested && !stands_in) stands_in = calls_are_rare() && has_idle_sleepers();

    if ((wake_requested || stands_in || !caller_waited) && try_acquire()) {
      run_in_background(park);
      release();
      stands_in = calls_are_rare() && has_idle_sleepers();
      last_handover = Clock::now();
    } else if (park || stands_in) {
      await_release();
    } else {
      // Callers are running the loop, but their waits may all be too short to poll Asio.
      io_due_.store(true, std::memory_order_relaxed);
    }
  }
}

// Runs the loop while there are unfinished calls or, when parked, until the next call starts. Returns as soon
// as a caller wants the loop.
void Driver::run_in_background(bool park) {
  const std::uint64_t before = started();
  const auto done = [&] {
    const std::uint64_t calls = started();
    return stopping_ || lock_.is_wanted() || (calls == finished_ && !(park && calls == before));
  };
  if (batcher_.in_burst()) start_held_calls();
  loop_.poll_io();
  if (!spin(progress_limits_, never, done)) drive(progress_limits_, deadline_after(never), done);
}

bool Driver::has_idle_sleepers() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(sleepers_, &Sleeper::is_idle);
}

void Driver::await_release() {
  std::unique_lock lock(mutex_);
  if (lock_.request(LoopLock::watched)) released_.wait(lock);
}

}  // namespace troupe
