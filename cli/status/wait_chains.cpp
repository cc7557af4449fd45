// Puts the ranks' answers together: which share a communicator, and who keeps whom waiting.
#include <algorithm>
#include <set>

#include "cli/status/host_status.hpp"

namespace troupe::cli {
namespace {

// Ranks answer at different moments, so the short waits of a healthy job would add up to nonsense.
constexpr double min_wait_seconds = 1;

// A rank's receives may wait for ever by design, so only the first call that waits in each seat counts.
std::set<int> awaited_by(const RankStatus& rank) {
  std::set<int> awaited;
  for (const MemberStatus& seat : rank.seats) {
    const auto call = std::ranges::find_if(seat.calls, [](const CallStatus& pending) {
      return !pending.waits_for.empty() && pending.seconds >= min_wait_seconds;
    });
    if (call == seat.calls.end()) continue;
    for (const int peer : call->waits_for) awaited.insert(seat.members[peer]);
  }
  return awaited;
}

std::set<int> transitive_waiters(int first, const std::map<int, std::vector<int>>& waiters) {
  std::set<int> behind;
  for (std::vector<int> next{first}; !next.empty();) {
    const auto direct = waiters.find(next.back());
    next.pop_back();
    if (direct == waiters.end()) continue;
    for (const int rank : direct->second) {
      if (behind.insert(rank).second) next.push_back(rank);
    }
  }
  return behind;
}

}  // namespace

std::vector<CommunicatorStatus> communicators_of(const JobStatus& job) {
  // The communicators of one split share an id.
  std::map<std::pair<std::uint64_t, std::vector<int>>, CommunicatorStatus> found;
  for (const auto& [number, rank] : job.ranks) {
    for (const MemberStatus& seat : rank.seats) found[{seat.communicator, seat.members}][seat.rank] = &seat;
  }
  std::vector<CommunicatorStatus> communicators;
  communicators.reserve(found.size());
  for (auto& [key, seats] : found) communicators.push_back(std::move(seats));
  return communicators;
}

std::vector<WaitChain> wait_chains_of(const JobStatus& job) {
  std::map<int, std::vector<int>> waiters;
  std::set<int> waiting;
  for (const auto& [number, rank] : job.ranks) {
    for (const int awaited : awaited_by(rank)) {
      waiters[awaited].push_back(number);
      waiting.insert(number);
    }
  }
  std::vector<WaitChain> chains;
  std::set<int> unexplained = waiting;
  for (const auto& [awaited, direct] : waiters) {
    if (waiting.contains(awaited)) continue;
    const std::set<int> behind = transitive_waiters(awaited, waiters);
    for (const int rank : behind) unexplained.erase(rank);
    chains.push_back({awaited, {behind.begin(), behind.end()}});
  }
  if (!unexplained.empty()) chains.push_back({std::nullopt, {unexplained.begin(), unexplained.end()}});
  return chains;
}

}  // namespace troupe::cli
