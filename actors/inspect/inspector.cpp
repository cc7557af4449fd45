#include "actors/inspect/inspector.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "actors/inspect/trace_file.hpp"
#include "actors/inspect/tracer.hpp"
#include "actors/rank/rank.hpp"
#include "platform/os/failure_log.hpp"
#include "platform/os/log.hpp"
#include "transport/sockets/keys.hpp"

namespace troupe {
namespace {

std::uint32_t job_called(const std::string& facts) {
  return static_cast<std::uint32_t>(std::hash<std::string>()(facts));
}

// No two jobs listen at the same addresses, or use one region at once. A rank alone has neither.
RankIdentity nameplate_of(const Network& network, const Settings& settings) {
  const std::vector<RosterEntry>& ranks = network.roster().ranks;
  std::string facts = ranks.size() == 1 ? random_token() : settings.allows("mmio") ? settings.mmio_path : "";
  for (const RosterEntry& rank : ranks)
    facts += fmt::format(" {} {} {}", rank.address.local_name, rank.address.port, rank.host);
  return {job_called(facts), network.rank(), static_cast<int>(ranks.size())};
}

std::string record_of(const RankIdentity& plate, const MemberStatus& seat,
                      const std::vector<std::string>& history) {
  std::string text =
      fmt::format("=== {}, job {:08x}, rank {} of {}, pid {}\n{} communicator, rank {} of {}, failed: {}\n",
                  utc_text(std::chrono::system_clock::now()), plate.job, plate.rank, plate.size, getpid(),
                  seat.kind, seat.rank, seat.members.size(), seat.error);
  for (const CallStatus& call : seat.calls) {
    text += fmt::format("  unfinished after {:.1f} s: {}{}\n", call.seconds, call.call,
                        call.waits_for.empty() ? "" : ", waiting for " + list_ranks(call.waits_for));
  }
  if (seat.unfinished > seat.calls.size())
    text += fmt::format("  unfinished: {} more\n", seat.unfinished - seat.calls.size());
  for (const std::string& line : history) text += line + '\n';
  return text;
}

}  // namespace

std::unique_ptr<Network> join_with_status_socket(Loop& loop, const JoinRequest& join_request,
                                                 const Settings& settings) {
  const auto& [rank, size, root] = join_request.placement;
  // A newcomer has no number yet to be listed under, and the old ranks show their grow in their own job.
  if (rank < 0 || join_request.veterans > 0) return join_job(loop.io(), join_request, settings);
  const std::string place = needs_root(settings) ? describe(root) : settings.mmio_path;
  const StatusSocket sign(loop.io(), {job_called(fmt::format("{} {}", place, size)), rank, size, true});
  return join_job(loop.io(), join_request, settings);
}

struct Inspector::Watched {
  [[nodiscard]] MemberStatus seat() const {
    MemberStatus seat = rank->status();
    seat.kind = kind;
    seat.members = members;
    return seat;
  }

  ActorRef<Rank> rank;
  std::vector<int> members;
  std::string kind{};
  std::optional<std::uint64_t> successor{};
  std::unique_ptr<Tracer> tracer{};
};

Inspector::Inspector(Loop& loop, const Network& network, const Settings& settings)
    : network_(network),
      settings_(settings),
      plate_(nameplate_of(network, settings)),
      trace_(settings.trace.empty() ? nullptr
                                    : std::make_unique<TraceFile>(loop.io(), settings.trace, plate_)),
      socket_(loop.io(), plate_, [this] { return encode(survey()); }) {}

Inspector::~Inspector() = default;

Inspector::Watched& Inspector::find(const Rank& rank) {
  return *std::ranges::find(ranks_, &rank, [](const Watched& watched) { return watched.rank.get(); });
}

Tracer* Inspector::on_join(Rank& rank, const std::vector<int>& members) {
  const std::uint64_t id = rank.communicator();
  const bool shrunk = std::ranges::any_of(ranks_, [&](const Watched& old) { return old.successor == id; });
  Watched& watched = ranks_.emplace_back(Watched{Loop::retain(rank), members});
  watched.kind = id == 0 ? "world" : shrunk ? "shrunk" : "split";
  if (trace_) watched.tracer = std::make_unique<Tracer>(*trace_, plate_.job, watched.seat());
  return watched.tracer.get();
}

void Inspector::on_shrink(const Rank& rank, std::uint64_t successor) { find(rank).successor = successor; }

void Inspector::on_failure(const Rank& rank) {
  const Watched& watched = find(rank);
  const MemberStatus seat = watched.seat();
  if (watched.tracer) {
    watched.tracer->mark("error", seat.error);
    trace_->flush();
  }
  if (settings_.record == "off") return;
  try {
    const std::string path =
        append_failure_log(settings_.record, record_of(plate_, seat, rank.history().lines(Clock::now())));
    log(LogLevel::info, fmt::format("the last calls of {} are in {}", rank.name(), path));
  } catch (const std::exception& error) {
    // A job with no folder to write to would otherwise warn from every rank, about what nobody asked for.
    log(settings_.record.empty() ? LogLevel::info : LogLevel::warn,
        fmt::format("the failure goes unrecorded: {}", error.what()));
  }
}

void Inspector::on_close(const Rank& rank) {
  ranks_.remove_if([&](const Watched& watched) { return watched.rank.get() == &rank; });
  if (trace_) trace_->flush();
}

StatusReport Inspector::survey() const {
  StatusReport survey;
  const std::vector<RosterEntry>& ranks = network_.roster().ranks;
  for (int rank = 0; rank < plate_.size; ++rank) {
    if (ranks[rank].host == ranks[plate_.rank].host) survey.local_ranks.push_back(rank);
  }
  for (const Watched& watched : ranks_) survey.communicators.push_back(watched.seat());
  return survey;
}

}  // namespace troupe
