// Jobs and gateways for a terminal.
#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "cli/gateway/text.hpp"
#include "cli/status/census.hpp"
#include "platform/records.hpp"

namespace troupe::cli {
namespace {

// Such as "0-5, 8".
std::string runs_of(const std::vector<int>& ranks) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return fmt::to_string(fmt::join(runs, ", "));
}

std::string ranks_called(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + runs_of(ranks);
}

std::string pid_of(const RankStatus& rank) { return rank.pid == 0 ? "-" : std::to_string(rank.pid); }

// The columns from STATE on: a row for each call.
std::vector<Cells> rows_of(const RankSeat& seat) {
  std::vector<Cells> rows;
  rows.reserve(seat.calls.size() + 1);
  for (const PendingCall& call : seat.calls)
    rows.push_back({"", call.call, fmt::format("{:.1f} s", call.seconds), runs_of(call.waits_for)});
  if (seat.unfinished > seat.calls.size())
    rows.push_back({"", fmt::format("and {} more", seat.unfinished - seat.calls.size()), "", ""});
  if (rows.empty())
    rows.push_back({"", seat.last_call.empty() ? "none yet" : "none since " + seat.last_call, "", ""});
  rows[0][0] = seat.state;
  return rows;
}

std::string communicator_table(const JobStatus& job, const CommunicatorStatus& seats) {
  const RankSeat& any = *seats.begin()->second;
  const bool world = any.communicator == 0;
  std::vector<Cells> rows{{"JOB RANK", "RANK", "PID", "STATE", "CALL", "FOR", "WAITS FOR"}};
  std::map<std::string, std::vector<int>> errors;
  for (int rank = 0; rank < std::ssize(any.members); ++rank) {
    const auto local = job.ranks.find(any.members[rank]);
    if (local == job.ranks.end()) continue;
    const Presence presence = local->second.presence;
    std::vector<Cells> own{
        {std::string(presence == Presence::answers ? "absent" : name_of(presence)), "", "", ""}};
    if (const auto seat = seats.find(rank); seat != seats.end()) {
      own = rows_of(*seat->second);
      if (!seat->second->error.empty()) errors[seat->second->error].push_back(rank);
    }
    Cells start{std::to_string(local->first), std::to_string(rank), pid_of(local->second)};
    for (Cells& row : own) {
      row.insert(row.begin(), start.begin(), start.end());
      rows.push_back(std::move(row));
      start = Cells(start.size());
    }
  }
  for (Cells& row : rows) row.erase(row.begin(), row.begin() + (world ? 1 : 0));
  std::string text =
      world ? "" : fmt::format("\n\n{} communicator {:x}:", printable(any.kind), any.communicator >> 32);
  const std::size_t words = rows[0].size() - 2;
  text += align(std::move(rows), words).substr(world ? 0 : 1);
  for (const auto& [error, ranks] : errors)
    text += fmt::format("\n{} failed: {}", ranks_called(ranks), printable(error));
  return text;
}

std::string_view absence_of(Presence presence) {
  if (presence == Presence::stopped) return "stopped by a signal";
  if (presence == Presence::incompatible)
    return "of another release of Troupe, whose `troupe status` can ask it";
  return presence == Presence::gone ? "ended, or left the job"
                                    : "frozen, held by a debugger, or starved of time";
}

std::string absences(const JobStatus& job) {
  std::string text;
  for (const Presence presence :
       {Presence::stopped, Presence::silent, Presence::gone, Presence::incompatible}) {
    std::vector<int> ranks;
    std::set<int> pids;
    for (const auto& [number, rank] : job.ranks) {
      if (rank.presence != presence) continue;
      ranks.push_back(number);
      if (rank.pid != 0) pids.insert(rank.pid);
    }
    if (ranks.empty()) continue;
    text += fmt::format("\nNo answer from {}{}: {}.", ranks_called(ranks),
                        pids.empty() ? "" : " (pid " + runs_of({pids.begin(), pids.end()}) + ")",
                        absence_of(presence));
  }
  return text;
}

std::string excuse_of(const JobStatus& job, int number) {
  const auto rank = job.ranks.find(number);
  if (rank == job.ranks.end()) return "is on another host; run troupe status there";
  if (rank->second.presence != Presence::answers) return "does not answer";
  for (const RankSeat& seat : rank->second.seats) {
    if (!seat.calls.empty()) return "is in " + printable(seat.calls[0].call);
  }
  return "is in no call; its program is doing something else";
}

std::string holdups(const JobStatus& job) {
  std::string text;
  for (const auto& [by, waiting] : holdups_of(job)) {
    text += by ? fmt::format("\nRank {} holds up {}. It {}.", *by, ranks_called(waiting), excuse_of(job, *by))
               : fmt::format(
                     "\nThe waits of {} go round in a circle: a deadlock, unless a long call is under way.",
                     ranks_called(waiting));
  }
  return text;
}

std::string meeting_table(const JobStatus& job) {
  std::vector<Cells> rows{{"RANK", "PID", "STATE"}};
  for (const auto& [number, rank] : job.ranks)
    rows.push_back({std::to_string(number), pid_of(rank), std::string(name_of(rank.presence))});
  return align(std::move(rows), 2);
}

std::string latecomers(const JobStatus& job) {
  std::vector<int> missing;
  for (int rank = 0; rank < job.size; ++rank) {
    if (!job.ranks.contains(rank)) missing.push_back(rank);
  }
  if (missing.empty()) return "";
  return fmt::format("\nNot joining from this host: {}.", ranks_called(missing));
}

std::string job_table(const JobStatus& job) {
  std::string text = fmt::format("job {:08x} ({}): {}, {} on this host", job.id, printable(job.program),
                                 counted(job.size, "rank"), job.ranks.size());
  if (job.meeting) text += meeting_table(job);
  for (const CommunicatorStatus& seats : communicators_of(job)) text += communicator_table(job, seats);
  const std::string findings = absences(job) + (job.meeting ? latecomers(job) : holdups(job));
  return findings.empty() ? text : text + '\n' + findings;
}

}  // namespace

std::string as_table(const Census& census) {
  std::vector<std::string> parts;
  parts.reserve(census.jobs.size());
  for (const JobStatus& job : census.jobs) parts.push_back(job_table(job));
  if (parts.empty()) parts.emplace_back("You have no job on this host.");
  std::vector<std::string> gateways;
  gateways.reserve(census.gateways.size());
  for (const auto& [name, pid] : census.gateways)
    gateways.push_back(fmt::format("gateway {} (pid {})", printable(name), pid));
  if (!gateways.empty()) parts.push_back(fmt::to_string(fmt::join(gateways, "\n")));
  std::error_code unreadable;
  if (std::filesystem::exists(default_record_path(), unreadable))
    parts.push_back("Ranks that failed left their last calls in " + printable(default_record_path()));
  return fmt::to_string(fmt::join(parts, "\n\n"));
}

}  // namespace troupe::cli
