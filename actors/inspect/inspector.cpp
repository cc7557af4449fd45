#include "actors/inspect/inspector.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <map>

#include "actors/inspect/trace_file.hpp"
#include "actors/inspect/tracer.hpp"
#include "actors/rank/rank.hpp"
#include "messages/communicator_id.hpp"
#include "platform/os/failure_log.hpp"
#include "platform/os/log.hpp"
#include "transport/sockets/interfaces.hpp"
#include "transport/sockets/keys.hpp"

namespace troupe {
namespace {

std::uint32_t job_id_from(const std::string& job_key) {
  return static_cast<std::uint32_t>(std::hash<std::string>()(job_key));
}

// The job's id is a hash of its ranks' addresses and its MMIO region, which no two jobs share at the same
// time. A job of one rank has neither, so it gets a random id.
RankIdentity identity_of(const Network& network, const Settings& settings) {
  const std::vector<RosterEntry>& ranks = network.roster().ranks;
  std::string job_key = ranks.size() == 1 ? random_token() : standalone_meeting_place(settings);
  for (const RosterEntry& rank : ranks)
    job_key += fmt::format(" {} {} {}", rank.address.local_name, rank.address.port, rank.host);
  return {job_id_from(job_key), network.rank(), static_cast<int>(ranks.size())};
}

// A path that the routing table chose has an address, but no interface's name. Hundreds of paths can share
// one address, so each is looked up only once.
std::vector<PathStatus> with_interface_names(std::vector<PathStatus> paths) {
  std::map<std::string, std::string> names;
  for (PathStatus& path : paths) {
    if (!path.interface.empty()) continue;
    const auto [name, is_new] = names.try_emplace(path.local_ip);
    if (is_new) name->second = interface_with_address(path.local_ip);
    path.interface = name->second;
  }
  return paths;
}

std::string record_of(const RankIdentity& identity, const MemberStatus& member,
                      const std::vector<std::string>& history) {
  std::string text =
      fmt::format("=== {}, job {:08x}, rank {} of {}, pid {}\n{} communicator, rank {} of {}, failed: {}\n",
                  utc_text(std::chrono::system_clock::now()), identity.job, identity.rank, identity.size,
                  getpid(), member.kind, member.rank, member.members.size(), member.error);
  for (const CallStatus& call : member.calls) {
    text += fmt::format("  unfinished after {:.1f} s: {}{}\n", call.seconds, call.call,
                        call.waits_for.empty() ? "" : ", waiting for " + list_ranks(call.waits_for));
  }
  if (member.unfinished > member.calls.size())
    text += fmt::format("  unfinished: {} more\n", member.unfinished - member.calls.size());
  for (const std::string& line : history) text += line + '\n';
  return text;
}

}  // namespace

std::unique_ptr<Network> join_with_status_socket(Loop& loop, const JoinRequest& join_request,
                                                 const Settings& settings) {
  const auto& [rank, size, root] = join_request.placement;
  // In a grow, a newcomer has no rank to be listed under yet, and the old ranks are listed by their old job.
  if (rank < 0 || join_request.members_before_grow > 0) return join_job(loop.io(), join_request, settings);
  const std::string place = needs_root(settings) ? describe(root) : standalone_meeting_place(settings);
  const StatusSocket listing(loop.io(), {job_id_from(fmt::format("{} {}", place, size)), rank, size, true});
  return join_job(loop.io(), join_request, settings);
}

struct Inspector::ObservedRank {
  [[nodiscard]] MemberStatus status() const {
    MemberStatus member = rank->status();
    member.kind = kind;
    member.members = members;
    member.name = name;
    return member;
  }

  ActorRef<Rank> rank;
  std::vector<int> members;
  std::string name;
  std::string kind{};
  std::optional<std::uint64_t> successor{};
  std::unique_ptr<Tracer> tracer{};
};

Inspector::Inspector(Loop& loop, const Network& network, const Settings& settings)
    : network_(network),
      settings_(settings),
      identity_(identity_of(network, settings)),
      trace_(settings.trace.empty() ? nullptr
                                    : std::make_unique<TraceFile>(loop.io(), settings.trace, identity_)),
      deadlocks_(identity_.rank, identity_.size, settings.peer_timeout),
      socket_(loop.io(), identity_, [this] { return encode(report()); }) {}

Inspector::~Inspector() = default;

Inspector::ObservedRank& Inspector::find(const Rank& rank) {
  return *std::ranges::find(ranks_, &rank, [](const ObservedRank& observed) { return observed.rank.get(); });
}

Tracer* Inspector::on_join(Rank& rank, const std::vector<int>& members, const std::string& name) {
  const std::uint64_t id = rank.communicator();
  const bool shrunk =
      std::ranges::any_of(ranks_, [&](const ObservedRank& old) { return old.successor == id; });
  ObservedRank& observed = ranks_.emplace_back(ObservedRank{Loop::retain(rank), members, name});
  observed.kind = id == first_communicator     ? "world"
                  : is_joined_communicator(id) ? "joined"
                  : shrunk                     ? "shrunk"
                                               : "split";
  deadlocks_.add(rank, members);
  if (trace_) observed.tracer = std::make_unique<Tracer>(*trace_, identity_.job, observed.status());
  return observed.tracer.get();
}

void Inspector::on_shrink(const Rank& rank, std::uint64_t successor) { find(rank).successor = successor; }

void Inspector::on_failure(const Rank& rank) {
  const ErrorCode code = rank.failure() ? rank.failure()->code() : ErrorCode::system;
  if (code == ErrorCode::peer_lost || code == ErrorCode::peer_silent || code == ErrorCode::timeout)
    has_missed_a_peer_ = true;
  const ObservedRank& observed = find(rank);
  const MemberStatus member = observed.status();
  if (observed.tracer) {
    observed.tracer->mark("error", member.error);
    trace_->flush();
  }
  if (settings_.record == "off") return;
  try {
    const std::string path = append_failure_log(
        settings_.record, record_of(identity_, member, rank.history().lines(Clock::now())));
    log(LogLevel::info, fmt::format("the last calls of {} are in {}", rank.name(), path));
  } catch (const std::exception& error) {
    // Warn only if the user asked for a record. Otherwise every rank of a job that has no writable folder
    // would warn.
    log(settings_.record.empty() ? LogLevel::info : LogLevel::warn,
        fmt::format("the failure goes unrecorded: {}", error.what()));
  }
}

void Inspector::on_close(const Rank& rank) {
  deadlocks_.remove(rank);
  ranks_.remove_if([&](const ObservedRank& observed) { return observed.rank.get() == &rank; });
  if (trace_) trace_->flush();
}

StatusReport Inspector::report() const {
  StatusReport report;
  const std::vector<RosterEntry>& ranks = network_.roster().ranks;
  for (int rank = 0; rank < identity_.size; ++rank) {
    if (ranks[rank].host == ranks[identity_.rank].host) report.local_ranks.push_back(rank);
    report.processes.push_back(ranks[rank].process);
  }
  for (const ObservedRank& observed : ranks_) report.communicators.push_back(observed.status());
  report.paths = with_interface_names(network_.paths());
  report.deadlock = deadlocks_.deadlock();
  return report;
}

}  // namespace troupe
