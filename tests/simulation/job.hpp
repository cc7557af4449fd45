// A simulated job: its ranks, the faults that strike them, and what must hold in spite of those.
#pragma once

#include "tests/simulation/script.hpp"
#include "transport/sim/sim_network.hpp"

namespace troupe::sim {

class RankProcess;

enum class JobFault : std::uint8_t {
  crash,
  freeze,                // until the others have long finished
  partition,             // likewise
  borderline_freeze,     // a freeze that ends at about the time when it is noticed
  brief_outage,          // a pause or a partition, too short to harm anything
  borderline_partition,  // a partition that heals at about the time when it is noticed
  abort,                 // or the rank calls shrink with no cause
  early_close,           // the rank closes its communicator early
  mismatch,
  lateness,
};

/// What its ranks have done on one communicator.
struct CommunicatorHistory {
  std::uint64_t id = 0;
  /// The process of each rank.
  std::vector<int> members;
  Group group;
  Script script;
  /// Collective calls, by rank.
  std::vector<std::uint64_t> started = std::vector<std::uint64_t>(members.size());
  std::vector<std::uint64_t> finished = started;
  std::set<int> shrinking{};
  /// What each rank that went on had agreed to.
  std::map<int, ShrinkDecision> accords{};
  /// Some rank got through its script, and so left without waiting for a shrink.
  bool completed = false;
  bool failed = false;
};

class Job {
 public:
  static constexpr Seconds peer_timeout{0.5};
  static constexpr Seconds timeout{6};
  static constexpr Seconds long_after{60};

  /// With `ranks`, the job is a plain one: it reduces, loses a rank, shrinks and reduces again.
  Job(Simulator& its_simulator, std::optional<int> ranks);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  void run();

  // For its players.
  CommunicatorHistory& history_of(std::uint64_t id, const std::vector<int>& members, bool is_child);
  /// A rank is about to do something, and a fault may follow shortly.
  void maybe_schedule_fault(bool recovering);
  void check_call(const CommunicatorHistory& communicator, int rank, const CheckedCall& call);
  void check_shrink(CommunicatorHistory& communicator, int rank, const ShrinkDecision& decision);
  void note_exit() { --running_; }

  Simulator& simulator;
  NetworkDirectory directory;
  bool allow_minority = false;

 private:
  void inject_random_fault();
  void inject(JobFault fault, RankProcess& victim);
  void isolate(RankProcess& victim, Seconds duration);
  [[nodiscard]] std::size_t count(JobFault fault) const { return std::ranges::count(faults_, fault); }
  [[nodiscard]] bool harmless() const { return count(JobFault::brief_outage) == faults_.size(); }
  void check_culprit(const CheckedCall& call);
  [[nodiscard]] bool share_host(int process, int other) const;
  [[nodiscard]] bool is_untouched(const RankProcess& rank_process) const;
  [[nodiscard]] bool must_recover() const;

  bool plain_;
  std::uint64_t key_;
  Group group_;
  ScriptFeatures features_;
  std::map<std::pair<std::uint64_t, std::vector<int>>, CommunicatorHistory> histories_;
  std::vector<std::unique_ptr<RankProcess>> processes_;
  int running_ = 0;

  int faults_left_ = 0;
  std::vector<JobFault> faults_;
  int last_victim_ = 0;
  /// The processes that may count against a quorum.
  std::set<int> unaccounted_for_;
  /// A rank that cannot hear can still tell the others that a healthy rank is silent, and they believe it.
  bool cut_one_way_ = false;
};

}  // namespace troupe::sim
