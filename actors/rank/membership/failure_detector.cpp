#include "actors/rank/membership/failure_detector.hpp"

#include <fmt/core.h>

namespace troupe {
namespace {

bool has_data_link(const Ports& ports, int rank) {
  const auto is_open = [&](const auto& port) { return port->peer() == rank && !port->ended(); };
  return std::ranges::any_of(std::array{Lane::collective, Lane::message, Lane::window},
                             [&](Lane lane) { return std::ranges::any_of(ports.created(lane), is_open); });
}

}  // namespace

FailureDetector::Liveness FailureDetector::liveness_of(int rank) const {
  const auto known = peers_.find(rank);
  return known == peers_.end() ? Liveness::alive : known->second.liveness;
}

std::optional<Error> FailureDetector::send_heartbeats(bool has_failed) {
  // The result is not needed: this call only tells the watch that the process is running.
  suspensions_.last_resume(peer_timeout_);
  if (!has_failed) last_healthy_ = Clock::now();
  std::vector<int> timed_out;
  for (const auto& port : ports_.created(Lane::control)) {
    Peer& peer = peers_[port->peer()];
    if (peer.liveness == Liveness::disconnected) {
      // The peer's control link has closed, but a partition may be holding back the last data on its other
      // links. Give those links the same timeout.
      peer.missed_heartbeats = has_data_link(ports_, port->peer()) ? peer.missed_heartbeats + 1 : 0;
      if ((peer.missed_heartbeats - 2) * interval() >= peer_timeout_) timed_out.push_back(port->peer());
    }
    if (peer.liveness != Liveness::alive) continue;
    if (port->has_heard_from_peer()) port->notify(Heartbeat{});
    // Subtract two intervals. The first may have begun before the peer was last heard, and the peer's next
    // heartbeat was not due for one more.
    if ((++peer.missed_heartbeats - 2) * interval() < peer_timeout_) continue;
    peer.liveness = Liveness::silent;
    timed_out.push_back(port->peer());
  }
  if (timed_out.empty()) return std::nullopt;
  const int rank = std::ranges::min(timed_out);
  return Error(
      ErrorCode::peer_silent,
      fmt::format(
          "rank {} is frozen or cut off: rank {} has heard nothing from it for {} s, the TROUPE_PEER_TIMEOUT",
          rank, ports_.rank(), peer_timeout_.count()),
      {rank});
}

void FailureDetector::on_notice(const NoticeArrived& message) {
  const int from = message.from.peer;
  peers_[from].missed_heartbeats = 0;
  const auto* const departed = std::get_if<Departed>(&message.notice);
  if (std::holds_alternative<Goodbye>(message.notice) ||
      (departed != nullptr && std::ranges::count(departed->ranks, from) > 0))
    departed_.insert(from);
  // Trust another rank's report of a silent peer, so that this rank need not wait out the timeout again.
  const auto* const fault = std::get_if<Fault>(&message.notice);
  if (fault != nullptr && fault->code == ErrorCode::peer_silent && fault->culprits.size() == 1)
    suspect(fault->culprits[0]);
}

void FailureDetector::on_lost(const Lost& message) {
  Peer& peer = peers_[message.from.peer];
  peer.liveness = message.cause.code == ErrorCode::peer_lost ? Liveness::disconnected : Liveness::silent;
  peer.link_ended = true;
}

void FailureDetector::check_local_deaths() {
  // If any rank had declared this one dead during a suspension, the communicator would have failed within
  // `peer_timeout_` of the resumption. Deaths count only if it stayed healthy for longer than that.
  const auto resumed = suspensions_.last_resume(peer_timeout_);
  if (resumed && last_healthy_ - *resumed < peer_timeout_) return;
  for (int rank = 0; rank < ports_.size(); ++rank) {
    if (rank == ports_.rank()) continue;
    // Read a dead rank's control link to its end first, because its last notice may say that a group went on
    // without this rank.
    const bool unread = ports_.by_peer(Lane::control)[rank] != nullptr && !peers_[rank].link_ended;
    if (!unread && !departed_.contains(rank) && ports_.has_ended(rank)) departed_.insert(rank);
  }
}

void FailureDetector::suspect(int rank) {
  if (rank != ports_.rank() && liveness_of(rank) == Liveness::alive) peers_[rank].liveness = Liveness::silent;
}

}  // namespace troupe
