// A simulated job: several ranks that run a script of calls while faults are injected. job.cpp sets the job
// up and injects the faults, and job_checks.cpp checks the outcome of each call. After a failure the ranks
// "shrink": the survivors agree on a new communicator without the failed ranks, and run a new script on it.
#pragma once

#include "tests/simulation/script.hpp"
#include "transport/sim/sim_network.hpp"

namespace troupe::sim {

class RankProcess;

/// The faults that can be injected into a rank.
enum class JobFault : std::uint8_t {
  crash,                 // The process dies.
  freeze,                // The process is paused until the other ranks have long finished.
  partition,             // The network is split until the other ranks have long finished.
  borderline_freeze,     // A freeze that ends at about the time when the peers notice it.
  brief_outage,          // A pause or a partition that is too short to fail any call.
  borderline_partition,  // A partition that heals at about the time when the peers notice it.
  abort,                 // The rank aborts its communicator, or calls shrink though nothing has failed.
  early_close,           // The rank closes its communicator before the end of the script.
  mismatch,              // The rank passes a wrong count to a collective.
  lateness,              // The rank delays a call until after the others' deadline.
  absence,               // The rank and some others are that late for the last barrier of their script.
};

/// One communicator of the job, and what its ranks have done on it so far. The checks use this record.
struct CommunicatorHistory {
  std::uint64_t id = 0;
  /// The simulated process of each rank.
  std::vector<int> members;
  /// The number of ranks and their topology, from which the script's algorithms are chosen.
  CommunicatorInfo group;
  Script script;
  /// The number of collective calls that each rank has started, and has finished successfully with no gap.
  std::vector<std::uint64_t> started = std::vector<std::uint64_t>(members.size());
  std::vector<std::uint64_t> finished = started;
  /// The calls that have succeeded ahead of an earlier one, as pairs of a rank and the call's number.
  std::set<std::pair<int, std::uint64_t>> finished_early{};
  /// The ranks that have called shrink.
  std::set<int> shrinking{};
  /// The new membership that each rank got from a successful shrink.
  std::map<int, ShrinkDecision> decisions{};
  /// The same for each of the two calls of `agree`.
  std::array<std::map<int, ShrinkDecision>, 2> agreements{};
  /// Some rank finished the script, and therefore left without taking part in any later shrink.
  bool completed = false;
  /// Some rank stopped in the middle of the script.
  bool failed = false;
};

/// Owns the processes of one simulated job, injects random faults into them, and reports a wrong outcome
/// through `Simulator::fail`.
class Job {
 public:
  /// How long a rank may be silent before its peers take it for failed.
  static constexpr Seconds peer_timeout{0.5};
  /// The deadline of each collective call.
  static constexpr Seconds timeout{6};
  /// How long a `freeze` or a `partition` lasts.
  static constexpr Seconds lasting_fault_time{60};

  /// Without `ranks`, the seed decides the job's size, calls and faults. With `ranks`, the job has that size
  /// and a fixed ("plain") course: it reduces, loses one rank, shrinks and reduces again. With `rdma`, the
  /// job uses windows, and its links between hosts are RDMA links with those faults.
  Job(Simulator& its_simulator, std::optional<int> ranks, std::optional<RdmaFaults> rdma = std::nullopt);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  void run();

  // `RankProcess` calls the functions below.

  /// Returns the record of a communicator, and makes the record and its script on the first call. `members`
  /// are process ids. `is_child` is true for a communicator that a split made.
  CommunicatorHistory& history_of(std::uint64_t id, const std::vector<int>& members, bool is_child);
  /// Called when a rank is about to act, to give a fault a chance to follow shortly. Faults are more likely
  /// if the rank is `recovering` from an earlier one.
  void maybe_schedule_fault(bool recovering);
  /// Checks that the faults so far can explain how a call ended.
  void check_call(const CommunicatorHistory& communicator, int rank, const CheckedCall& call);
  /// Checks that a rank's shrink agrees with those of the other survivors.
  void check_shrink(CommunicatorHistory& communicator, int rank, const ShrinkDecision& decision);
  /// Checks the result of an `agree` against the `others`, and adds it to them.
  void check_agreement(const CommunicatorHistory& communicator, std::map<int, ShrinkDecision>& others,
                       int rank, const ShrinkDecision& decision);
  /// Called when a process begins the delay that an `absence` gave it.
  void note_absence(int process) { absent_.insert(process); }
  /// Called when a rank's program has ended.
  void note_exit() { --running_; }

  Simulator& simulator;
  /// Where the ranks' simulated networks find each other.
  NetworkDirectory directory;
  /// Whether this run's shrinks may succeed without a majority of the ranks.
  bool allow_minority = false;
  /// Whether the ranks call `agree` before each shrink.
  bool agrees_before_shrink = false;
  /// Empty unless the job uses RDMA. These faults excuse no failed call.
  const std::optional<RdmaFaults> rdma_faults;

 private:
  /// Makes the chunks and the limits on overlapping calls so small that a short script reaches the limits.
  void use_small_limits();
  void inject_random_fault();
  void inject(JobFault fault, RankProcess& victim);
  /// Partitions the network, with the victim and some random ranks on one side.
  void isolate(RankProcess& victim, Seconds duration);
  [[nodiscard]] std::size_t count(JobFault fault) const { return std::ranges::count(faults_, fault); }
  /// Whether the faults so far are all too brief to excuse a failed call.
  [[nodiscard]] bool harmless() const { return count(JobFault::brief_outage) == faults_.size(); }
  /// Checks a rank's decision against the `others` of the same agreement, and adds it to them.
  void compare_decisions(const CommunicatorHistory& communicator, std::map<int, ShrinkDecision>& others,
                         int rank, const ShrinkDecision& decision);
  /// Checks that a failed call's error names the victim of the job's only fault.
  void check_culprit(const CheckedCall& call);
  /// Checks that a barrier's timeout names every rank that has not entered the barrier.
  void check_late_ranks(const CommunicatorHistory& communicator, const CheckedCall& call);
  [[nodiscard]] bool share_host(int process, int other) const;
  /// Whether the process has neither crashed nor been put in `unaccounted_for_`.
  [[nodiscard]] bool is_untouched(const RankProcess& rank_process) const;
  /// Whether every untouched rank is required to finish a script. That depends on the faults so far, which
  /// may, for example, have left too few ranks for a shrink.
  [[nodiscard]] bool must_recover() const;

  bool plain_;
  /// Seeds the scripts.
  std::uint64_t key_;
  CommunicatorInfo group_;
  ScriptFeatures features_;
  std::map<std::pair<std::uint64_t, std::vector<int>>, CommunicatorHistory> histories_;
  std::vector<std::unique_ptr<RankProcess>> processes_;
  int running_ = 0;

  int faults_left_ = 0;
  std::vector<JobFault> faults_;
  int last_victim_ = 0;
  std::set<int> absent_;
  /// Processes that a fault has taken out without proof of their death, as a freeze does. They might still be
  /// running, so they count against the majority that a shrink needs.
  std::set<int> unaccounted_for_;
  /// There is a lasting one-way partition. A rank that receives nothing can then still report a healthy rank
  /// as silent, and the others believe the report.
  bool cut_one_way_ = false;
};

}  // namespace troupe::sim
