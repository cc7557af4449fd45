#include "actors/rank/membership/failure_detector.hpp"

#include <fmt/core.h>

namespace troupe {
namespace {

bool has_data_link(const Ports& ports, int rank) {
  const auto is_open = [&](const auto& port) { return port->peer() == rank && !port->ended(); };
  return std::ranges::any_of(std::array{Lane::collective, Lane::message, Lane::window},
                             [&](Lane lane) { return std::ranges::any_of(ports.in(lane), is_open); });
}

}  // namespace

FailureDetector::Standing FailureDetector::of(int rank) const {
  const auto known = peers_.find(rank);
  return known == peers_.end() ? Standing::alive : known->second.standing;
}

std::optional<Error> FailureDetector::beat(bool has_failed) {
  suspensions_.last_waking(peer_timeout_);
  if (!has_failed) worked_until_ = Clock::now();
  std::vector<int> fallen;
  for (const auto& port : ports_.in(Lane::control)) {
    Peer& peer = peers_[port->peer()];
    if (peer.standing == Standing::disconnected) {
      // It has left, but a partition may hold back the last that it sent on its other links.
      peer.silent_beats = has_data_link(ports_, port->peer()) ? peer.silent_beats + 1 : 0;
      if ((peer.silent_beats - 2) * interval() >= peer_timeout_) fallen.push_back(port->peer());
    }
    if (peer.standing != Standing::alive) continue;
    if (port->has_had_notice()) port->notify(Heartbeat{});
    // Its next heartbeat was not due until one interval after its last.
    if ((++peer.silent_beats - 2) * interval() < peer_timeout_) continue;
    peer.standing = Standing::silent;
    fallen.push_back(port->peer());
  }
  if (fallen.empty()) return std::nullopt;
  const int rank = std::ranges::min(fallen);
  return Error(
      ErrorCode::peer_silent,
      fmt::format(
          "rank {} is frozen or cut off: rank {} has heard nothing from it for {} s, the TROUPE_PEER_TIMEOUT",
          rank, ports_.rank(), peer_timeout_.count()),
      {rank});
}

void FailureDetector::hear(const NoticeArrived& message) {
  const int from = message.from.peer;
  peers_[from].silent_beats = 0;
  const auto* const departed = std::get_if<Departed>(&message.notice);
  if (std::holds_alternative<Goodbye>(message.notice) ||
      (departed != nullptr && std::ranges::count(departed->ranks, from) > 0))
    departed_.insert(from);
  // Those who are not its neighbours need not wait as long again.
  const auto* const fault = std::get_if<Fault>(&message.notice);
  if (fault != nullptr && fault->code == ErrorCode::peer_silent && fault->culprits.size() == 1)
    suspect(fault->culprits[0]);
}

void FailureDetector::hear(const Lost& message) {
  Peer& peer = peers_[message.from.peer];
  peer.standing = message.cause.code == ErrorCode::peer_lost ? Standing::disconnected : Standing::silent;
  peer.link_ended = true;
}

void FailureDetector::look_for_deaths() {
  // If anyone had given this rank up, the communicator would have failed within that time of its waking.
  const auto waking = suspensions_.last_waking(peer_timeout_);
  if (waking && worked_until_ - *waking < peer_timeout_) return;
  for (int rank = 0; rank < ports_.size(); ++rank) {
    // A link is read to its end first, since a dead rank's last words may be that others went on.
    const bool unread = ports_.by_peer(Lane::control)[rank] != nullptr && !peers_[rank].link_ended;
    if (!unread && !departed_.contains(rank) && ports_.has_ended(rank)) departed_.insert(rank);
  }
}

void FailureDetector::suspect(int rank) {
  if (rank != ports_.rank() && of(rank) == Standing::alive) peers_[rank].standing = Standing::silent;
}

}  // namespace troupe
