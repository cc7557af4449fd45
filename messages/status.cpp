#include "messages/status.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "messages/json_fields.hpp"
#include "messages/protocol.hpp"

namespace troupe {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallStatus, call, seconds, waits_for)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MemberStatus, communicator, kind, members, rank, state, error, last_call,
                                   unfinished, calls)
void to_json(Json& json, const StatusReport& s) {
  json = {{"local_ranks", s.local_ranks}, {"seats", s.communicators}};
}
void from_json(const Json& json, StatusReport& s) {
  read_field(json, "local_ranks", s.local_ranks);
  read_field(json, "seats", s.communicators);
}

namespace {

std::string own_prefix() { return fmt::format("troupe-status-{}-", geteuid()); }

bool all_below(const std::vector<int>& ranks, int size) {
  return std::ranges::all_of(ranks, [size](int rank) { return rank >= 0 && rank < size; });
}

bool fits(const MemberStatus& seat, int job_size) {
  const auto size = static_cast<int>(seat.members.size());
  return all_below(seat.members, job_size) && all_below({seat.rank}, size) &&
         std::ranges::all_of(seat.calls,
                             [size](const CallStatus& call) { return all_below(call.waits_for, size); });
}

}  // namespace

std::string socket_name(const RankIdentity& plate) {
  return fmt::format("{}{}-{}-{}-{:d}-", own_prefix(), plate.job, plate.rank, plate.size,
                     plate.at_rendezvous);
}

std::optional<RankIdentity> parse_socket_name(std::string_view name) {
  const std::string prefix = own_prefix();
  if (!name.starts_with(prefix)) return std::nullopt;
  std::string words(name.substr(prefix.size()));
  std::ranges::replace(words, '-', ' ');
  RankIdentity plate;
  std::istringstream fields(words);
  fields >> plate.job >> plate.rank >> plate.size >> plate.at_rendezvous;
  if (!fields || plate.rank >= plate.size) return std::nullopt;
  return plate;
}

std::string encode(const StatusReport& survey) {
  Json json(survey);
  json["protocol"] = protocol_version;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

bool has_other_protocol_version(std::string_view text) {
  const Json json = Json::parse(text, nullptr, false);
  return json.contains("protocol") && json.at("protocol") != protocol_version;
}

std::optional<StatusReport> decode_status(std::string_view text, int job_size) {
  try {
    auto survey = Json::parse(text).get<StatusReport>();
    const bool sound = all_below(survey.local_ranks, job_size) &&
                       std::ranges::all_of(survey.communicators,
                                           [&](const MemberStatus& seat) { return fits(seat, job_size); });
    return sound ? std::optional(std::move(survey)) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace troupe
