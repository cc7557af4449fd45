#include "actors/runtime/driver.hpp"

#include "platform/os/cpu_hints.hpp"
#include "platform/os/system.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

constexpr auto io_interval = 50us;
constexpr auto check_interval = 1ms;
constexpr auto time_before_parking = 100ms;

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

void Driver::notify_waiters() {
  const std::scoped_lock lock(mutex_);
  handover_.notify_all();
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
  for (int turn = 0; turn < 32; ++turn) {
    const std::uint64_t traffic = loop_.traffic();
    loop_.poll_direct();
    if (done()) return true;
    if (loop_.traffic() != traffic) continue;
    if (!waits) break;
    cpu_relax();
  }
  return false;
}

// The slow part of a wait, after the first burst: spins, then yields, then sleeps, as `limits` says.
template <class Done>
void Driver::drive(const WaitLimits& limits, Seconds timeout, Done done) {
  if (timeout <= 0s) return;
  const Clock::time_point deadline = deadline_after(timeout);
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
  } while (!spin(limits, timeout, done));
}

bool Driver::wait_for_loop(const std::atomic<bool>& finished, Seconds& timeout) {
  if (timeout <= 0s) return false;
  const Clock::time_point deadline = deadline_after(timeout);
  std::unique_lock lock(mutex_);
  while (!try_acquire()) {
    if ((ownership_.fetch_or(wanted) & held) == 0) continue;
    loop_.wake();  // the progress thread may be asleep while it holds the loop
    if (finished || handover_.wait_until(lock, deadline) == std::cv_status::timeout || finished) return false;
  }
  timeout = deadline - Clock::now();
  return true;
}

void Driver::wait(const std::atomic<bool>& finished, Seconds timeout) {
  if (!try_acquire() && !wait_for_loop(finished, timeout)) return;
  increment(waits_);
  if (batcher_.in_burst()) start_held_calls();
  if (io_due_.load(std::memory_order_relaxed)) [[unlikely]] {
    io_due_.store(false, std::memory_order_relaxed);
    loop_.poll_io();
  }
  const auto done = [&finished] { return finished.load(); };
  if (!spin(caller_limits_, timeout, done)) drive(caller_limits_, timeout, done);
  release();
}

// While the program makes calls, this thread checks every millisecond whether the loop is unattended. After
// 100 ms without calls it "parks": it takes the loop and sleeps inside it, so an idle job uses no CPU.
void Driver::run_progress_thread() {
  std::uint64_t calls = 0;
  std::uint64_t waits = 0;
  Clock::time_point last_call = Clock::now();
  while (true) {
    bool wake_requested = false;
    {
      std::unique_lock lock(mutex_);
      progress_wakeup_.wait_for(lock, check_interval, [&] { return wake_requested_ || stopping_; });
      if (stopping_) return;
      wake_requested = std::exchange(wake_requested_, false);
    }
    const Clock::time_point now = Clock::now();
    const bool called = std::exchange(calls, started()) != calls;
    const bool caller_waited = std::exchange(waits, waits_.load(std::memory_order_relaxed)) != waits;
    if (called || caller_waited || wake_requested) last_call = now;
    const bool park = now - last_call > time_before_parking;

    if ((wake_requested || !caller_waited) && try_acquire()) {
      run_in_background(park);
      release();
    } else if (park) {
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
    return stopping_ || (ownership_.load() & wanted) != 0 ||
           (calls == finished_ && !(park && calls == before));
  };
  if (batcher_.in_burst()) start_held_calls();
  loop_.poll_io();
  if (!spin(progress_limits_, never, done)) drive(progress_limits_, never, done);
}

void Driver::await_release() {
  std::unique_lock lock(mutex_);
  if ((ownership_.fetch_or(wanted) & held) != 0) handover_.wait(lock);
}

}  // namespace troupe
