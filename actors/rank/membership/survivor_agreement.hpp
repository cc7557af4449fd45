// Survivors agree on who they are. This is one round of Paxos, in which a leader's ballot is its rank.
//
// Each follows the lowest rank that it believes alive. That one waits for all the others whom it believes
// alive, proposes them or else what an earlier leader proposed, and decides when they have accepted. It needs
// them to outnumber the other ranks, so that the two sides of a partition cannot both decide. A rank is left
// out of that count only on proof that it has departed, which the leader or one of its followers must have.
#pragma once

#include <set>

#include "actors/rank/membership/failure_detector.hpp"

namespace troupe {

/// What its functions throw ends the attempt.
class SurvivorAgreement {
 public:
  SurvivorAgreement(Ports& ports, FailureDetector& health) : ports_(ports), health_(health) {}

  /// At any time: others may have begun before this rank has even failed.
  void hear(int from, const Notice& notice);
  void begin(std::uint64_t finished, bool allow_minority);
  /// Does what the news so far allows. Null until the survivors have agreed. If `out_of_time`, it does not
  /// wait for proof of a death.
  const ShrinkDecision* advance(bool out_of_time);
  /// Lets the others go on without this rank.
  void give_up();
  /// Until it has, no group can have counted on this rank to go on.
  [[nodiscard]] bool has_voted() const { return own_.proposer >= 0 || decided_; }
  /// The ranks whose turn it is.
  [[nodiscard]] std::vector<int> awaited() const;
  /// Another rank leads, and has summoned this one.
  [[nodiscard]] bool leader_has_begun() const { return callers_.contains(leader_); }

 private:
  [[nodiscard]] bool alive(int rank) const {
    return health_.of(rank) == FailureDetector::Standing::alive && !health_.departed().contains(rank);
  }
  void tell(int rank, const Notice& notice) { ports_.at(Lane::control, rank).notify(notice); }
  void check(const ShrinkDecision& decision, int from) const;
  void answer_those_left_behind();
  void follow();
  void report_departures();
  void lead(bool out_of_time);
  [[nodiscard]] std::vector<int> band() const;
  /// The ranks that are not with the leader, and may be alive.
  [[nodiscard]] std::vector<int> unaccounted_for() const;
  [[nodiscard]] bool expects_proof(const std::vector<int>& ranks) const;
  /// False while the proof that it needs may still come. Throws once it cannot.
  bool has_quorum(bool out_of_time);

  Ports& ports_;
  FailureDetector& health_;
  bool allow_minority_ = false;
  /// -1 before it has begun; the number of ranks once it is over.
  int leader_ = -1;
  /// What it tells each new leader.
  LeaderPromise own_;
  std::set<int> callers_;
  std::optional<ShrinkDecision> decided_;
  /// How many departed ranks the present leader has been told of.
  std::size_t departures_reported_ = 0;

  // As the leader.
  std::map<int, LeaderPromise> enlisted_;
  std::set<int> accepted_;
  /// By witness, the ranks that it knows to have departed.
  std::map<int, std::vector<int>> witnessed_;
  Stopwatch wait_for_proof_;
};

}  // namespace troupe
