// Virtual time, and the processes that live in it. One thread runs every event, in an order that a seed
// decides.
#pragma once

#include <fmt/core.h>

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "messages/call.hpp"
#include "platform/hash/mix.hpp"
#include "transport/sim/rng.hpp"

namespace troupe::sim {

class Pipe;
class Simulator;

using Callback = std::function<void()>;

/// What a partition does with a packet. One that is dropped arrives when the partition heals, as TCP sends it
/// again. One that is rejected resets its sender's end of the connection, as a firewall may.
enum class PacketFilter : std::uint8_t { open, dropped, rejected };

class Process {
 public:
  Process(Simulator& its_simulator, int number) : simulator(its_simulator), id(number) {}

  /// Late if the process is paused by then, and never if it is dead.
  void after(Seconds delay, Callback callback);
  /// Has `after_callbacks` called soon.
  void wake();
  /// For its loop.
  void set_timer(Clock::time_point due, Callback ring);

  void pause(Seconds duration);
  /// Its pipes close. If `abruptly`, they may lose the last that it sent.
  void die(bool abruptly);
  /// Tells whatever still reads the pipes of a dead process that they have ended, so that it can be taken
  /// down.
  void end_readers();
  [[nodiscard]] bool dead() const { return dead_; }
  /// Its host can prove that it is dead, which it can only a little after its pipes have closed.
  [[nodiscard]] bool reaped() const { return dead_ && Clock::now() >= reaped_at_; }
  [[nodiscard]] std::vector<std::shared_ptr<Pipe>> pipes() const;

  Simulator& simulator;
  const int id;
  /// Follows each deed, or each few, as a loop delivers its mail after it has looked at its links.
  Callback after_callbacks;

 private:
  friend class Pipe;
  friend class Simulator;

  void perform(Callback callback);

  std::vector<std::weak_ptr<Pipe>> pipes_;
  std::vector<Callback> backlog_;
  Callback ring_;
  Clock::time_point reaped_at_;
  std::uint64_t timers_ = 0;
  int pauses_ = 0;
  bool awake_ = false;
  bool dead_ = false;
};

/// There is one at a time, since `Clock` reads its time.
class Simulator {
 public:
  Simulator(std::uint64_t seed, bool logs);
  Simulator(const Simulator&) = delete;
  Simulator& operator=(const Simulator&) = delete;
  ~Simulator() { end(); }

  Process& spawn() { return processes_.emplace_back(*this, static_cast<int>(processes_.size())); }

  void after(Seconds delay, Callback callback) { schedule(time_after(delay), nullptr, std::move(callback)); }
  /// For a fault that is to strike in the thick of things, however little time those take.
  void after_events(int count, Callback callback) {
    countdowns_.emplace(events_ + count, std::move(callback));
  }
  /// False if a check failed, or `done` did not come to hold within the limit.
  bool run_until(const std::function<bool()>& done, Seconds limit);
  /// Drops what is scheduled, and whatever is from here on.
  void end();

  /// Of a packet: mostly typical for this world, and now and then far longer.
  Seconds latency();
  /// Of a thread that has been woken.
  Seconds wake_delay();

  /// For that long, `outward` becomes of what a process of `one` sends to a process of `other`, and `inward`
  /// of what goes the other way.
  void partition(std::set<int> one, std::set<int> other, Seconds duration,
                 PacketFilter outward = PacketFilter::dropped, PacketFilter inward = PacketFilter::dropped);
  [[nodiscard]] PacketFilter filter(const Process& from, const Process& to) const;
  [[nodiscard]] bool is_partitioned(const Process& from, const Process& to) const {
    return filter(from, to) != PacketFilter::open;
  }
  void when_healed(Callback callback) { held_up_.push_back(std::move(callback)); }

  /// Adds to the digest, which also has the time and the process of every event.
  void add_to_digest(std::uint64_t value) { digest_ = hash_combine(digest_, value); }
  [[nodiscard]] std::uint64_t digest() const { return digest_; }
  [[nodiscard]] std::uint64_t events() const { return events_; }
  [[nodiscard]] Seconds age() const;

  [[nodiscard]] bool logs() const { return logs_; }
  template <class... Values>
  void log(fmt::format_string<Values...> format, Values&&... values) const {
    if (logs_) print(fmt::format(format, std::forward<Values>(values)...));
  }
  /// Ends the run. The first failure is kept.
  template <class... Values>
  void fail(fmt::format_string<Values...> format, Values&&... values) {
    if (failure_ || ended_) return;
    failure_ = fmt::format(format, std::forward<Values>(values)...);
    log("FAILED: {}", *failure_);
  }
  [[nodiscard]] const std::optional<std::string>& failure() const { return failure_; }

  Rng rng;

 private:
  friend class Process;
  friend class Pipe;

  struct Event {
    Clock::time_point time;
    std::uint64_t number;
    Process* process;
    Callback callback;
  };

  struct Barrier {
    std::set<int> from;
    std::set<int> to;
    PacketFilter filter;
  };

  static Clock::time_point time_after(Seconds delay);
  void schedule(Clock::time_point time, Process* process, Callback callback);
  void print(const std::string& text) const;

  bool logs_;
  bool ended_ = false;
  Seconds typical_latency_;
  double straggling_;
  std::deque<Process> processes_;
  std::vector<Event> agenda_;
  std::multimap<std::uint64_t, Callback> countdowns_;
  std::list<Barrier> barriers_;
  std::vector<Callback> held_up_;
  std::uint64_t scheduled_ = 0;
  std::uint64_t events_ = 0;
  std::uint64_t digest_ = 0;
  std::optional<std::string> failure_;
};

}  // namespace troupe::sim
