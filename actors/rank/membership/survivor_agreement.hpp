// How the surviving ranks of a failed communicator agree on the members of a smaller one. The program asks
// for that by calling `shrink` on every survivor. The ranks exchange notices (control messages, see
// messages/notice.hpp) on their control links, the connections that also carry heartbeats.
//
// The protocol is one round of Paxos, in which a leader's ballot number is its rank:
// 1. Each survivor promises to follow the lowest rank that it believes alive. That rank leads. If the leader
//    is lost, its followers make a new promise to the next lowest.
// 2. The leader waits for a promise from every rank that it believes alive. It then proposes those ranks as
//    the survivors, unless a follower has accepted an earlier leader's proposal. That one may have been
//    decided already, so the leader must repeat it.
// 3. When all its followers have accepted, the leader decides, and every rank passes the decision on.
//
// The leader's group (itself and its followers) must outnumber all other ranks, so that the two sides of a
// network partition cannot both decide. A tie goes to the side with the lowest rank. A rank is left out of
// the count only if the leader or a follower has proof that the rank has departed; silence is no proof.
//
// For example, if a partition separates ranks 0 and 1 from ranks 2, 3 and 4, then rank 2 leads its group to a
// decision, and rank 0's shrink fails. If ranks 2, 3 and 4 are instead proven dead, ranks 0 and 1 go on.
//
// `agree` and `subgroup` use the same protocol, among some of the ranks and without a failure
// (agreements.hpp).
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "actors/rank/membership/failure_detector.hpp"
#include "fsm/survivor_agreement_table.hpp"

namespace troupe {

/// One rank's part in the agreement, as follower or leader. It belongs to the rank actor, and serves one
/// call at most. When one of its functions throws during that call, the rank calls `abandon`. A rank has
/// "departed" if it has said that it is leaving, or its host shows that its process has ended. A "quorum" is
/// a group large enough to decide, by the rule above.
class SurvivorAgreement {
 public:
  /// `ports` are the rank's connections, and `detector` says which ranks are alive or departed. `loop` and
  /// `communicator` serve only to log the transitions.
  SurvivorAgreement(const Loop& loop, std::uint64_t communicator, Ports& ports, FailureDetector& detector,
                    AgreementId id = {})
      : loop_(loop), communicator_(communicator), ports_(ports), detector_(detector), id_(id) {}

  /// What this rank brings to the agreement.
  struct Terms {
    /// The name of the program's call, for errors.
    std::string_view call = "shrink";
    /// The ranks that take part, in rising order, or none to mean all. They must be the same on each of them.
    std::vector<int> members{};
    /// The number of the last collective that this rank finished. The decision has the lowest such number
    /// among the survivors, and the bitwise AND of their `flags`.
    std::uint64_t finished = 0;
    std::uint64_t flags = 0;
    /// A leader needs no quorum.
    bool allow_minority = false;
  };

  /// Takes a notice from a control link. Call it before `begin` too, since other ranks may start earlier.
  void on_notice(int from, const Notice& notice);
  /// `advance` or `abandon` must follow.
  void begin(Terms terms);
  /// Takes every step that is possible now. Returns null until the survivors have agreed, and then the
  /// decision, which this object owns. Throws if they went on without this rank, or if this rank leads and
  /// cannot get a quorum. A leader that lacks a quorum may first wait up to 5 s for proof that a disconnected
  /// rank has died; `out_of_time` ends that wait.
  const ShrinkDecision* advance(bool out_of_time);
  /// Like `advance`, but also throws if `call` has timed out.
  const ShrinkDecision* advance_for(Call& call);
  /// Withdraws this rank, so that the others can go on without it.
  void abandon();

  /// True after the first `advance` or `abandon`.
  [[nodiscard]] bool has_started() const { return machine_.state() != State::idle; }
  /// Whether this rank has accepted a proposal or learned a decision. Until then, no group can have counted
  /// on it as a survivor.
  [[nodiscard]] bool has_voted() const { return promise_.proposer >= 0 || decision_; }
  /// The ranks that this one waits for: its leader or, if it leads, the followers that have not replied.
  [[nodiscard]] std::vector<int> awaited_ranks() const;

