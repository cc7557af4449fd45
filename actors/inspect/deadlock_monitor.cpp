#include "actors/inspect/deadlock_monitor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "actors/inspect/rank_activity.hpp"
#include "actors/rank/rank.hpp"
#include "messages/communicator_id.hpp"
#include "platform/os/log.hpp"

namespace troupe {
namespace {

Wait::Kind wait_kind_of(CallKind kind) {
  if (is_collective(kind)) return Wait::Kind::collective;
  if (is_one_sided(kind)) return Wait::Kind::other;
  return kind == CallKind::send ? Wait::Kind::send : Wait::Kind::receive;
}

// Lists a rank's waits by job ranks. Beyond the first few, calls of one kind to one peer share an entry, so
// the list does not grow with the number of calls.
CommunicatorWaits waits_of(std::uint64_t id, const std::vector<int>& members, const RankActivity& activity) {
  constexpr std::size_t max_described_waits = 64;
  const auto job_rank = [&](int rank) { return rank < 0 ? Wait::any : members[rank]; };
  const std::string place = id == first_communicator ? "" : fmt::format(" on communicator {:x}", id >> 32);
  CommunicatorWaits own{id, members.front(), static_cast<int>(members.size())};
  for (const int rank : activity.departed) own.departed.push_back(job_rank(rank));
  std::set<std::tuple<Wait::Kind, int, int>> listed;
  for (auto [call, awaited] : activity.waiting) {
    const bool is_described = own.waits.size() < max_described_waits;
    Wait wait{wait_kind_of(call.signature.kind), job_rank(awaited),
              is_described ? call.signature.tag() : Wait::any};
    if (!listed.emplace(wait.kind, wait.peer, wait.tag).second) continue;
    call.peer = wait.peer;
    if (is_described) wait.call = describe(call) + place;
    if (wait.kind == Wait::Kind::collective) wait.call += fmt::format(" for rank {}", wait.peer);
    own.waits.push_back(std::move(wait));
  }
  if (activity.close_awaits >= 0) {
    const int peer = job_rank(activity.close_awaits);
    own.waits.push_back(
        {Wait::Kind::other, peer, Wait::any, fmt::format("close{} for rank {}", place, peer)});
  }
  return own;
}

std::string warning_for(const Deadlock& deadlock) {
  std::vector<std::string> parts;
  parts.reserve(deadlock.cycle.size());
  for (const DeadlockedRank& member : deadlock.cycle) parts.push_back(describe(member));
  return fmt::format(
      "deadlock: {}.{} No call has been failed, since another thread may still end the wait. See `troupe "
      "status`",
      fmt::join(parts, "; "),
      deadlock.held_up.empty() ? "" : fmt::format(" This also holds up {}.", list_ranks(deadlock.held_up)));
}

}  // namespace

const DeadlockMonitor::WatchedRank* DeadlockMonitor::find(const Rank& rank) const {
  const auto found = std::ranges::find(ranks_, &rank, &WatchedRank::rank);
  return found == ranks_.end() ? nullptr : &*found;
}

void DeadlockMonitor::remove(const Rank& rank) {
  drop_routes(rank);
  ranks_.remove_if([&](const WatchedRank& watched) { return watched.rank == &rank; });
}

void DeadlockMonitor::drop_routes(const Rank& rank) {
  std::erase_if(routes_, [&](const auto& route) { return route.second == &rank; });
}

void DeadlockMonitor::on_heartbeat(const Rank& rank, Ports& ports, Clock::time_point now, Seconds interval) {
  if (const Seconds elapsed = now - sampled_at_; elapsed >= 0.9 * interval) {
    sampled_at_ = now;
    // A longer gap means that the process was suspended, which does not count as waiting.
    sample(std::min(elapsed, 2 * interval));
    if (detector_.update()) log(LogLevel::warn, warning_for(detector_.deadlock()));
  }
  if (rank.failure()) {
    drop_routes(rank);
  } else if (const WatchedRank* const watched = find(rank)) {
    send_reports(*watched, ports);
  }
}

void DeadlockMonitor::sample(Seconds elapsed) {
  Sample now;
  bool may_progress = false;
  std::vector<RankActivity> activities;
  for (const WatchedRank& watched : ranks_) {
    const RankActivity& activity = activities.emplace_back(watched.rank->activity());
    now.collectives += activity.collectives;
    now.unfinished += activity.waiting.size();
    now.closing += activity.close_awaits >= 0 ? 1 : 0;
    may_progress = may_progress || activity.may_progress;
  }
  // Reading the histories is slow, so leave them alone if the counts already show progress.
  may_progress =
      may_progress || now.unfinished + now.closing == 0 || now.collectives != last_sample_.collectives;
  if (!may_progress) {
    for (const WatchedRank& watched : ranks_) now.started_calls.push_back(watched.rank->history().calls());
    now.awaited_frames = count_awaited_frames(activities);
  }
  if (std::exchange(last_sample_, now) != now || may_progress) return detector_.on_progress();

  std::vector<CommunicatorWaits> communicators;
  auto activity = activities.begin();
  for (const auto& [rank, members] : ranks_) {
    // The links of a failed communicator end for other reasons than a close.
    if (!rank->failure()) communicators.push_back(waits_of(rank->communicator(), members, *activity));
    ++activity;
  }
  detector_.on_stall(elapsed, std::move(communicators));
}

// A peer's call can finish long before its data has crossed a slow link, so only arrivals show that a call
// here is making progress. All of the peer's channels count, because they queue behind each other on one
// connection. Other peers do not, because one that keeps sending would hide a deadlock.
std::uint64_t DeadlockMonitor::count_awaited_frames(std::span<const RankActivity> activities) const {
  std::set<int> awaited;
  std::map<int, std::uint64_t> frames_from;
  auto activity = activities.begin();
  for (const auto& [rank, members] : ranks_) {
    bool awaits_any = false;
    for (const auto& [call, peer] : activity->waiting) {
      if (peer >= 0) awaited.insert(members[peer]);
      awaits_any = awaits_any || peer < 0;
    }
    if (awaits_any) awaited.insert(members.begin(), members.end());
    for (const auto& [peer, frames] : activity->arrivals) frames_from[members[peer]] += frames;
    ++activity;
  }
  std::uint64_t total = 0;
  for (const auto& [peer, frames] : frames_from) total += awaited.contains(peer) ? frames : 0;
  return total;
}

void DeadlockMonitor::send_reports(const WatchedRank& watched, Ports& ports) {
  for (const auto& port : ports.created(Lane::control)) {
    const int neighbour = watched.members[port->peer()];
    auto route = routes_.find(neighbour);
    if (port->ended() || port->peer_has_left() || !port->has_heard_from_peer()) {
      if (route != routes_.end() && route->second == watched.rank) routes_.erase(route);
      continue;
    }
    if (route == routes_.end()) {
      route = routes_.emplace(neighbour, watched.rank).first;
      detector_.resend_to(neighbour);
    }
    if (route->second != watched.rank) continue;
    for (const WaitReport& report : detector_.take_reports_for(neighbour)) port->notify(report);
  }
}

void DeadlockMonitor::on_report(const Rank& rank, int peer, const WaitReport& report) {
  if (const WatchedRank* const watched = find(rank)) detector_.on_report(watched->members[peer], report);
}

}  // namespace troupe
