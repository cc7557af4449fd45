#include "actors/rank/membership/survivor_agreement.hpp"

#include <fmt/format.h>

#include "actors/runtime/transition_log.hpp"

namespace troupe {

bool SurvivorAgreement::holds(fsm::SurvivorAgreement::Guard guard) const {
  using enum fsm::SurvivorAgreement::Guard;
  switch (guard) {
    case always: return true;
    case decision_known: return decision_.has_value();
    case lowest_alive: return lowest_live_rank() == ports_.rank();
    case leader_lost: return !alive(leader_);
    case replies_missing: return !awaited_ranks().empty();
    case quorum: return has_quorum();
  }
  return false;
}

std::string SurvivorAgreement::name() const {
  return fmt::format("the {} on rank {} of communicator {:x}", terms_.call, ports_.rank(), communicator_);
}

void SurvivorAgreement::trace(const fsm::Row<fsm::SurvivorAgreement>& row) const {
  if (loop_.tracing()) log_transition(*this, row);
}

void SurvivorAgreement::on_notice(int from, const Notice& notice) {
  if (std::holds_alternative<Prepare>(notice)) on_request(from);
  if (std::holds_alternative<Abandon>(notice)) detector_.suspect(from);
  if (std::holds_alternative<Accepted>(notice)) acceptances_.insert(from);
  if (const auto* departed = std::get_if<Departed>(&notice)) reported_departures_[from] = departed->ranks;
  if (const auto* promised = std::get_if<LeaderPromise>(&notice)) {
    if (promised->proposer >= 0) validate(promised->accepted, from);
    promises_[from] = *promised;
    on_request(from);
  }
  // A promise to a new leader is also a promise to ignore the earlier leaders' proposals.
  if (const auto* proposal = std::get_if<Propose>(&notice); proposal != nullptr && from == leader_) {
    if (machine_.fire(Event::proposal, *this) == Action::accept) accept(proposal->decision);
  }
  if (const auto* decide = std::get_if<Decide>(&notice); decide != nullptr && !decision_) {
    validate(decide->decision, from);
    decision_ = decide->decision;
  }
}

void SurvivorAgreement::validate(const ShrinkDecision& decision, int from) const {
  const std::vector<int>& ranks = decision.survivors;
  if (ranks.empty() || ranks.front() < 0 || ranks.back() >= ports_.size() ||
      std::ranges::adjacent_find(ranks, std::greater_equal()) != ranks.end())
    ports_.at(Lane::control, from).throw_protocol_error("a malformed list of survivors");
}

void SurvivorAgreement::on_request(int from) {
  requesters_.insert(from);
  const Action action = machine_.fire(Event::request, *this);
  if (action == Action::reject_lower) reject_requests_below(leader_);
  if (action == Action::reject_all) reject_requests_below(ports_.size());
}

// Without an answer, these ranks would wait for this one until their timeout.
void SurvivorAgreement::reject_requests_below(int limit) {
  const auto end = requesters_.lower_bound(limit);
  for (auto requester = requesters_.begin(); requester != end; ++requester)
    decision_ ? send(*requester, Decide{*decision_}) : send(*requester, Abandon{});
  requesters_.erase(requesters_.begin(), end);
}

void SurvivorAgreement::begin(Terms terms) {
  terms_ = std::move(terms);
  promise_.finished = terms_.finished;
  promise_.flags = terms_.flags;
  detector_.check_local_deaths();
}

const ShrinkDecision* SurvivorAgreement::advance(bool out_of_time) {
  discard_minority_decision();
  while (true) {
    // A leader polls again after each request that it sends, since it may have no followers to wait for.
    switch (machine_.fire(Event::poll, *this)) {
      case Action::prepare: prepare(); break;
      case Action::propose: propose(); break;
      case Action::promise: promise(); return nullptr;
      case Action::report_departures: report_departures(); return nullptr;
      case Action::await_proof: await_proof(out_of_time); return nullptr;
      case Action::decide: decision_ = promise_.accepted; return &announce();
      case Action::announce: return &announce();
      default: return nullptr;
    }
  }
}

const ShrinkDecision* SurvivorAgreement::advance_for(Call& call) {
  const bool out_of_time = call.waited(Clock::now()) >= call.timeout;
  const ShrinkDecision* const decision = advance(out_of_time);
  if (decision != nullptr || !out_of_time) return decision;
  const std::string timed_out =
      fmt::format("{} on rank {} timed out after {} s", terms_.call, ports_.rank(), call.timeout.count());
  const std::vector<int> late = awaited_ranks();
  // A Prepare shows that the leader has made its call.
  if (requesters_.contains(leader_)) {
    throw Error(ErrorCode::timeout,
                fmt::format("{}. Rank {}, which leads it, is waiting for another, which its own error names. "
                            "Every survivor must call it",
                            timed_out, late.at(0)));
  }
  throw Error(ErrorCode::timeout,
              fmt::format("{}, waiting for {}. Every survivor must call it", timed_out, list_ranks(late)),
              late);
}

// With allow_minority, a small group whose leader this rank thought dead may have decided on its own. That
// group may go on, but its decision must not stop the remaining ranks from forming a group of their own.
void SurvivorAgreement::discard_minority_decision() {
  if (!decision_ || !terms_.allow_minority) return;
  const std::vector<int>& group = decision_->survivors;
  if (std::ranges::binary_search(group, ports_.rank()) || alive(group.front()) ||
      2 * std::ssize(group) > (terms_.members.empty() ? ports_.size() : std::ssize(terms_.members)))
    return;
  for (const int rank : group) detector_.suspect(rank);
  decision_.reset();
}

// Every rank passes the decision on, so that it reaches all even if the leader dies while sending it.
const ShrinkDecision& SurvivorAgreement::announce() {
  send_to_linked(Decide{*decision_});
  requesters_.clear();
  if (std::ranges::binary_search(decision_->survivors, ports_.rank())) return *decision_;
  throw Error(ErrorCode::peer_silent,
              fmt::format("{}: {} went on without rank {}, which was frozen, cut off or too late",
                          terms_.call, list_ranks(decision_->survivors), ports_.rank()),
              {ports_.rank()});
}

void SurvivorAgreement::abandon() {
  if (machine_.fire(Event::abandon, *this) != Action::withdraw) return;
  send_to_linked(Abandon{});
  requesters_.clear();
}

// The search starts at the present leader, so that a rank never returns to a leader that it has left.
int SurvivorAgreement::lowest_live_rank() const {
  int lowest = std::max(leader_, 0);
  while (!alive(lowest)) ++lowest;
  return lowest;
}

std::vector<int> SurvivorAgreement::awaited_ranks() const {
  if (leader_ != ports_.rank()) return {leader_};
  const bool proposing = machine_.state() == State::proposing;
  std::vector<int> ranks = live_ranks();
  std::erase_if(ranks, [&](int rank) {
    return rank == leader_ || (proposing ? acceptances_.contains(rank) : promises_.contains(rank));
  });
  return ranks;
}

void SurvivorAgreement::promise() {
  leader_ = lowest_live_rank();
  reject_requests_below(leader_);
  // The departures go first, because the leader counts its quorum as soon as it has every promise.
  departures_reported_ = 0;
  report_departures();
  send(leader_, promise_);
}

void SurvivorAgreement::report_departures() {
  const std::set<int>& departed = detector_.departed();
  if (std::exchange(departures_reported_, departed.size()) != departed.size())
    send(leader_, Departed{{departed.begin(), departed.end()}});
}

void SurvivorAgreement::accept(const ShrinkDecision& proposal) {
  validate(proposal, leader_);
  promise_.proposer = leader_;
  promise_.accepted = proposal;
  send(leader_, Accepted{});
}

// Sending Prepare also opens a control link to each rank, which shows the leader whether that rank is alive.
void SurvivorAgreement::prepare() {
  leader_ = ports_.rank();
  reject_requests_below(leader_);
  for (int rank = leader_ + 1; rank < ports_.size(); ++rank) {
    if (is_member(rank)) send(rank, Prepare{});
  }
}

void SurvivorAgreement::propose() {
  ShrinkDecision fresh{live_ranks(), promise_.finished, promise_.flags};
  for (const auto& [rank, promised] : promises_) {
    if (alive(rank)) {
      fresh.finished = std::min(fresh.finished, promised.finished);
      fresh.flags &= promised.flags;
    }
    // The latest proposal that anyone accepted may have been decided already, so it must be repeated.
    if (promised.proposer > promise_.proposer) {
      promise_.proposer = promised.proposer;
      promise_.accepted = promised.accepted;
    }
  }
  if (promise_.proposer < 0) promise_.accepted = fresh;
  promise_.proposer = leader_;
  for (const int rank : fresh.survivors) {
    if (rank != leader_) send(rank, Propose{promise_.accepted});
  }
}

std::vector<int> SurvivorAgreement::live_ranks() const {
  std::vector<int> ranks;
  for (int rank = leader_; rank < ports_.size(); ++rank) {
    if (alive(rank)) ranks.push_back(rank);
  }
  return ranks;
}

// A report of a departure counts only while its sender is in the leader's group. A sender on the other side
// of a partition may have gone on together with the rank whose death it later saw.
std::vector<int> SurvivorAgreement::unaccounted_for() const {
  std::set<int> departed = detector_.departed();
  for (const auto& [sender, ranks] : reported_departures_) {
    if (alive(sender)) departed.insert(ranks.begin(), ranks.end());
  }
  std::vector<int> ranks;
  for (int rank = 0; rank < ports_.size(); ++rank) {
    if (is_member(rank) && !alive(rank) && !departed.contains(rank)) ranks.push_back(rank);
  }
  return ranks;
}

bool SurvivorAgreement::has_quorum() const {
  const std::vector<int> others = unaccounted_for();
  const std::size_t present = live_ranks().size();
  return terms_.allow_minority || present > others.size() ||
         (present == others.size() && leader_ < others[0]);
}

// A dying process closes its connections a little before its host can prove that it has ended. Only a member
// of the group on the same host can get that proof.
bool SurvivorAgreement::expects_proof(const std::vector<int>& ranks) const {
  std::set<int> hosts;
  for (const int rank : live_ranks()) hosts.insert(ports_.host_of(rank));
  return std::ranges::any_of(ranks, [&](int rank) {
    return detector_.liveness_of(rank) == FailureDetector::Liveness::disconnected &&
           hosts.contains(ports_.host_of(rank));
  });
}

void SurvivorAgreement::await_proof(bool out_of_time) {
  constexpr Seconds max_wait{5};
  const std::vector<int> others = unaccounted_for();
  if (!out_of_time && expects_proof(others) &&
      wait_for_proof_.elapsed() < std::min(detector_.peer_timeout(), max_wait))
    return;
  throw Error(ErrorCode::peer_silent,
              fmt::format("{}: rank {} is one of {} who can agree, and {} may be alive and go on without "
                          "them. Only a shrink with allow_minority goes on regardless",
                          terms_.call, leader_, live_ranks().size(), list_ranks(others)),
              others);
}

}  // namespace troupe
