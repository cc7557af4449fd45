#include "actors/rank/collectives/stall_tracker.hpp"

#include <fmt/core.h>

#include <utility>

namespace troupe {

void StallTracker::hear(Port& from, const Notice& notice) {
  const auto note_asker = [&](const Signature& call) { askers_[&from] = {call.call}; };
  if (const auto* probe = std::get_if<CallProbe>(&notice)) note_asker(probe->call);
  if (const auto* settle = std::get_if<ConfirmCall>(&notice)) note_asker(settle->call);
  if (const auto* held_up = std::get_if<BlockedBy>(&notice)) {
    if (held_up->by < 0 || held_up->by >= ports_.size()) {
      throw Error(ErrorCode::protocol, fmt::format("rank {} blames a rank that does not exist", from.peer()),
                  {from.peer()});
    }
    heard_[from.peer()] = {*held_up, Clock::now()};
  }
}

BlockedBy StallTracker::end_of_chain(const Port& port) const {
  const auto found = heard_.find(port.peer());
  // A chain that comes back to this rank has no end.
  if (found == heard_.end() || found->second.held_up.by == ports_.rank()) return {port.peer()};
  BlockedBy held_up = found->second.held_up;
  if (held_up.idle >= 0) held_up.idle += Seconds(Clock::now() - found->second.heard).count();
  return held_up;
}

int StallTracker::behind(const Port& port) const { return end_of_chain(port).by; }

std::string StallTracker::excuse(const Port& port, const Signature& call) const {
  const auto [rank, idle, last] = end_of_chain(port);
  if (idle < 0) return fmt::format("rank {} does not answer, or is stuck in the call", rank);
  if (last.call == 0)
    return fmt::format("rank {} has not entered {}; it has made no call since it joined, {:.0f} s ago", rank,
                       describe(call), idle);
  // It may lag by several calls, and hold up a rank that holds this one up.
  const std::string next = last.call < call.call ? describe(call) : fmt::format("call #{}", last.call + 1);
  return fmt::format("rank {} has not entered {}; its last call was {}, {:.0f} s ago", rank, next,
                     describe(last), idle);
}

void StallTracker::note_time(Clock::time_point now) {
  if (std::exchange(dated_call_, checker_.finished()) != dated_call_) date_ = now;
}

void StallTracker::pass_on(const Port* awaited) {
  if (askers_.empty()) return;
  const Clock::time_point now = Clock::now();
  note_time(now);
  const BlockedBy suspect = awaited != nullptr
                                ? end_of_chain(*awaited)
                                : BlockedBy{ports_.rank(), Seconds(now - date_).count(), checker_.last()};
  // In the order of the ports and not of their addresses, so that a simulation repeats.
  for (const auto& port : ports_.in(Lane::collective)) {
    const auto entry = askers_.find(port.get());
    if (entry == askers_.end()) continue;
    Asker& asker = entry->second;
    const bool served = asker.call <= checker_.finished();
    const BlockedBy news = served ? BlockedBy{ports_.rank()} : suspect;
    const BlockedBy old = std::exchange(asker.told, news);
    if (old.by != news.by || old.last != news.last || (old.idle < 0) != (news.idle < 0)) port->notify(news);
    if (served) askers_.erase(entry);
  }
}

}  // namespace troupe
