#include "transport/sim/world.hpp"

#include <algorithm>
#include <cstdio>
#include <tuple>
#include <utility>

#include "transport/sim/pipe.hpp"
#include "transport/sockets/keys.hpp"

namespace troupe::sim {
namespace {

using namespace std::chrono_literals;

// Not zero, which the actors take for a time that was never set.
constexpr Clock::time_point dawn{24h};
Clock::time_point present = dawn;
Dice entropy(0);

constexpr auto is_later = [](const auto& one, const auto& other) {
  return std::tie(one.time, one.number) > std::tie(other.time, other.number);
};

}  // namespace

// The linker sends the calls of steady_clock::now here: see CMakeLists.txt.
Clock::time_point virtual_now() noexcept asm("__wrap__ZNSt6chrono3_V212steady_clock3nowEv");
Clock::time_point virtual_now() noexcept { return present; }

// And those of random_digest. An identity's digits decide the length of a journal record, and so where a
// power cut tears it.
Digest seeded_digest() asm("__wrap__ZN6troupe13random_digestEv");
Digest seeded_digest() {
  Digest digest;
  for (unsigned char& byte : digest) byte = static_cast<unsigned char>(entropy.roll());
  return digest;
}

void Process::after(Seconds delay, Deed deed) {
  world.schedule(World::time_after(delay), this, std::move(deed));
}

// An event without a deed stands for `settle`.
void Process::wake() {
  if (!std::exchange(awake_, true)) after(world.reaction(), nullptr);
}

void Process::set_timer(Clock::time_point due, Deed ring) {
  ring_ = std::move(ring);
  after(due - present + world.reaction(), [this, timer = ++timers_] {
    if (timer == timers_) std::exchange(ring_, nullptr)();
  });
}

void Process::perform(Deed deed) {
  if (dead_) return;
  if (pauses_ > 0) return backlog_.push_back(std::move(deed));
  if (!deed) {
    awake_ = false;
  } else {
    deed();
    if (awake_ || world.dice.chance(0.25)) return wake();
  }
  if (settle && !dead_) settle();
}

void Process::pause(Seconds duration) {
  ++pauses_;
  world.after(duration, [this] {
    if (--pauses_ > 0) return;
    world.say("process {} goes on", id);
    for (Deed& deed : std::exchange(backlog_, {})) after(world.reaction(), std::move(deed));
  });
}

void Process::die(bool abruptly) {
  if (std::exchange(dead_, true)) return;
  reaped_at_ = World::time_after(world.dice.chance(0.2) ? Seconds(80ms) : world.reaction());
  for (const auto& pipe : pipes()) pipe->hang_up(abruptly && world.dice.chance(0.5));
}

void Process::unplug() {
  for (const auto& pipe : pipes()) pipe->unplug();
}

std::vector<std::shared_ptr<Pipe>> Process::pipes() const {
  std::vector<std::shared_ptr<Pipe>> open;
  for (const auto& pipe : pipes_) {
    if (!pipe.expired()) open.push_back(pipe.lock());
  }
  return open;
}

World::World(std::uint64_t seed, bool logs)
    : dice(seed),
      logs_(logs),
      typical_latency_(dice.pick<Seconds>({2us, 30us, 500us})),
      straggling_(dice.pick({0.0, 0.02, 0.2})) {
  present = dawn;
  entropy = Dice(~seed);
}

Clock::time_point World::time_after(Seconds delay) {
  return present + std::chrono::ceil<Clock::duration>(std::max(delay, Seconds::zero()));
}

void World::schedule(Clock::time_point time, Process* process, Deed deed) {
  if (ended_) return;
  agenda_.push_back({time, ++scheduled_, process, std::move(deed)});
  std::ranges::push_heap(agenda_, is_later);
}

bool World::run_until(const std::function<bool()>& done, Seconds limit) {
  const Clock::time_point deadline = time_after(limit);
  // Actors that keep each other busy while no time passes would never reach the deadline.
  const std::uint64_t most_events = events_ + 100'000 * (processes_.size() + 10);
  while (!failure_ && !done()) {
    if (agenda_.empty() || agenda_.front().time > deadline || events_ > most_events) return false;
    std::ranges::pop_heap(agenda_, is_later);
    Event event = std::move(agenda_.back());
    agenda_.pop_back();
    present = event.time;
    witness(present.time_since_epoch().count() * 4096 + (event.process != nullptr ? event.process->id : -1));
    event.process != nullptr ? event.process->perform(std::move(event.deed)) : event.deed();
    for (++events_; !countdowns_.empty() && countdowns_.begin()->first <= events_;)
      countdowns_.extract(countdowns_.begin()).mapped()();
  }
  return !failure_;
}

void World::end() {
  ended_ = true;
  logs_ = false;
  agenda_.clear();
  countdowns_.clear();
  held_up_.clear();
  for (Process& process : processes_) process.backlog_.clear();
}

Seconds World::latency() {
  return dice.between(0s, dice.chance(straggling_) ? Seconds(5ms) : 2 * typical_latency_);
}

Seconds World::reaction() { return dice.between(0s, dice.chance(straggling_) ? Seconds(1ms) : 20us); }

void World::partition(std::set<int> one, std::set<int> other, Seconds duration, Passage outward,
                      Passage inward) {
  const auto out = barriers_.insert(barriers_.end(), {one, other, outward});
  const auto in = barriers_.insert(barriers_.end(), {std::move(other), std::move(one), inward});
  after(duration, [this, out, in] {
    say("a partition heals");
    barriers_.erase(out);
    barriers_.erase(in);
    for (Deed& deed : std::exchange(held_up_, {})) after(latency(), std::move(deed));
  });
}

Passage World::passage(const Process& from, const Process& to) const {
  Passage worst = Passage::open;
  for (const Barrier& barrier : barriers_) {
    if (barrier.from.contains(from.id) && barrier.to.contains(to.id))
      worst = std::max(worst, barrier.passage);
  }
  return worst;
}

Seconds World::age() const { return present - dawn; }

void World::print(const std::string& text) const {
  fmt::print(stderr, "{:11.6f} s  {}\n", age().count(), text);
}

}  // namespace troupe::sim
