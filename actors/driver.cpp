#include "actors/driver.hpp"

#include "platform/system.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

constexpr auto io_interval = 50us;
constexpr auto look_interval = 1ms;
constexpr auto watchful_time = 100ms;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

// Spinning on a shared core delays the very rank that is awaited, and under a quota even yielding uses it up.
// On a shared core it also starves the kernel, which moves what the sockets are waiting for.
// The progress thread shares its core with a caller that computes, where a yield costs a whole time slice.
Driver::Driver(Loop& loop, const Participant& self)
    : loop_(loop),
      caller_pace_(self.rationed  ? Pace{}
                   : self.crowded ? Pace{0us, 500us, 0us}
                                  : Pace{100us, 500us, 500us}),
      background_pace_(self.crowded || self.rationed ? Pace{} : Pace{20us, 20us, 20us}),
      progress_thread_(start_thread("troupe-progress", [this] { make_progress(); })) {}

Driver::~Driver() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  alarm_.notify_one();
  loop_.wake();
  progress_thread_.join();
}

void Driver::announce() {
  const std::scoped_lock lock(mutex_);
  handover_.notify_all();
}

void Driver::summon() {
  const std::scoped_lock lock(mutex_);
  summoned_ = true;
  alarm_.notify_one();
}

// The clock is first read after one burst, so that a quick call never reads it.
template <class Done>
void Driver::drive(const Pace& pace, Seconds limit, Done done) {
  const int burst = pace.spin > 0us && limit > 0s ? 32 : 1;
  std::optional<Clock::time_point> deadline;
  Clock::time_point last_traffic;
  Clock::time_point last_io;
  std::uint64_t traffic = 0;
  while (true) {
    for (int turn = 0; turn < burst; ++turn) {
      loop_.turn();
      if (done()) return;
      relax();
    }
    const Clock::time_point now = Clock::now();
    if (!deadline) {
      deadline = deadline_after(limit);
      last_traffic = last_io = now;
    }
    if (std::exchange(traffic, loop_.traffic()) != loop_.traffic()) last_traffic = now;

    if (now - last_traffic >= (loop_.has_sockets() ? pace.awake_on_sockets : pace.awake)) {
      loop_.sleep_until(*deadline);
    } else if (now - last_io >= io_interval) {
      last_io = now;
      loop_.poll_io();
      loop_.settle();
    } else if (now - last_traffic >= pace.spin && limit > 0s) {
      std::this_thread::yield();
    }
    if (done() || limit <= 0s || now >= *deadline) return;
  }
}

void Driver::wait(const std::atomic<bool>& finished, Seconds limit) {
  const auto done = [&] { return finished.load(); };
  if (!try_hold()) [[unlikely]] {
    if (limit <= 0s) return;
    const Clock::time_point deadline = deadline_after(limit);
    std::unique_lock lock(mutex_);
    while (!try_hold()) {
      if ((baton_.fetch_or(wanted) & held) == 0) continue;
      loop_.wake();  // the progress thread may be asleep with the loop
      if (done() || handover_.wait_until(lock, deadline) == std::cv_status::timeout || done()) return;
    }
    limit = deadline - Clock::now();
  }
  waits_.store(waits_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  if (io_due_.load(std::memory_order_relaxed)) [[unlikely]] {
    io_due_.store(false, std::memory_order_relaxed);
    loop_.poll_io();
  }
  drive(caller_pace_, limit, done);
  release();
}

void Driver::make_progress() {
  std::uint64_t started = 0;
  std::uint64_t waits = 0;
  Clock::time_point last_call = Clock::now();
  while (true) {
    bool summoned = false;
    {
      std::unique_lock lock(mutex_);
      alarm_.wait_for(lock, look_interval, [&] { return summoned_ || stopping_; });
      if (stopping_) return;
      summoned = std::exchange(summoned_, false);
    }
    const Clock::time_point now = Clock::now();
    const bool called = std::exchange(started, started_.load(std::memory_order_relaxed)) != started;
    const bool attended = std::exchange(waits, waits_.load(std::memory_order_relaxed)) != waits;
    if (called || attended || summoned) last_call = now;
    const bool park = now - last_call > watchful_time;

    if ((summoned || !attended) && try_hold()) {
      serve(park);
      release();
    } else if (park) {
      await_release();
    } else {
      // Waits that are each too short to look at the sockets must not starve them.
      io_due_.store(true, std::memory_order_relaxed);
    }
  }
}

// Runs the loop while calls are unfinished or, when parked, until the next one; and never while a caller
// wants it.
void Driver::serve(bool park) {
  const std::uint64_t started = started_.load(std::memory_order_relaxed);
  loop_.poll_io();
  drive(background_pace_, never, [&] {
    const std::uint64_t started_now = started_.load(std::memory_order_relaxed);
    return stopping_ || (baton_.load() & wanted) != 0 ||
           (started_now == finished_ && !(park && started_now == started));
  });
}

void Driver::await_release() {
  std::unique_lock lock(mutex_);
  if ((baton_.fetch_or(wanted) & held) != 0) handover_.wait(lock);
}

}  // namespace troupe
