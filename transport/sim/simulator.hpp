// The core of the deterministic simulation: virtual time, a queue of events, and simulated processes. One
// thread runs all events, in an order that depends only on the seed, so any failure can be replayed.
// tests/simulation/ runs the real code of ranks and gateways on it, and Pipe (pipe.hpp) supplies the
// connections.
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
#include "messages/hash.hpp"
#include "transport/sim/rng.hpp"

namespace troupe::sim {

class Pipe;
class Simulator;

using Callback = std::function<void()>;

/// What the network does to the packets from one process to another:
/// - `open`: delivers them, as there is no partition.
/// - `delayed`: delivers them after the partition heals, as TCP does by retransmitting.
/// - `rejected`: resets the sender's end of the connection, as a firewall may.
enum class PacketFilter : std::uint8_t { open, delayed, rejected };

/// A simulated operating-system process, such as a rank or a gateway. Its code runs as callbacks, and a test
/// can pause or kill it.
///
/// A real event loop first polls its connections and timers, and then handles the work that they have queued.
/// Here, callbacks stand for the first step, and the hook `on_loop_turn` for the second.
class Process {
 public:
  Process(Simulator& its_simulator, int number) : simulator(its_simulator), id(number) {}

  /// Runs `callback` in this process after `delay`. It runs later if the process is paused then, and never if
  /// it is dead.
  void after(Seconds delay, Callback callback);
  /// Schedules a call of `on_loop_turn` after a short random delay, unless one is already scheduled.
  void wake();
  /// Sets the single timer of the process's event loop, replacing any earlier setting.
  void set_timer(Clock::time_point due, Callback on_timer);

  /// Freezes the process for that long, as SIGSTOP would. Pauses may overlap.
  void pause(Seconds duration);
  /// Kills the process and closes its connections. If `abruptly`, the last packets that it sent may be lost.
  void die(bool abruptly);
  /// After `die`, reports a hang-up at once to this process's own end of each connection. The test calls it
  /// when it tears down the dead process's objects. Its links run no more events, and would otherwise wait
  /// for ever for their connections to end. The peers learn of the death from `die`.
  void end_readers();
  [[nodiscard]] bool dead() const { return dead_; }
  /// Whether the process is provably dead, as a real one is once the kernel has freed its sockets. That
  /// follows `die` by up to 80 ms. SimNetwork reveals it only to the ranks of the same host.
  [[nodiscard]] bool reaped() const { return dead_ && Clock::now() >= reaped_at_; }
  /// This process's ends of the connections that still exist.
  [[nodiscard]] std::vector<std::shared_ptr<Pipe>> pipes() const;

  Simulator& simulator;
  const int id;
  /// The test that makes the process sets this to run the process's event loop. It is called after each
  /// callback, except that it is sometimes put off at random, so that several callbacks share one turn.
  Callback on_loop_turn;

 private:
  friend class Pipe;
  friend class Simulator;

  /// Runs a callback that is due, unless the process is dead or paused. Null stands for a `wake`.
  void run_callback(Callback callback);

  std::vector<std::weak_ptr<Pipe>> pipes_;
  /// The callbacks that fell due while the process was paused.
  std::vector<Callback> backlog_;
  Callback on_timer_;
  Clock::time_point reaped_at_;
  /// Counts the calls of `set_timer`, so that the event of a replaced timer does nothing.
  std::uint64_t timer_generation_ = 0;
  /// How many pauses are in effect.
  int pauses_ = 0;
  /// A `wake` is scheduled and has not run yet.
  bool wake_pending_ = false;
  bool dead_ = false;
};

/// One simulated run. Only one may exist at a time, because `Clock::now()` returns its virtual time.
class Simulator {
 public:
  /// If `logs` is true, `log` prints to standard error.
  Simulator(std::uint64_t seed, bool logs);
  Simulator(const Simulator&) = delete;
  Simulator& operator=(const Simulator&) = delete;
  ~Simulator() { end(); }

