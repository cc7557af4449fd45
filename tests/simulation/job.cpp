#include "tests/simulation/job.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "tests/simulation/player.hpp"
#include "tests/simulation/scenarios.hpp"

namespace troupe::sim {
namespace {

using namespace std::chrono_literals;

// A chip's figures are the same wherever this runs, as the host's are not.
const Platform& fixed_platform() {
  static const Platform platform = load_platform("Ascend910B");
  return platform;
}

}  // namespace

Job::Job(World& its_world, std::optional<int> ranks)
    : world(its_world), plain_(ranks.has_value()), key_(world.dice.roll()) {
  Dice& dice = world.dice;
  const int size =
      ranks.value_or(dice.chance(0.02) ? dice.between(1, 17) : dice.pick({2, 3, 3, 4, 4, 5, 5, 6, 7}));
  const int host_size = plain_ ? 8 : dice.between(1, size);
  std::vector<int> hosts;
  for (int rank = 0; rank < size; ++rank) {
    hosts.push_back(rank / host_size);
    directory.roster.ranks.push_back({.address = {}, .host = hosts.back()});
  }
  group_.topology = Topology::discovered(hosts, std::vector(size, -1));
  group_.platform = fixed_platform();
  if (!plain_) {
    repertoire_ = {.messages = dice.chance(0.5), .windows = dice.chance(0.08), .splits = dice.chance(0.1)};
    group_.shares_memory = dice.chance(0.6);
    group_.strict = dice.chance(0.1);
    group_.platform.channel_depth = dice.pick({1, 2, 3, 4, 8});
    group_.platform.chunk_bytes = group_.platform.network_chunk_bytes =
        1024 * (repertoire_.windows ? 16 : dice.pick({1, 1, 4}));
    allow_minority = dice.chance(0.1);
    faults_left_ = dice.pick({0, 1, 1, 1, 1, 2, 2, 2, 3, 3});
  }
  directory.local_medium = group_.shares_memory ? Medium::memory : Medium::socket;
  world.say("{}; channels are {} deep{}", group_.job(), group_.platform.channel_depth,
            allow_minority ? "; a minority may go on" : "");
  for (; running_ < size; ++running_)
    players_.push_back(std::make_unique<Player>(*this, world.spawn(), !plain_));
}

Job::~Job() { world.end(); }

void Job::run() {
  std::vector<int> everyone(players_.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  Chronicle& first = chronicle(0, everyone, false);
  for (const auto& player : players_) player->start(first);
  if (plain_) {
    const auto reduced = [&, next = first.finished.begin()]() mutable {
      while (next != first.finished.end() && *next >= 2) ++next;
      return next == first.finished.end();
    };
    if (!world.run_until(reduced, timeout)) return world.fail("the job did not reduce");
    inflict(Mishap::crash, *players_[world.dice.below(2) * world.dice.below(players_.size())]);
  }
  const bool ended = world.run_until([this] { return running_ == 0; }, 2 * long_after);
  for (const auto& player : players_) player->audit();
  if (!ended) world.fail("{} ranks never came to an end", running_);
  if (plain_ && !must_recover()) world.fail("the job ended before it had lost a rank");
  if (!must_recover()) return;
  for (const auto& player : players_) {
    if (is_untouched(*player) && !player->completed())
      world.fail("process {} should have gone on, but did not", player->process.id);
  }
}

Chronicle& Job::chronicle(std::uint64_t id, const std::vector<int>& members, bool is_child) {
  const std::pair key(id, members);
  if (const auto known = chronicles_.find(key); known != chronicles_.end()) return known->second;
  Group group = group_;
  group.topology = group_.topology.subset(members);
  Repertoire repertoire = repertoire_;
  repertoire.splits = repertoire.splits && !is_child;
  const std::uint64_t salt = std::accumulate(members.begin(), members.end(), key_ + id, hash_combine);
  // The first plain one goes on until a rank is lost.
  Script script =
      plain_ ? Script::plain(salt, group, id == 0 ? 100 : 1) : Script::improvise(salt, group, repertoire);
  world.say("communicator {:x} has processes {}", id, fmt::join(members, ", "));
  return chronicles_.emplace(key, Chronicle{id, members, std::move(group), std::move(script)}).first->second;
}

void Job::tempt_fate(bool recovering) {
  if (faults_left_ == 0 ||
      !world.dice.chance((recovering ? 0.5 : 0.25) / static_cast<double>(players_.size())))
    return;
  --faults_left_;
  world.after_events(world.dice.below(world.dice.pick({3, 15}) * players_.size()), [this] { strike(); });
}

void Job::strike() {
  std::vector<Player*> live;
  for (const auto& player : players_) {
    if (!player->process.dead()) live.push_back(player.get());
  }
  if (live.size() < 2) return;
  using enum Mishap;
  // The lowest rank leads a shrink.
  Player& victim = *live[world.dice.chance(0.3) ? 0 : world.dice.below(live.size())];
  const Mishap mishap = world.dice.chance(0.02)
                            ? lateness
                            : world.dice.pick({crash, crash, crash, crash, freeze, nap, partition, hiccup,
                                               relapse, relapse, abort, desertion, mismatch});
  inflict(mishap, victim);
}

void Job::inflict(Mishap mishap, Player& victim) {
  static constexpr std::array names{"a crash",   "a freeze", "a partition", "a nap",      "a hiccup",
                                    "a relapse", "an abort", "a desertion", "a mismatch", "lateness"};
  const int id = last_victim_ = victim.process.id;
  world.say("FAULT: {} strikes process {}", names.at(static_cast<std::size_t>(mishap)), id);
  mishaps_.push_back(mishap);
  const Seconds brief = world.dice.between(0s, peer_timeout / 4);
  const Seconds awkward = world.dice.between(peer_timeout, world.dice.pick({1.5, 5.0}) * peer_timeout);
  switch (mishap) {
    case Mishap::crash: return victim.crash();
    case Mishap::freeze:
    case Mishap::nap:
      doubtful_.insert(id);
      return victim.process.pause(mishap == Mishap::nap ? awkward : long_after);
    case Mishap::partition: return isolate(victim, long_after);
    case Mishap::hiccup: return world.dice.chance(0.5) ? victim.process.pause(brief) : isolate(victim, brief);
    case Mishap::relapse: return isolate(victim, awkward);
    case Mishap::abort:
      if (world.dice.chance(0.3)) return victim.lose_patience();
      if (victim.abort()) doubtful_.insert(id);
      return;
    case Mishap::desertion: doubtful_.insert(id); return victim.desert();
    case Mishap::mismatch: return victim.blunder();
    case Mishap::lateness: return victim.dawdle(1.4 * timeout);
  }
}

// A short partition may leave some ranks in touch with both sides.
void Job::isolate(Player& victim, Seconds duration) {
  const bool lasts = duration == long_after;
  const double bridging = lasts ? 0 : world.dice.pick({0.0, 0.5});
  std::set<int> with{victim.process.id};
  std::set<int> without;
  for (int id = 0; id < std::ssize(players_); ++id) {
    if (id != victim.process.id && !world.dice.chance(bridging))
      (world.dice.chance(0.35) ? with : without).insert(id);
  }
  using enum Passage;
  // A reset is never harmless, since the simulated links do not reopen.
  const auto some_passage = [&] {
    return mishaps_.back() == Mishap::hiccup ? dropped : world.dice.pick({dropped, rejected});
  };
  Passage outward = some_passage();
  Passage inward = some_passage();
  const bool one_way = world.dice.chance(0.3);
  if (one_way) (world.dice.chance(0.5) ? outward : inward) = open;
  static constexpr std::array names{"passed", "dropped", "rejected"};
  world.say("{} are cut off from {} for {:.3f} s: what they send is {}, and what they are sent is {}",
            fmt::join(with, ", "), fmt::join(without, ", "), duration.count(),
            names.at(static_cast<std::size_t>(outward)), names.at(static_cast<std::size_t>(inward)));
  const std::set<int>& lesser = with.size() < without.size() ? with : without;
  if (lasts) doubtful_.insert(lesser.begin(), lesser.end());
  cut_one_way_ = cut_one_way_ || (one_way && lasts);
  world.partition(with, without, duration, outward, inward);
}

void simulate_job(World& world, std::optional<int> ranks) { Job(world, ranks).run(); }

}  // namespace troupe::sim
