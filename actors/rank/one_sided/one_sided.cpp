#include "actors/rank/one_sided/one_sided.hpp"

#include <fmt/core.h>

#include <utility>

namespace troupe {

OneSided::Peer& OneSided::peer_state(int rank) {
  if (const auto known = peers_.find(rank); known != peers_.end()) return known->second;
  const Geometry& geometry = ports_.geometries()[static_cast<std::size_t>(Lane::window)];
  return peers_.emplace(rank, Peer{ports_.at(Lane::window, rank), geometry.slot_bytes}).first->second;
}

// A close does not wait to serve a peer's gets, because the peer could keep sending them for ever. A put is
// different: this rank may close on the signal that follows it, before the acknowledgement has gone.
const Port* OneSided::unacknowledged_put() const {
  for (const auto& [rank, other] : peers_) {
    if (!other.responses.empty() && other.responses.front().kind == FrameKind::stored && !other.port.ended())
      return &other.port;
  }
  return nullptr;
}

void OneSided::finish(Call& call, std::optional<Error> error) {
  pending_.remove(call);
  call.error = std::move(error);
  ports_.finish(call);
}

void OneSided::finish_oldest(Peer& other, std::optional<Error> error) {
  Call& call = *other.in_flight.front();
  other.in_flight.pop_front();
  other.fetched = 0;
  finish(call, std::move(error));
}

void OneSided::start(Call& call) {
  pending_.add(call);
  Peer& other = peer_state(call.peer);
  if (call.signature.kind != CallKind::wait) {
    other.queued.push_back(&call);
    write(other);
    return;
  }
  Signals& signals = other.signals[{call.signature.window_id(), call.signature.signal_number()}];
  if (signals.unclaimed == 0) {
    signals.waits.push_back(&call);
    return;
  }
  --signals.unclaimed;
  finish(call);
}

void OneSided::cancel(const Call* address) {
  const auto cancel_if_wait = [this](Call& call) {
    if (call.signature.kind != CallKind::wait) return;
    auto& waits =
        peers_.at(call.peer).signals.at({call.signature.window_id(), call.signature.signal_number()}).waits;
    waits.erase(waits.back() == &call ? std::prev(waits.end()) : std::ranges::find(waits, &call));
    has_cancelled_wait_ = true;
    finish(call, Error(ErrorCode::cancelled, fmt::format("a wait on rank {} was cancelled", ports_.rank())));
  };
  if (address == nullptr) return pending_.for_each(cancel_if_wait);
  if (Call* const call = pending_.find(address)) cancel_if_wait(*call);
}

// No wait on the window is left here, because a call keeps its window from being freed.
void OneSided::remove_window(std::uint64_t window) {
  for (auto& [rank, other] : peers_)
    other.signals.erase(other.signals.lower_bound({window, 0}), other.signals.lower_bound({window + 1, 0}));
}

void OneSided::on_port_update(Port& port) {
  Peer& other = peer_state(port.peer());
  for (; port.front() != nullptr; port.release()) {
    const Frame& frame = *port.front();
    switch (frame.header->kind) {
      case FrameKind::store:
      case FrameKind::last_store:
      case FrameKind::fetch: serve_request(other, frame); break;
      case FrameKind::signal: on_signal(other, frame.header->signature); break;
      default: on_response(other, frame);
    }
  }
  send_responses(other);
  write(other);
}

void OneSided::on_copied(Port& port, const Copied& message) {
  Peer& other = peer_state(port.peer());
  for (; other.finished_copies < message.count && !other.in_flight.empty(); ++other.finished_copies)
    finish_oldest(other);
  write(other);
}

// A timeout fails the whole communicator, because the peer could still write to this rank's window, and only
// a failure cuts the peer off.
void OneSided::tick(Clock::time_point now) {
  for (auto& [rank, other] : peers_) {
    if (const auto error =
            other.port.unreachable_error(fmt::format("a channel on rank {}", ports_.rank()), now))
      fail_calls(other, *error);
    const auto check = [&](const std::deque<Call*>& calls) {
      for (Call* call : calls) {
        if (call->waited(now) < call->timeout) continue;
        throw Error(
            ErrorCode::timeout,
            fmt::format("{} on rank {} timed out after {} s, waiting for rank {}",
                        name_of(call->signature.kind), ports_.rank(), call->timeout.count(), call->peer),
            {call->peer});
      }
    };
    check(other.in_flight);
    check(other.queued);
    for (const auto& [name, signals] : other.signals) check(signals.waits);
  }
}

void OneSided::for_each_call(const CallVisitor& visit) const {
  for (const auto& [rank, other] : peers_) {
    for (Call* call : other.in_flight) visit(*call, rank);
    for (Call* call : other.queued) visit(*call, rank);
    for (const auto& [name, signals] : other.signals) {
      for (Call* call : signals.waits) visit(*call, rank);
    }
  }
}

// Each queue is emptied before its calls are finished, so that it holds no finished call if copying the error
// throws.
void OneSided::fail_calls(Peer& other, const Error& cause) {
  for (Call* call : std::exchange(other.in_flight, {})) finish(*call, cause);
  for (Call* call : std::exchange(other.queued, {})) finish(*call, cause);
  for (auto& [name, signals] : other.signals) {
    for (Call* call : std::exchange(signals.waits, {})) finish(*call, cause);
  }
  other.responses.clear();
}

void OneSided::clear_queues(Peer& other) {
  other.in_flight.clear();
  other.queued.clear();
  for (auto& [name, signals] : other.signals) signals.waits.clear();
  other.responses.clear();
}

void OneSided::fail_all(const std::function<void(Call&)>& fail_call) {
  for (auto& [rank, other] : peers_) clear_queues(other);
  while (!pending_.empty()) fail_call(pending_.pop());
}

}  // namespace troupe