  /// Adds a process, which lives as long as the simulator. Ids count from 0.
  Process& spawn() { return processes_.emplace_back(*this, static_cast<int>(processes_.size())); }

  /// Runs `callback` after `delay`, outside any process.
  void after(Seconds delay, Callback callback) { schedule(time_after(delay), nullptr, std::move(callback)); }
  /// Runs `callback` after `count` more events. Use it to inject a fault in the middle of a burst of
  /// activity, however little virtual time that takes.
  void after_events(int count, Callback callback) {
    countdowns_.emplace(events_ + count, std::move(callback));
  }
  /// Runs events until `done` returns true. Returns false if `fail` was called, or if the events ran out,
  /// `limit` of virtual time passed, or about 100,000 events for each process ran first. The last limit
  /// catches processes that keep each other busy while no time passes.
  bool run_until(const std::function<bool()>& done, Seconds limit);
  /// Discards all scheduled events, and ignores any that are scheduled later.
  void end();

  /// A random delay for a packet. It is usually near this run's typical latency, and occasionally much
  /// longer.
  Seconds latency();
  /// A random delay between waking a thread and the thread running.
  Seconds wake_delay();

  /// Partitions two sets of process ids for `duration`. `outward` applies to packets from `one` to `other`,
  /// and `inward` to packets in the opposite direction.
  void partition(std::set<int> one, std::set<int> other, Seconds duration,
                 PacketFilter outward = PacketFilter::delayed, PacketFilter inward = PacketFilter::delayed);
  /// The filter that applies now. Where partitions overlap, `rejected` wins over `delayed`.
  [[nodiscard]] PacketFilter filter(const Process& from, const Process& to) const;
  [[nodiscard]] bool is_partitioned(const Process& from, const Process& to) const {
    return filter(from, to) != PacketFilter::open;
  }
  /// Runs `callback` once, shortly after any partition heals. Others may then still be in effect.
  void when_healed(Callback callback) { awaiting_heal_.push_back(std::move(callback)); }

  /// Mixes `value` into the run's digest, which also covers the time and the process of every event. Tests
  /// compare the digests of two runs of one seed, to prove that the simulation is deterministic.
  void add_to_digest(std::uint64_t value) { digest_ = hash_combine(digest_, value); }
  [[nodiscard]] std::uint64_t digest() const { return digest_; }
  /// How many events have run.
  [[nodiscard]] std::uint64_t events() const { return events_; }
  /// The virtual time since the start of the run.
  [[nodiscard]] Seconds age() const;

  [[nodiscard]] bool logs() const { return logs_; }
  /// Prints a line with the virtual time, if logging is on.
  template <class... Values>
  void log(fmt::format_string<Values...> format, Values&&... values) const {
    if (logs_) print(fmt::format(format, std::forward<Values>(values)...));
  }
  /// Reports a failed check, which makes `run_until` return. Only the first failure is kept.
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
    /// Orders events that have the same time: the one that was scheduled first runs first.
    std::uint64_t number;
    /// Null for an event outside any process.
    Process* process;
    Callback callback;
  };

  /// One direction of a partition.
  struct PartitionRule {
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
  /// The probability that a packet or a wake-up takes much longer than usual. The seed chooses it.
  double straggler_chance_;
  std::deque<Process> processes_;
  /// A heap with the earliest event on top.
  std::vector<Event> event_queue_;
  /// The callbacks of `after_events`, by the count of events at which each runs.
  std::multimap<std::uint64_t, Callback> countdowns_;
  std::list<PartitionRule> partition_rules_;
  std::vector<Callback> awaiting_heal_;
  std::uint64_t scheduled_ = 0;
  std::uint64_t events_ = 0;
  std::uint64_t digest_ = 0;
  std::optional<std::string> failure_;
};

}  // namespace troupe::sim
