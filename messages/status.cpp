#include "messages/status.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "messages/json_fields.hpp"
#include "messages/protocol.hpp"

namespace troupe {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallStatus, call, seconds, waits_for)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MemberStatus, communicator, kind, members, rank, state, error, last_call,
                                   unfinished, calls, name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PathStatus, peer, interface, local_ip, remote_ip, state, streams,
                                   encrypted, rate, round_trip, transport, mtu)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeadlockedRank, rank, calls)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Deadlock, cycle, held_up)
// Written by hand, because the key "seats" is part of the protocol and differs from the field's name.
void to_json(Json& json, const StatusReport& s) {
  json = {{"local_ranks", s.local_ranks},
          {"seats", s.communicators},
          {"paths", s.paths},
          {"processes", s.processes},
          {"deadlock", s.deadlock}};
}
void from_json(const Json& json, StatusReport& s) {
  read_field(json, "local_ranks", s.local_ranks);
  read_field(json, "seats", s.communicators);
  read_field(json, "paths", s.paths);
  read_field(json, "processes", s.processes);
  read_field(json, "deadlock", s.deadlock);
}

namespace {

std::string own_prefix() { return fmt::format("troupe-status-{}-", geteuid()); }

bool all_below(const std::vector<int>& ranks, int size) {
  return std::ranges::all_of(ranks, [size](int rank) { return rank >= 0 && rank < size; });
}

bool fits(const MemberStatus& member, int job_size) {
  const auto size = static_cast<int>(member.members.size());
  return all_below(member.members, job_size) && all_below({member.rank}, size) &&
         std::ranges::all_of(member.calls,
                             [size](const CallStatus& call) { return all_below(call.waits_for, size); });
}

bool fits(const Deadlock& deadlock, int job_size) {
  return all_below(deadlock.held_up, job_size) &&
         std::ranges::all_of(deadlock.cycle, [&](const DeadlockedRank& member) {
           return all_below({member.rank}, job_size);
         });
}

}  // namespace

std::string describe(const DeadlockedRank& member) {
  return fmt::format("rank {} waits in {}", member.rank, fmt::join(member.calls, ", and in "));
}

std::string socket_name(const RankIdentity& identity) {
  return fmt::format("{}{}-{}-{}-{:d}-", own_prefix(), identity.job, identity.rank, identity.size,
                     identity.at_rendezvous);
}

std::optional<RankIdentity> parse_socket_name(std::string_view name) {
  const std::string prefix = own_prefix();
  if (!name.starts_with(prefix)) return std::nullopt;
  std::string numbers(name.substr(prefix.size()));
  std::ranges::replace(numbers, '-', ' ');
  RankIdentity identity;
  std::istringstream fields(numbers);
  fields >> identity.job >> identity.rank >> identity.size >> identity.at_rendezvous;
  if (!fields || identity.rank >= identity.size) return std::nullopt;
  return identity;
}

std::string encode(const StatusReport& report) {
  Json json(report);
  json["protocol"] = protocol_version;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

bool has_other_protocol_version(std::string_view text) {
  const Json json = Json::parse(text, nullptr, false);
  return json.contains("protocol") && json.at("protocol") != protocol_version;
}

std::optional<StatusReport> decode_status(std::string_view text, int job_size) {
  try {
    auto report = Json::parse(text).get<StatusReport>();
    const bool is_valid =
        all_below(report.local_ranks, job_size) && fits(report.deadlock, job_size) &&
        std::ranges::all_of(report.communicators,
                            [&](const MemberStatus& member) { return fits(member, job_size); }) &&
        std::ranges::all_of(report.paths,
                            [&](const PathStatus& path) { return all_below({path.peer}, job_size); });
    return is_valid ? std::optional(std::move(report)) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace troupe
