#include "actors/rank/collectives/stall_tracker.hpp"

#include <fmt/core.h>

#include <utility>

namespace troupe {

void StallTracker::on_notice(Port& from, const Notice& notice) {
  const auto add_waiter = [&](const Signature& call) { waiters_[&from] = {call.call}; };
  if (const auto* probe = std::get_if<CallProbe>(&notice)) add_waiter(probe->call);
  if (const auto* confirm = std::get_if<ConfirmCall>(&notice)) add_waiter(confirm->call);
  if (const auto* blocked_by = std::get_if<BlockedBy>(&notice)) {
    if (blocked_by->by < 0 || blocked_by->by >= ports_.size()) {
      throw Error(ErrorCode::protocol, fmt::format("rank {} blames a rank that does not exist", from.peer()),
                  {from.peer()});
    }
    reports_[from.peer()] = {*blocked_by, Clock::now()};
  }
}

BlockedBy StallTracker::root_cause_report(const Port& port) const {
  const auto found = reports_.find(port.peer());
  // A chain that leads back to this rank is a cycle, so name the direct peer.
  if (found == reports_.end() || found->second.blocked_by.by == ports_.rank()) return {port.peer()};
  BlockedBy blocked_by = found->second.blocked_by;
  if (blocked_by.idle >= 0) blocked_by.idle += Seconds(Clock::now() - found->second.received).count();
  return blocked_by;
}

int StallTracker::root_cause(const Port& port) const { return root_cause_report(port).by; }

std::string StallTracker::explain(const Port& port, const Signature& call) const {
  const auto [rank, idle, last] = root_cause_report(port);
  if (idle < 0 && last.call != 0)
    return fmt::format("rank {} has called {}, but is waiting for its CUDA stream", rank, describe(last));
  if (idle < 0) return fmt::format("rank {} does not answer, or is stuck in the call", rank);
  if (last.call == 0)
    return fmt::format("rank {} has not entered {}; it has made no call since it joined, {:.0f} s ago", rank,
                       describe(call), idle);
  // The rank may be several calls behind, if it holds this rank up only through another.
  const std::string next = last.call < call.call ? describe(call) : fmt::format("call #{}", last.call + 1);
  return fmt::format("rank {} has not entered {}; its last call was {}, {:.0f} s ago", rank, next,
                     describe(last), idle);
}

void StallTracker::on_heartbeat(Clock::time_point now) {
  if (std::exchange(stamped_call_, checker_.finished()) != stamped_call_) finished_at_ = now;
}

void StallTracker::update_waiters(const std::function<const Port*(std::uint64_t)>& stalled_on) {
  if (waiters_.empty()) return;
  const Clock::time_point now = Clock::now();
  on_heartbeat(now);
  // Iterate over the ports, not over the map that is sorted by address, so that a simulation is repeatable.
  for (const auto& port : ports_.created(Lane::collective)) {
    const auto entry = waiters_.find(port.get());
    if (entry == waiters_.end()) continue;
    Waiter& waiter = entry->second;
    const Port* const awaited = stalled_on(waiter.call);
    // A call that has begun and waits for no peer is waiting for the GPU.
    const double idle = checker_.begun() > checker_.finished() ? -1 : Seconds(now - finished_at_).count();
    const BlockedBy cause =
        awaited != nullptr ? root_cause_report(*awaited) : BlockedBy{ports_.rank(), idle, checker_.last()};
    const bool is_unblocked = waiter.call <= checker_.finished();
    const BlockedBy current = is_unblocked ? BlockedBy{ports_.rank()} : cause;
    const BlockedBy previous = std::exchange(waiter.last_sent, current);
    if (previous.by != current.by || previous.last != current.last ||
        (previous.idle < 0) != (current.idle < 0))
      port->notify(current);
    if (is_unblocked) waiters_.erase(entry);
  }
}

}  // namespace troupe
