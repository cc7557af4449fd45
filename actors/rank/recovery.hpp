// Survivors agree on who they are. This is one round of Paxos, in which a leader's ballot is its rank.
//
// Each follows the lowest rank that it believes alive. That one waits for all the others whom it believes
// alive, proposes them or else what an earlier leader proposed, and decides when they have accepted. It needs
// them to outnumber the silent ranks, so that the two sides of a partition cannot both decide.
#pragma once

#include <set>

#include "actors/rank/health.hpp"

namespace troupe {

/// What its functions throw ends the attempt.
class Recovery {
 public:
  Recovery(Ports& ports, Health& health) : ports_(ports), health_(health) {}

  /// At any time: others may have begun before this rank has even failed.
  void hear(int from, const Notice& notice);
  void begin(std::uint64_t finished, bool allow_minority);
  /// Does what the news so far allows. Null until the survivors have agreed.
  const Accord* advance();
  /// Lets the others go on without this rank.
  void give_up();
  /// The ranks whose turn it is.
  [[nodiscard]] std::vector<int> awaited() const;
  /// Another rank leads, and has summoned this one.
  [[nodiscard]] bool leader_has_begun() const { return callers_.contains(leader_); }

 private:
  [[nodiscard]] bool alive(int rank) const { return health_.of(rank) == Health::Standing::alive; }
  void tell(int rank, const Notice& notice) { ports_.at(Lane::control, rank).notify(notice); }
  void check(const Accord& accord, int from) const;
  void answer_those_left_behind();
  void follow();
  void lead();
  [[nodiscard]] std::vector<int> band() const;
  void require_quorum() const;

  Ports& ports_;
  Health& health_;
  bool allow_minority_ = false;
  /// -1 before it has begun; the number of ranks once it is over.
  int leader_ = -1;
  /// What it tells each new leader.
  Enlist own_;
  std::set<int> callers_;
  std::optional<Accord> decided_;

  // As the leader.
  std::map<int, Enlist> enlisted_;
  std::set<int> accepted_;
};

}  // namespace troupe
