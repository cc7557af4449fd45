// Combines the replies of a job's ranks: which ranks share a communicator, and which ranks wait for which.
#include <algorithm>
#include <set>
#include <tuple>

#include "cli/status/host_status.hpp"

namespace troupe::cli {
namespace {

// Shorter waits are ignored. Ranks reply at different moments, so the brief waits of a healthy job would form
// chains that never existed.
constexpr double min_wait_seconds = 1;

// Returns the job ranks that `rank` waits for. Only the first long wait in each communicator counts, because
// a program may leave receives pending indefinitely on purpose.
std::set<int> awaited_by(const RankStatus& rank) {
  std::set<int> awaited;
  for (const MemberStatus& member : rank.communicators) {
    const auto call = std::ranges::find_if(member.calls, [](const CallStatus& pending) {
      return !pending.waits_for.empty() && pending.seconds >= min_wait_seconds;
    });
    if (call == member.calls.end()) continue;
    for (const int peer : call->waits_for) awaited.insert(member.members[peer]);
  }
  return awaited;
}

// Returns every rank that waits for `first`, directly or through others. `waiters` maps a rank to its direct
// waiters.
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
  // All communicators from one split have the same id, so the key includes the members.
  // PyTorch's names are often numbers, so shorter ones come first.
  std::map<std::tuple<bool, std::size_t, std::string, std::uint64_t, std::vector<int>>, CommunicatorStatus>
      found;
  for (const auto& [number, rank] : job.ranks) {
    for (const MemberStatus& member : rank.communicators) {
      found[{member.communicator != 0, member.name.size(), member.name, member.communicator, member.members}]
           [member.rank] = &member;
    }
  }
  std::vector<CommunicatorStatus> communicators;
  communicators.reserve(found.size());
  for (auto& [key, members] : found) communicators.push_back(std::move(members));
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

// Each rank may have heard of a different part of those that the cycle holds up.
std::vector<Deadlock> deadlocks_of(const JobStatus& job) {
  std::map<int, Deadlock> by_lowest_rank;
  for (const auto& [number, rank] : job.ranks) {
    for (const auto& [cycle, held_up] : rank.deadlocks) {
      Deadlock& merged = by_lowest_rank.try_emplace(cycle.front().rank, Deadlock{cycle, {}}).first->second;
      std::set<int> all(held_up.begin(), held_up.end());
      all.insert(merged.held_up.begin(), merged.held_up.end());
      merged.held_up.assign(all.begin(), all.end());
    }
  }
  std::vector<Deadlock> deadlocks;
  deadlocks.reserve(by_lowest_rank.size());
  for (auto& [lowest, deadlock] : by_lowest_rank) deadlocks.push_back(std::move(deadlock));
  return deadlocks;
}

}  // namespace troupe::cli
