#include "transport/sim/simulator.hpp"

#include <algorithm>
#include <cstdio>
#include <tuple>
#include <utility>

#include "transport/sim/pipe.hpp"
#include "transport/sockets/keys.hpp"

namespace troupe::sim {
namespace {

using namespace std::chrono_literals;

// Virtual time does not start at zero, because the actors use zero for a time that was never set.
constexpr Clock::time_point start_time{24h};
Clock::time_point current_time = start_time;
Rng entropy(0);

constexpr auto is_later = [](const auto& one, const auto& other) {
  return std::tie(one.time, one.number) > std::tie(other.time, other.number);
};

}  // namespace

// The linker redirects calls of steady_clock::now to this function: see CMakeLists.txt.
Clock::time_point virtual_now() noexcept asm("__wrap__ZNSt6chrono3_V212steady_clock3nowEv");
Clock::time_point virtual_now() noexcept { return current_time; }

// The linker also redirects random_digest. Random ids must replay too, because an id's digits decide the
// length of a journal record, and so where a power cut tears it.
Digest seeded_digest() asm("__wrap__ZN6troupe13random_digestEv");
Digest seeded_digest() {
  Digest digest;
  for (unsigned char& byte : digest) byte = static_cast<unsigned char>(entropy.next_u64());
  return digest;
}

void Process::after(Seconds delay, Callback callback) {
  simulator.schedule(Simulator::time_after(delay), this, std::move(callback));
}

// An event with a null callback only runs `on_loop_turn`.
void Process::wake() {
  if (!std::exchange(wake_pending_, true)) after(simulator.wake_delay(), nullptr);
}

void Process::set_timer(Clock::time_point due, Callback on_timer) {
  on_timer_ = std::move(on_timer);
  after(due - current_time + simulator.wake_delay(), [this, timer = ++timer_generation_] {
    if (timer == timer_generation_) std::exchange(on_timer_, nullptr)();
  });
}

void Process::run_callback(Callback callback) {
  if (dead_) return;
  if (pauses_ > 0) return backlog_.push_back(std::move(callback));
  if (!callback) {
    wake_pending_ = false;
  } else {
    callback();
    if (wake_pending_ || simulator.rng.chance(0.25)) return wake();
  }
  if (on_loop_turn && !dead_) on_loop_turn();
}

void Process::pause(Seconds duration) {
  ++pauses_;
  simulator.after(duration, [this] {
    if (--pauses_ > 0) return;
    simulator.log("process {} goes on", id);
    for (Callback& callback : std::exchange(backlog_, {})) after(simulator.wake_delay(), std::move(callback));
  });
}

void Process::die(bool abruptly) {
  if (std::exchange(dead_, true)) return;
  reaped_at_ = Simulator::time_after(simulator.rng.chance(0.2) ? Seconds(80ms) : simulator.wake_delay());
  for (const auto& pipe : pipes()) pipe->hang_up(abruptly && simulator.rng.chance(0.5));
}

void Process::end_readers() {
  for (const auto& pipe : pipes()) pipe->end_readers();
}

std::vector<std::shared_ptr<Pipe>> Process::pipes() const {
  std::vector<std::shared_ptr<Pipe>> open;
  for (const auto& pipe : pipes_) {
    if (!pipe.expired()) open.push_back(pipe.lock());
  }
  return open;
}

Simulator::Simulator(std::uint64_t seed, bool logs)
    : rng(seed),
      logs_(logs),
      typical_latency_(rng.pick<Seconds>({2us, 30us, 500us})),
      straggler_chance_(rng.pick({0.0, 0.02, 0.2})) {
  current_time = start_time;
  entropy = Rng(~seed);
}

Clock::time_point Simulator::time_after(Seconds delay) {
  return current_time + std::chrono::ceil<Clock::duration>(std::max(delay, Seconds::zero()));
}

void Simulator::schedule(Clock::time_point time, Process* process, Callback callback) {
  if (ended_) return;
  event_queue_.push_back({time, ++scheduled_, process, std::move(callback)});
  std::ranges::push_heap(event_queue_, is_later);
}

bool Simulator::run_until(const std::function<bool()>& done, Seconds limit) {
  const Clock::time_point deadline = time_after(limit);
  // Also limit the number of events, because actors that keep each other busy while no time passes would
  // never reach the deadline.
  const std::uint64_t max_events = events_ + 100'000 * (processes_.size() + 10);
  while (!failure_ && !done()) {
    if (event_queue_.empty() || event_queue_.front().time > deadline || events_ > max_events) return false;
    std::ranges::pop_heap(event_queue_, is_later);
    Event event = std::move(event_queue_.back());
    event_queue_.pop_back();
    current_time = event.time;
    add_to_digest(current_time.time_since_epoch().count() * 4096 +
                  (event.process != nullptr ? event.process->id : -1));
    event.process != nullptr ? event.process->run_callback(std::move(event.callback)) : event.callback();
    for (++events_; !countdowns_.empty() && countdowns_.begin()->first <= events_;)
      countdowns_.extract(countdowns_.begin()).mapped()();
  }
  return !failure_;
}

void Simulator::end() {
  ended_ = true;
  logs_ = false;
  event_queue_.clear();
  countdowns_.clear();
  awaiting_heal_.clear();
  for (Process& process : processes_) process.backlog_.clear();
}

Seconds Simulator::latency() {
  return rng.between(0s, rng.chance(straggler_chance_) ? Seconds(5ms) : 2 * typical_latency_);
}

Seconds Simulator::wake_delay() {
  return rng.between(0s, rng.chance(straggler_chance_) ? Seconds(1ms) : 20us);
}

void Simulator::partition(std::set<int> one, std::set<int> other, Seconds duration, PacketFilter outward,
                          PacketFilter inward) {
  const auto out = partition_rules_.insert(partition_rules_.end(), {one, other, outward});
  const auto in = partition_rules_.insert(partition_rules_.end(), {std::move(other), std::move(one), inward});
  after(duration, [this, out, in] {
    log("a partition heals");
    partition_rules_.erase(out);
    partition_rules_.erase(in);
    for (Callback& callback : std::exchange(awaiting_heal_, {})) after(latency(), std::move(callback));
  });
}

PacketFilter Simulator::filter(const Process& from, const Process& to) const {
  PacketFilter worst = PacketFilter::open;
  for (const PartitionRule& rule : partition_rules_) {
    if (rule.from.contains(from.id) && rule.to.contains(to.id)) worst = std::max(worst, rule.filter);
  }
  return worst;
}

Seconds Simulator::age() const { return current_time - start_time; }

void Simulator::print(const std::string& text) const {
  fmt::print(stderr, "{:11.6f} s  {}\n", age().count(), text);
}

}  // namespace troupe::sim
