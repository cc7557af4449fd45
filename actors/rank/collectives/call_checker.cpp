#include "actors/rank/collectives/call_checker.hpp"

#include <fmt/core.h>

#include <utility>

namespace troupe {

void CallChecker::on_notice(Port& from, const Notice& notice) {
  if (const auto* probe = std::get_if<CallProbe>(&notice)) peer_calls_.push_back({&from, probe->call, false});
  if (const auto* confirm = std::get_if<ConfirmCall>(&notice))
    peer_calls_.push_back({&from, confirm->call, true});
  if (std::holds_alternative<CallConfirmed>(notice)) std::erase(unconfirmed_, &from);
  if (const auto* goodbye = std::get_if<Goodbye>(&notice)) {
    peer_calls_.push_back({&from, goodbye->last, false});
    if (!earliest_departure_ || goodbye->last.call < earliest_departure_->last.call)
      earliest_departure_ = {from.peer(), goodbye->last};
  }
  check_peer_calls();
}

void CallChecker::check_peer_calls() {
  std::erase_if(peer_calls_, [&](const PeerCall& peer_call) {
    if (peer_call.call.call > begun_) return false;
    compare(peer_call.from->peer(), peer_call.call);
    if (!peer_call.wants_confirmation) return true;
    if (peer_call.call.call > finished_) return false;
    peer_call.from->notify(CallConfirmed{});
    return true;
  });
  // The calls that the rank made before it left can still finish, so wait for them.
  if (earliest_departure_ && earliest_departure_->last.call <= finished_ &&
      earliest_departure_->last.call < begun_) {
    const auto& [rank, call] = *earliest_departure_;
    throw Error(
        ErrorCode::peer_lost,
        fmt::format("rank {} left {}, so {} cannot finish. Every rank must make the same collective calls",
                    rank, call.call == 0 ? "before its first collective call" : "after " + describe(call),
                    describe(history_[std::min(finished_ + 1, begun_) % history_.size()])),
        {rank});
  }
}

void CallChecker::compare(int peer, const Signature& theirs) const {
  const Signature& mine = history_[theirs.call % history_.size()];
  if (theirs.call != 0 && mine.call == theirs.call && mine != theirs) {
    throw mismatch_error(ports_.rank(), mine, peer, theirs);
  }
}

void CallChecker::reject_stale_frame(int peer, const Signature& theirs) const {
  compare(peer, theirs);
  const int rank = ports_.rank();
  throw Error(
      ErrorCode::mismatch,
      fmt::format("rank {} sent data for {} that rank {} did not expect", peer, describe(theirs), rank),
      {std::min(rank, peer), std::max(rank, peer)});
}

void CallChecker::request_confirmation() {
  if (std::exchange(requested_confirmation_, true)) return;
  for (const auto& port : ports_.created(Lane::collective)) {
    if (!port->has_sent_frames()) continue;
    port->notify(ConfirmCall{last()});
    unconfirmed_.push_back(port.get());
  }
}

// A peer whose channel has ended is not waited for. Its Goodbye named its last call, which was checked then.
const Port* CallChecker::unconfirmed() const {
  const auto waiting = std::ranges::find_if_not(unconfirmed_, &Port::ended);
  return waiting == unconfirmed_.end() ? nullptr : *waiting;
}

}  // namespace troupe
