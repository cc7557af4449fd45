#include "tests/simulation/job.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "tests/simulation/rank_process.hpp"
#include "tests/simulation/scenarios.hpp"

namespace troupe::sim {
namespace {

using namespace std::chrono_literals;

// Use a chip's built-in figures instead of this host's, so that a seed gives the same run on every machine.
const Platform& fixed_platform() {
  static const Platform platform = load_platform("Ascend910B");
  return platform;
}

}  // namespace

Job::Job(Simulator& its_simulator, std::optional<int> ranks, std::optional<RdmaFaults> rdma)
    : simulator(its_simulator), rdma_faults(rdma), plain_(ranks.has_value()), key_(simulator.rng.next_u64()) {
  Rng& rng = simulator.rng;
  const int size =
      ranks.value_or(rng.chance(0.02) ? rng.between(1, 17) : rng.pick({2, 3, 3, 4, 4, 5, 5, 6, 7}));
  const int host_size = plain_ ? 8 : rng.between(1, size);
  std::vector<int> hosts;
  for (int rank = 0; rank < size; ++rank) {
    hosts.push_back(rank / host_size);
    directory.roster.ranks.push_back({.address = {}, .host = hosts.back()});
  }
  group_.topology = Topology::discovered(hosts, std::vector(size, -1));
  group_.platform = fixed_platform();
  if (!plain_) {
    features_ = {.messages = rng.chance(0.5), .windows = rng.chance(0.08), .splits = rng.chance(0.1)};
    if (rdma) features_.windows = features_.direct_copies = true;
    group_.shares_memory = rng.chance(rdma ? 0.2 : 0.6);
    group_.strict = rng.chance(0.1);
    group_.platform.channel_depth = rng.pick({1, 2, 3, 4, 8});
    group_.platform.chunk_bytes = group_.platform.network_chunk_bytes =
        1024 * (features_.windows ? 16 : rng.pick({1, 1, 4}));
    if (features_.windows) {
      group_.round_trip = rng.pick({0.0, 0.0, 0.01});
    } else if (rng.chance(0.04)) {
      features_.large_chunks = true;
      group_.platform.chunk_bytes = group_.platform.network_chunk_bytes = PayloadBorrower::min_bytes;
    } else if (rng.chance(0.15)) {
      features_.bursts = true;
      use_small_limits();
    }
    directory.remote_medium = rdma ? Medium::rdma : rng.pick({Medium::device, Medium::socket});
    allow_minority = rng.chance(0.1);
    agrees_before_shrink = !allow_minority && rng.chance(0.2);
    faults_left_ = rng.pick({0, 1, 1, 1, 1, 2, 2, 2, 3, 3});
  }
  directory.local_medium = group_.shares_memory ? Medium::memory : directory.remote_medium;
  simulator.log("{}; channels are {} deep{}", group_.tuning_key(), group_.platform.channel_depth,
                allow_minority ? "; a minority may go on" : "");
  for (; running_ < size; ++running_)
    processes_.push_back(std::make_unique<RankProcess>(*this, simulator.spawn(), !plain_));
}

void Job::use_small_limits() {
  Rng& rng = simulator.rng;
  const std::size_t chunk = rng.pick({64, 256, 256});
  group_.platform.chunk_bytes = group_.platform.network_chunk_bytes = static_cast<double>(chunk);
  group_.platform.channel_depth = rng.pick({1, 1, 2, 8});
  if (rng.chance(0.2)) return;
  group_.overlap = {.calls = rng.pick<std::size_t>({2, 4, 128}),
                    .small_bytes = rng.pick<std::size_t>({0, 1024}),
                    .bulk_bytes = chunk * rng.pick({32, 64, 256})};
}

Job::~Job() { simulator.end(); }

void Job::run() {
  std::vector<int> everyone(processes_.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  CommunicatorHistory& first = history_of(0, everyone, false);
  for (const auto& rank_process : processes_) rank_process->start(first);
  if (plain_) {
    const auto reduced = [&, next = first.finished.begin()]() mutable {
      while (next != first.finished.end() && *next >= 2) ++next;
      return next == first.finished.end();
    };
    if (!simulator.run_until(reduced, timeout)) return simulator.fail("the job did not reduce");
    inject(JobFault::crash, *processes_[simulator.rng.below(2) * simulator.rng.below(processes_.size())]);
  }
  // Each of the three faults may be a lasting one that begins only when the one before it is over.
  const bool ended = simulator.run_until([this] { return running_ == 0; }, 4 * lasting_fault_time);
  for (const auto& rank_process : processes_) rank_process->check_at_end();
  if (!ended) simulator.fail("{} ranks never came to an end", running_);
  if (plain_ && !must_recover()) simulator.fail("the job ended before it had lost a rank");
  if (!must_recover()) return;
  for (const auto& rank_process : processes_) {
    if (is_untouched(*rank_process) && !rank_process->completed())
      simulator.fail("process {} should have gone on, but did not", rank_process->process.id);
  }
}

CommunicatorHistory& Job::history_of(std::uint64_t id, const std::vector<int>& members, bool is_child) {
  const std::pair key(id, members);
  if (const auto known = histories_.find(key); known != histories_.end()) return known->second;
  CommunicatorInfo group = group_;
  group.topology = group_.topology.subset(members);
  ScriptFeatures features = features_;
  features.splits = features.splits && !is_child;
  const std::uint64_t salt = std::accumulate(members.begin(), members.end(), key_ + id, hash_combine);
  // A plain job's first communicator gets enough barriers to be still running when a rank is killed.
  Script script =
      plain_ ? Script::plain(salt, group, id == 0 ? 100 : 1) : Script::generate(salt, group, features);
  simulator.log("communicator {:x} has processes {}", id, fmt::join(members, ", "));
  return histories_.emplace(key, CommunicatorHistory{id, members, std::move(group), std::move(script)})
      .first->second;
}

void Job::maybe_schedule_fault(bool recovering) {
  if (faults_left_ == 0 ||
      !simulator.rng.chance((recovering ? 0.5 : 0.25) / static_cast<double>(processes_.size())))
    return;
  --faults_left_;
  simulator.after_events(simulator.rng.below(simulator.rng.pick({3, 15}) * processes_.size()),
                         [this] { inject_random_fault(); });
}

void Job::inject_random_fault() {
  std::vector<RankProcess*> live;
  for (const auto& rank_process : processes_) {
    if (!rank_process->process.dead()) live.push_back(rank_process.get());
  }
  if (live.size() < 2) return;
  using enum JobFault;
  // Favour the lowest rank, because it leads a shrink.
  RankProcess& victim = *live[simulator.rng.chance(0.3) ? 0 : simulator.rng.below(live.size())];
  const JobFault fault = simulator.rng.chance(0.05)
                             ? simulator.rng.pick({lateness, absence})
                             : simulator.rng.pick({crash, crash, crash, crash, freeze, borderline_freeze,
                                                   partition, brief_outage, borderline_partition,
                                                   borderline_partition, abort, early_close, mismatch});
  inject(fault, victim);
}

void Job::inject(JobFault fault, RankProcess& victim) {
  static constexpr std::array names{"a crash",        "a freeze",
                                    "a partition",    "a borderline freeze",
                                    "a brief outage", "a borderline partition",
                                    "an abort",       "an early close",
                                    "a mismatch",     "lateness",
                                    "absence"};
  const int id = last_victim_ = victim.process.id;
  simulator.log("FAULT: {} strikes process {}", names.at(static_cast<std::size_t>(fault)), id);
  faults_.push_back(fault);
  const Seconds brief = simulator.rng.between(0s, peer_timeout / 4);
  const Seconds borderline =
      simulator.rng.between(peer_timeout, simulator.rng.pick({1.5, 5.0}) * peer_timeout);
  switch (fault) {
    case JobFault::crash: return victim.crash();
    case JobFault::freeze:
    case JobFault::borderline_freeze:
      unaccounted_for_.insert(id);
      return victim.process.pause(fault == JobFault::borderline_freeze ? borderline : lasting_fault_time);
    case JobFault::partition: return isolate(victim, lasting_fault_time);
    case JobFault::brief_outage:
      return simulator.rng.chance(0.5) ? victim.process.pause(brief) : isolate(victim, brief);
    case JobFault::borderline_partition: return isolate(victim, borderline);
    case JobFault::abort:
      if (simulator.rng.chance(0.3)) return victim.shrink_without_cause();
      if (victim.abort()) unaccounted_for_.insert(id);
      return;
    case JobFault::early_close: unaccounted_for_.insert(id); return victim.close_early();
    case JobFault::mismatch: return victim.pass_wrong_count();
    case JobFault::lateness: return victim.delay_next_call(1.4 * timeout);
    case JobFault::absence:
      for (const auto& each : processes_) {
        if (each.get() == &victim || simulator.rng.chance(0.4)) each->delay_last_barrier(1.4 * timeout);
      }
      return;
  }
}

// A partition that is not lasting may be partial: some ranks can still reach both sides.
void Job::isolate(RankProcess& victim, Seconds duration) {
  const bool lasts = duration == lasting_fault_time;
  const double bridging = lasts ? 0 : simulator.rng.pick({0.0, 0.5});
  std::set<int> with{victim.process.id};
  std::set<int> without;
  for (int id = 0; id < std::ssize(processes_); ++id) {
    if (id != victim.process.id && !simulator.rng.chance(bridging))
      (simulator.rng.chance(0.35) ? with : without).insert(id);
  }
  using enum PacketFilter;
  // Simulated links do not reconnect, so a reset always does harm. A brief outage therefore only drops
  // packets.
  const auto random_filter = [&] {
    return faults_.back() == JobFault::brief_outage ? delayed : simulator.rng.pick({delayed, rejected});
  };
  PacketFilter outward = random_filter();
  PacketFilter inward = random_filter();
  const bool one_way = simulator.rng.chance(0.3);
  if (one_way) (simulator.rng.chance(0.5) ? outward : inward) = open;
  static constexpr std::array names{"passed", "dropped", "rejected"};
  simulator.log("{} are cut off from {} for {:.3f} s: what they send is {}, and what they are sent is {}",
                fmt::join(with, ", "), fmt::join(without, ", "), duration.count(),
                names.at(static_cast<std::size_t>(outward)), names.at(static_cast<std::size_t>(inward)));
  const std::set<int>& lesser = with.size() < without.size() ? with : without;
  if (lasts) unaccounted_for_.insert(lesser.begin(), lesser.end());
  cut_one_way_ = cut_one_way_ || (one_way && lasts);
  simulator.partition(with, without, duration, outward, inward);
}

void simulate_job(Simulator& simulator, std::optional<int> ranks) { Job(simulator, ranks).run(); }

void simulate_rdma_job(Simulator& simulator, RdmaBug planted_bug) {
  const RdmaFaults faults{.break_chance = simulator.rng.pick({0.0, 0.03, 0.1, 0.1, 0.3}),
                          .refusal_chance = simulator.rng.pick({0.0, 0.0, 0.2}),
                          .planted_bug = planted_bug};
  Job(simulator, std::nullopt, faults).run();
}

}  // namespace troupe::sim
