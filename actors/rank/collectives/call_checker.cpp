#include "actors/rank/collectives/call_checker.hpp"

#include <fmt/core.h>

#include <utility>

namespace troupe {

void CallChecker::hear(Port& from, const Notice& notice) {
  if (const auto* probe = std::get_if<CallProbe>(&notice)) claims_.push_back({&from, probe->call, false});
  if (const auto* settle = std::get_if<ConfirmCall>(&notice)) claims_.push_back({&from, settle->call, true});
  if (std::holds_alternative<CallConfirmed>(notice)) std::erase(unsettled_, &from);
  if (const auto* goodbye = std::get_if<Goodbye>(&notice)) {
    claims_.push_back({&from, goodbye->last, false});
    if (!absentee_ || goodbye->last.call < absentee_->last.call) absentee_ = {from.peer(), goodbye->last};
  }
  review();
}

void CallChecker::review() {
  std::erase_if(claims_, [&](const Claim& claim) {
    if (claim.call.call > begun_) return false;
    compare(claim.from->peer(), claim.call);
    if (!claim.wants_answer) return true;
    if (claim.call.call > finished_) return false;
    claim.from->notify(CallConfirmed{});
    return true;
  });
  if (absentee_ && absentee_->last.call < begun_) {
    const auto& [rank, call] = *absentee_;
    throw Error(
        ErrorCode::peer_lost,
        fmt::format("rank {} left {}, so {} cannot finish. Every rank must make the same collective calls",
                    rank, call.call == 0 ? "before its first collective call" : "after " + describe(call),
                    describe(last())),
        {rank});
  }
}

void CallChecker::compare(int peer, const Signature& theirs) const {
  const Signature& mine = history_[theirs.call % history_.size()];
  if (theirs.call != 0 && mine.call == theirs.call && mine != theirs) {
    throw mismatch_error(ports_.rank(), mine, peer, theirs);
  }
}

void CallChecker::refuse_leftover(int peer, const Signature& theirs) const {
  compare(peer, theirs);
  const int rank = ports_.rank();
  throw Error(
      ErrorCode::mismatch,
      fmt::format("rank {} sent data for {} that rank {} did not expect", peer, describe(theirs), rank),
      {std::min(rank, peer), std::max(rank, peer)});
}

void CallChecker::ask_to_settle() {
  if (std::exchange(asked_, true)) return;
  for (const auto& port : ports_.in(Lane::collective)) {
    if (!port->has_put()) continue;
    port->notify(ConfirmCall{last()});
    unsettled_.push_back(port.get());
  }
}

// A goodbye answers too: it names the peer's last call.
const Port* CallChecker::unsettled() const {
  const auto waiting = std::ranges::find_if_not(unsettled_, &Port::ended);
  return waiting == unsettled_.end() ? nullptr : *waiting;
}

}  // namespace troupe
