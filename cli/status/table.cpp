// Formats this host's jobs and gateways as tables, with findings under them, for `troupe status`.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "cli/status/host_status.hpp"
#include "cli/text.hpp"
#include "platform/os/failure_log.hpp"

namespace troupe::cli {
namespace {

std::string pid_of(const RankStatus& rank) { return rank.pid == 0 ? "-" : std::to_string(rank.pid); }

// Returns a row for each unfinished call of one rank, with the columns STATE, CALL, FOR and WAITS FOR.
std::vector<TableRow> rows_of(const MemberStatus& member) {
  std::vector<TableRow> rows;
  rows.reserve(member.calls.size() + 1);
  for (const CallStatus& call : member.calls)
    rows.push_back({"", call.call, fmt::format("{:.1f} s", call.seconds), format_ranges(call.waits_for)});
  if (member.unfinished > member.calls.size())
    rows.push_back({"", fmt::format("and {} more", member.unfinished - member.calls.size()), "", ""});
  if (rows.empty())
    rows.push_back({"", member.last_call.empty() ? "none yet" : "none since " + member.last_call, "", ""});
  rows[0][0] = member.state;
  return rows;
}

std::string heading_of(const MemberStatus& member) {
  std::string group = fmt::format("group {}", printable(member.name));
  if (!member.name.empty() && (member.kind == "world" || member.kind == "joined")) return group;
  return fmt::format("{} communicator {:x}{}", printable(member.kind), member.communicator >> 32,
                     member.name.empty() ? "" : " of " + group);
}

std::string communicator_table(const JobStatus& job, const CommunicatorStatus& members) {
  const MemberStatus& first = *members.begin()->second;
  const bool world = first.communicator == 0 && first.name.empty();
  std::vector<TableRow> rows{{"JOB RANK", "RANK", "PID", "STATE", "CALL", "FOR", "WAITS FOR"}};
  std::map<std::string, std::vector<int>> errors;
  for (int rank = 0; rank < std::ssize(first.members); ++rank) {
    const auto local = job.ranks.find(first.members[rank]);
    if (local == job.ranks.end()) continue;
    const RankPresence presence = local->second.presence;
    std::vector<TableRow> own{
        {std::string(presence == RankPresence::answers ? "absent" : name_of(presence)), "", "", ""}};
    if (const auto member = members.find(rank); member != members.end()) {
      own = rows_of(*member->second);
      if (!member->second->error.empty()) errors[member->second->error].push_back(rank);
    }
    TableRow start{std::to_string(local->first), std::to_string(rank), pid_of(local->second)};
    for (TableRow& row : own) {
      row.insert(row.begin(), start.begin(), start.end());
      rows.push_back(std::move(row));
      start = TableRow(start.size());
    }
  }
  for (TableRow& row : rows) row.erase(row.begin(), row.begin() + (world ? 1 : 0));
  std::string text = world ? "" : fmt::format("\n\n{}:", heading_of(first));
  const std::size_t left_columns = rows[0].size() - 2;
  text += format_table(std::move(rows), left_columns).substr(world ? 0 : 1);
  for (const auto& [error, ranks] : errors)
    text += fmt::format("\n{} failed: {}", rank_list(ranks), printable(error));
  return text;
}

std::string_view explain_no_answer(RankPresence presence) {
  if (presence == RankPresence::stopped) return "stopped by a signal";
  if (presence == RankPresence::incompatible)
    return "of another release of Troupe, whose `troupe status` can ask it";
  return presence == RankPresence::gone ? "ended, or left the job"
                                        : "frozen, held by a debugger, or starved of time";
}

std::string describe_unanswered(const JobStatus& job) {
  std::string text;
  for (const RankPresence presence :
       {RankPresence::stopped, RankPresence::silent, RankPresence::gone, RankPresence::incompatible}) {
    std::vector<int> ranks;
    std::set<int> pids;
    for (const auto& [number, rank] : job.ranks) {
      if (rank.presence != presence) continue;
      ranks.push_back(number);
      if (rank.pid != 0) pids.insert(rank.pid);
    }
    if (ranks.empty()) continue;
    text += fmt::format("\nNo answer from {}{}: {}.", rank_list(ranks),
                        pids.empty() ? "" : " (pid " + format_ranges({pids.begin(), pids.end()}) + ")",
                        explain_no_answer(presence));
  }
  return text;
}

bool is_cut_off(const JobStatus& job, int peer) {
  bool has_link = false;
  for (const auto& [number, rank] : job.ranks) {
    for (const PathStatus& path : rank.paths) {
      if (path.peer != peer) continue;
      if (path.state != "down") return false;
      has_link = true;
    }
  }
  return has_link;
}

std::string activity_of(const JobStatus& job, int number) {
  const auto rank = job.ranks.find(number);
  if (is_cut_off(job, number)) return "is on another host, and every link to it is down";
  if (rank == job.ranks.end()) return "is on another host; run troupe status there";
  if (rank->second.presence != RankPresence::answers) return "does not answer";
  for (const MemberStatus& member : rank->second.communicators) {
    if (!member.calls.empty()) return "is in " + printable(member.calls[0].call);
  }
  return "is in no call; its program is doing something else";
}

std::vector<int> cycle_ranks(const Deadlock& deadlock) {
  std::vector<int> ranks;
  ranks.reserve(deadlock.cycle.size());
  for (const DeadlockedRank& member : deadlock.cycle) ranks.push_back(member.rank);
  return ranks;
}

std::string describe_deadlock(const Deadlock& deadlock) {
  std::string text = fmt::format("\nDeadlock of {}:", rank_list(cycle_ranks(deadlock)));
  for (const DeadlockedRank& member : deadlock.cycle) text += "\n  " + printable(describe(member));
  if (!deadlock.held_up.empty()) text += fmt::format("\nIt also holds up {}.", rank_list(deadlock.held_up));
  return text;
}

std::string describe_waits(const JobStatus& job) {
  std::string text;
  std::set<int> deadlocked;
  for (const Deadlock& deadlock : deadlocks_of(job)) {
    text += describe_deadlock(deadlock);
    for (const DeadlockedRank& member : deadlock.cycle) deadlocked.insert(member.rank);
    deadlocked.insert(deadlock.held_up.begin(), deadlock.held_up.end());
  }
  for (const auto& [blocker, waiting] : wait_chains_of(job)) {
    // The deadlock already explains these waits, and its account also covers other hosts.
    if (std::ranges::includes(deadlocked, waiting)) continue;
    text += blocker
                ? fmt::format("\nRank {} holds up {}. It {}.", *blocker, rank_list(waiting),
                              activity_of(job, *blocker))
                : fmt::format(
                      "\nThe waits of {} go round in a circle: a deadlock, unless a long call is under way.",
                      rank_list(waiting));
  }
  return text;
}

std::string joining_table(const JobStatus& job) {
  std::vector<TableRow> rows{{"RANK", "PID", "STATE"}};
  for (const auto& [number, rank] : job.ranks)
    rows.push_back({std::to_string(number), pid_of(rank), std::string(name_of(rank.presence))});
  return format_table(std::move(rows), 2);
}

std::string describe_missing_ranks(const JobStatus& job) {
  std::vector<int> missing;
  for (int rank = 0; rank < job.size; ++rank) {
    if (!job.ranks.contains(rank)) missing.push_back(rank);
  }
  if (missing.empty()) return "";
  return fmt::format("\nNot joining from this host: {}.", rank_list(missing));
}

// Every rank of an MPI program has such a communicator, MPI_COMM_SELF.
bool is_idle_and_alone(const JobStatus& job, const CommunicatorStatus& members) {
  const MemberStatus& first = *members.begin()->second;
  return job.size > 1 && first.members.size() == 1 && first.calls.empty() && first.error.empty();
}

std::string job_table(const JobStatus& job) {
  std::string text = fmt::format("job {:08x} ({}): {}, {} on this host", job.id, printable(job.program),
                                 counted(job.size, "rank"), job.ranks.size());
  if (job.at_rendezvous) text += joining_table(job);
  for (const CommunicatorStatus& members : communicators_of(job)) {
    if (!is_idle_and_alone(job, members)) text += communicator_table(job, members);
  }
  text += links_table(job);
  const std::string findings =
      describe_unanswered(job) + (job.at_rendezvous ? describe_missing_ranks(job) : describe_waits(job));
  return findings.empty() ? text : text + '\n' + findings;
}

}  // namespace

std::string as_table(const HostStatus& host) {
  std::vector<std::string> parts;
  parts.reserve(host.jobs.size());
  for (const JobStatus& job : host.jobs) parts.push_back(job_table(job));
  if (parts.empty()) parts.emplace_back("You have no job on this host.");
  std::vector<std::string> gateways;
  gateways.reserve(host.gateways.size());
  for (const auto& [name, pid] : host.gateways)
    gateways.push_back(fmt::format("gateway {} (pid {})", printable(name), pid));
  if (!gateways.empty()) parts.push_back(fmt::to_string(fmt::join(gateways, "\n")));
  std::error_code unreadable;
  // Under healthy jobs the log would be taken for theirs.
  const bool may_matter = host.jobs.empty() || std::ranges::any_of(host.jobs, has_failure);
  if (may_matter && std::filesystem::exists(default_failure_log_path(), unreadable))
    parts.push_back("Ranks that failed left their last calls in " + printable(default_failure_log_path()));
  return fmt::to_string(fmt::join(parts, "\n\n"));
}

}  // namespace troupe::cli