  // What fsm::Machine requires of its owner. The states are in fsm/survivor_agreement_table.hpp.
  [[nodiscard]] bool holds(fsm::SurvivorAgreement::Guard guard) const;
  [[nodiscard]] std::string name() const;
  void trace(const fsm::Row<fsm::SurvivorAgreement>& row) const;

 private:
  using State = fsm::SurvivorAgreement::State;
  using Event = fsm::SurvivorAgreement::Event;
  using Action = fsm::SurvivorAgreement::Action;

  [[nodiscard]] bool is_member(int rank) const {
    return terms_.members.empty() || std::ranges::binary_search(terms_.members, rank);
  }
  [[nodiscard]] bool alive(int rank) const {
    return is_member(rank) && detector_.liveness_of(rank) == FailureDetector::Liveness::alive &&
           !detector_.departed().contains(rank);
  }
  [[nodiscard]] int lowest_live_rank() const;
  template <class Message>
  void send(int rank, Message notice) {
    notice.agreement = id_;
    ports_.at(Lane::control, rank).notify(notice);
  }
  /// Sends to each member with which this rank has a control link.
  template <class Message>
  void send_to_linked(const Message& notice) {
    for (const auto& port : ports_.created(Lane::control)) {
      if (is_member(port->peer())) send(port->peer(), notice);
    }
  }
  /// Throws a protocol error that blames `from`, unless the survivors are valid ranks in rising order.
  void validate(const ShrinkDecision& decision, int from) const;
  /// Notes that `from` has sent Prepare or LeaderPromise, and so waits for an answer from this rank.
  void on_request(int from);
  /// Answers the `requesters_` whose rank is below `limit`, which would otherwise wait until their timeout.
  /// It sends the decision if that is known, and otherwise Abandon.
  void reject_requests_below(int limit);
  /// With `allow_minority`, forgets a decision by at most half the ranks, if it leaves this rank out and this
  /// rank believes its leader dead. It then treats that group as dead, so that the remaining ranks can form a
  /// group of their own.
  void discard_minority_decision();
  /// Passes the decision on, and returns it. Throws if it leaves this rank out.
  const ShrinkDecision& announce();

  // As a follower.
  void promise();
  void report_departures();
  void accept(const ShrinkDecision& proposal);

  // As the leader.
  void prepare();
  void propose();
  /// The leader and its followers, in rising order.
  [[nodiscard]] std::vector<int> live_ranks() const;
  /// The ranks that are outside the leader's group, and not proven to have departed.
  [[nodiscard]] std::vector<int> unaccounted_for() const;
  [[nodiscard]] bool has_quorum() const;
  /// Whether one of `ranks` has lost its connection and shares a host with a member of the leader's group,
  /// which may soon see that its process has ended.
  [[nodiscard]] bool expects_proof(const std::vector<int>& ranks) const;
  /// For a leader without a quorum. Returns at once if proof of a death may still come, and otherwise throws.
  void await_proof(bool out_of_time);

  const Loop& loop_;
  std::uint64_t communicator_;
  Ports& ports_;
  FailureDetector& detector_;
  AgreementId id_;
  fsm::SurvivorAgreementMachine machine_;
  Terms terms_;
  /// The rank that this one follows, or this rank if it leads, or -1 if none has been chosen.
  int leader_ = -1;
  /// This rank's latest vote, which it sends to each new leader.
  LeaderPromise promise_;
  /// The peers that have sent Prepare or LeaderPromise, and have not been rejected.
  std::set<int> requesters_;
  /// The outcome. A peer may send it in any state, even before this rank calls shrink.
  std::optional<ShrinkDecision> decision_;
  /// How many departed ranks this rank has reported to its present leader.
  std::size_t departures_reported_ = 0;

  // What the followers have sent, by their rank. Only a leader uses these.
  std::map<int, LeaderPromise> promises_;
  std::set<int> acceptances_;
  std::map<int, std::vector<int>> reported_departures_;
  Stopwatch wait_for_proof_;
};

}  // namespace troupe
