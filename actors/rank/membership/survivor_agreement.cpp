#include "actors/rank/membership/survivor_agreement.hpp"

#include <fmt/format.h>

namespace troupe {

void SurvivorAgreement::check(const ShrinkDecision& decision, int from) const {
  const std::vector<int>& ranks = decision.survivors;
  if (ranks.empty() || ranks.front() < 0 || ranks.back() >= ports_.size() ||
      std::ranges::adjacent_find(ranks, std::greater_equal()) != ranks.end())
    ports_.at(Lane::control, from).refuse("a malformed list of survivors");
}

void SurvivorAgreement::hear(int from, const Notice& notice) {
  if (std::holds_alternative<Prepare>(notice)) callers_.insert(from);
  if (std::holds_alternative<Abandon>(notice)) health_.suspect(from);
  if (std::holds_alternative<Accepted>(notice)) accepted_.insert(from);
  if (const auto* departed = std::get_if<Departed>(&notice)) witnessed_[from] = departed->ranks;
  if (const auto* enlist = std::get_if<LeaderPromise>(&notice)) {
    if (enlist->proposer >= 0) check(enlist->accepted, from);
    enlisted_[from] = *enlist;
    callers_.insert(from);
  }
  if (const auto* propose = std::get_if<Propose>(&notice); propose != nullptr && from == leader_) {
    check(propose->decision, from);
    own_.proposer = from;
    own_.accepted = propose->decision;
    tell(from, Accepted{});
  }
  if (const auto* decide = std::get_if<Decide>(&notice); decide != nullptr && !decided_) {
    check(decide->decision, from);
    decided_ = decide->decision;
  }
  answer_those_left_behind();
}

void SurvivorAgreement::answer_those_left_behind() {
  const auto end = callers_.lower_bound(leader_);
  for (auto caller = callers_.begin(); caller != end; ++caller)
    tell(*caller, decided_ ? Notice(Decide{*decided_}) : Abandon{});
  callers_.erase(callers_.begin(), end);
}

void SurvivorAgreement::begin(std::uint64_t finished, bool allow_minority) {
  own_.finished = finished;
  allow_minority_ = allow_minority;
  health_.look_for_deaths();
}

const ShrinkDecision* SurvivorAgreement::advance(bool out_of_time) {
  // A minority whose leader this rank had given up may go on, but must not take the others' turn away.
  if (decided_ && allow_minority_ && !std::ranges::binary_search(decided_->survivors, ports_.rank()) &&
      !alive(decided_->survivors.front()) && 2 * std::ssize(decided_->survivors) <= ports_.size()) {
    for (const int rank : decided_->survivors) health_.suspect(rank);
    decided_.reset();
  }
  if (!decided_) follow();
  if (!decided_) leader_ == ports_.rank() ? lead(out_of_time) : report_departures();
  if (!decided_) return nullptr;
  // Each passes it on, so that it reaches all though the leader dies half way.
  leader_ = ports_.size();
  ports_.notify_all(Lane::control, Decide{*decided_});
  callers_.clear();
  if (std::ranges::binary_search(decided_->survivors, ports_.rank())) return &*decided_;
  throw Error(ErrorCode::peer_silent,
              fmt::format("shrink: {} went on without rank {}, which was frozen, cut off or too late",
                          list_ranks(decided_->survivors), ports_.rank()),
              {ports_.rank()});
}

void SurvivorAgreement::follow() {
  int lowest = std::max(leader_, 0);
  while (!alive(lowest)) ++lowest;
  if (std::exchange(leader_, lowest) == lowest) return;
  answer_those_left_behind();
  if (leader_ != ports_.rank()) {
    // These go first, since the leader counts its quorum as soon as all have enlisted.
    departures_reported_ = 0;
    report_departures();
    return tell(leader_, own_);
  }
  // Its link to each also shows whether that one lives.
  for (int rank = leader_ + 1; rank < ports_.size(); ++rank) tell(rank, Prepare{});
}

void SurvivorAgreement::report_departures() {
  const std::set<int>& departed = health_.departed();
  if (std::exchange(departures_reported_, departed.size()) != departed.size())
    tell(leader_, Departed{{departed.begin(), departed.end()}});
}

void SurvivorAgreement::lead(bool out_of_time) {
  if (!awaited().empty() || !has_quorum(out_of_time)) return;
  if (own_.proposer != leader_) {
    ShrinkDecision fresh{band(), own_.finished};
    for (const auto& [rank, enlist] : enlisted_) {
      if (alive(rank)) fresh.finished = std::min(fresh.finished, enlist.finished);
      // It may have been decided already.
      if (enlist.proposer > own_.proposer)
        std::tie(own_.proposer, own_.accepted) = std::tie(enlist.proposer, enlist.accepted);
    }
    if (std::exchange(own_.proposer, leader_) < 0) own_.accepted = fresh;
    for (const int rank : fresh.survivors) {
      if (rank != leader_) tell(rank, Propose{own_.accepted});
    }
  }
  if (awaited().empty()) decided_ = own_.accepted;
}

std::vector<int> SurvivorAgreement::band() const {
  std::vector<int> ranks;
  for (int rank = leader_; rank < ports_.size(); ++rank) {
    if (alive(rank)) ranks.push_back(rank);
  }
  return ranks;
}

std::vector<int> SurvivorAgreement::awaited() const {
  if (leader_ != ports_.rank()) return {leader_};
  std::vector<int> ranks = band();
  std::erase_if(ranks, [&](int rank) {
    return rank == leader_ ||
           (own_.proposer == leader_ ? accepted_.contains(rank) : enlisted_.contains(rank));
  });
  return ranks;
}

// A witness counts only while it follows this leader. One on the other side of a partition may have gone on
// with the rank whose death it saw.
std::vector<int> SurvivorAgreement::unaccounted_for() const {
  std::set<int> departed = health_.departed();
  for (const auto& [witness, ranks] : witnessed_) {
    if (alive(witness)) departed.insert(ranks.begin(), ranks.end());
  }
  std::vector<int> ranks;
  for (int rank = 0; rank < ports_.size(); ++rank) {
    if (!alive(rank) && !departed.contains(rank)) ranks.push_back(rank);
  }
  return ranks;
}

// A dying process closes its connections a little before its host can prove that it has ended.
bool SurvivorAgreement::expects_proof(const std::vector<int>& ranks) const {
  std::set<int> hosts;
  for (const int rank : band()) hosts.insert(ports_.host_of(rank));
  return std::ranges::any_of(ranks, [&](int rank) {
    return health_.of(rank) == FailureDetector::Standing::disconnected &&
           hosts.contains(ports_.host_of(rank));
  });
}

bool SurvivorAgreement::has_quorum(bool out_of_time) {
  constexpr Seconds longest_wait_for_proof{5};
  const std::vector<int> others = unaccounted_for();
  const std::size_t present = band().size();
  if (allow_minority_ || present > others.size() || (present == others.size() && leader_ < others[0]))
    return true;
  if (!out_of_time && expects_proof(others) &&
      wait_for_proof_.elapsed() < std::min(health_.peer_timeout(), longest_wait_for_proof))
    return false;
  throw Error(ErrorCode::peer_silent,
              fmt::format("shrink: rank {} is one of {} who can agree, and {} may be alive and go on without "
                          "them. Only a shrink with allow_minority goes on regardless",
                          leader_, present, list_ranks(others)),
              others);
}

void SurvivorAgreement::give_up() {
  if (std::exchange(leader_, ports_.size()) == ports_.size()) return;
  ports_.notify_all(Lane::control, Abandon{});
  callers_.clear();
}

}  // namespace troupe
