// Shows a PyTorch program as one job. Its groups join one by one, and a group that cannot share an earlier
// one's connections, as after a failure, reports as a job of its own.
#include <algorithm>
#include <set>

#include "cli/status/host_status.hpp"

namespace troupe::cli {
namespace {

// A job whose ranks are threads of one process stays apart, because its processes do not identify its ranks.
bool can_merge(const JobStatus& job) {
  const std::set<std::uint64_t> distinct(job.processes.begin(), job.processes.end());
  const auto is_named = [](const MemberStatus& member) { return !member.name.empty(); };
  return std::ssize(distinct) == job.size && std::ranges::any_of(job.ranks, [&](const auto& entry) {
           return std::ranges::any_of(entry.second.communicators, is_named);
         });
}

// Returns the number that each rank of `part` has in `whole`. Processes that are new to `whole` come last.
std::vector<int> add_processes(JobStatus& whole, const JobStatus& part) {
  std::vector<int> numbers;
  for (const std::uint64_t process : part.processes) {
    const auto number = std::ranges::find(whole.processes, process) - whole.processes.begin();
    if (number == std::ssize(whole.processes)) whole.processes.push_back(process);
    numbers.push_back(static_cast<int>(number));
  }
  whole.size = static_cast<int>(whole.processes.size());
  return numbers;
}

void absorb(JobStatus& whole, JobStatus part) {
  const std::vector<int> numbers = add_processes(whole, part);
  for (auto& [number, rank] : part.ranks) {
    auto found = whole.ranks.find(numbers[number]);
    if (found == whole.ranks.end()) found = whole.ranks.emplace(numbers[number], RankStatus());
    RankStatus& merged = found->second;
    // A process that has left one part may still be in another.
    if (merged.presence == RankPresence::gone || rank.presence == RankPresence::answers) {
      merged.presence = rank.presence;
      merged.pid = rank.pid;
    }
    for (MemberStatus& member : rank.communicators) {
      // The first communicator of every part has the same id.
      member.communicator ^= std::uint64_t{part.id} << 32;
      for (int& each : member.members) each = numbers[each];
      merged.communicators.push_back(std::move(member));
    }
    for (PathStatus& path : rank.paths) {
      path.peer = numbers[path.peer];
      merged.paths.push_back(std::move(path));
    }
    for (Deadlock& deadlock : rank.deadlocks) {
      for (DeadlockedRank& member : deadlock.cycle) member.rank = numbers[member.rank];
      for (int& each : deadlock.held_up) each = numbers[each];
      std::ranges::sort(deadlock.cycle, {}, &DeadlockedRank::rank);
      merged.deadlocks.push_back(std::move(deadlock));
    }
  }
}

}  // namespace

bool has_failure(const JobStatus& job) {
  const auto has_failed = [](const MemberStatus& member) { return !member.error.empty(); };
  return std::ranges::any_of(job.ranks, [&](const auto& entry) {
    return entry.second.presence == RankPresence::gone ||
           std::ranges::any_of(entry.second.communicators, has_failed);
  });
}

std::vector<JobStatus> merge_jobs(std::vector<JobStatus> jobs) {
  std::vector<JobStatus> merged;
  std::vector<JobStatus> parts;
  for (JobStatus& job : jobs) (can_merge(job) ? parts : merged).push_back(std::move(job));
  // The largest part numbers the ranks, since it is most likely the default group.
  std::ranges::stable_sort(parts, {},
                           [](const JobStatus& job) { return std::pair(-job.size, has_failure(job)); });
  while (!parts.empty()) {
    JobStatus& whole = merged.emplace_back(std::move(parts.front()));
    parts.erase(parts.begin());
    const auto shares_a_process = [&](const JobStatus& part) {
      return std::ranges::find_first_of(part.processes, whole.processes) != part.processes.end();
    };
    for (auto part = std::ranges::find_if(parts, shares_a_process); part != parts.end();
         part = std::ranges::find_if(parts, shares_a_process)) {
      absorb(whole, std::move(*part));
      parts.erase(part);
    }
  }
  return merged;
}

}  // namespace troupe::cli
