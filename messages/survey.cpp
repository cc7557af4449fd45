#include "messages/survey.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "messages/json_fields.hpp"
#include "messages/protocol.hpp"

namespace troupe {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PendingCall, call, seconds, waits_for)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankSeat, communicator, kind, members, rank, state, error, last_call,
                                   unfinished, calls)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Survey, local_ranks, seats)

namespace {

std::string own_prefix() { return fmt::format("troupe-status-{}-", geteuid()); }

bool all_below(const std::vector<int>& ranks, int size) {
  return std::ranges::all_of(ranks, [size](int rank) { return rank >= 0 && rank < size; });
}

bool fits(const RankSeat& seat, int job_size) {
  const auto size = static_cast<int>(seat.members.size());
  return all_below(seat.members, job_size) && all_below({seat.rank}, size) &&
         std::ranges::all_of(seat.calls,
                             [size](const PendingCall& call) { return all_below(call.waits_for, size); });
}

}  // namespace

std::string socket_name(const Nameplate& plate) {
  return fmt::format("{}{}-{}-{}-{:d}-", own_prefix(), plate.job, plate.rank, plate.size, plate.meeting);
}

std::optional<Nameplate> read_nameplate(std::string_view name) {
  const std::string prefix = own_prefix();
  if (!name.starts_with(prefix)) return std::nullopt;
  std::string words(name.substr(prefix.size()));
  std::ranges::replace(words, '-', ' ');
  Nameplate plate;
  std::istringstream fields(words);
  fields >> plate.job >> plate.rank >> plate.size >> plate.meeting;
  if (!fields || plate.rank >= plate.size) return std::nullopt;
  return plate;
}

std::string encode(const Survey& survey) {
  Json json(survey);
  json["protocol"] = protocol_version;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

bool is_of_another_release(std::string_view text) {
  const Json json = Json::parse(text, nullptr, false);
  return json.contains("protocol") && json.at("protocol") != protocol_version;
}

std::optional<Survey> decode_survey(std::string_view text, int job_size) {
  try {
    auto survey = Json::parse(text).get<Survey>();
    const bool sound =
        all_below(survey.local_ranks, job_size) &&
        std::ranges::all_of(survey.seats, [&](const RankSeat& seat) { return fits(seat, job_size); });
    return sound ? std::optional(std::move(survey)) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace troupe
