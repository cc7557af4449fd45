#include "platform/settings/selection_config.hpp"

#include <algorithm>
#include <filesystem>
#include <troupe/error.hpp>

#include "messages/json_fields.hpp"
#include "platform/os/log.hpp"

namespace troupe {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TuningEntry, job, collective, bytes, algorithm)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Level, reach, group_of)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Wiring, fabric, two_die, fully_meshed, pcie_mixed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Topology, levels, wiring)

namespace {

[[noreturn]] void refuse_policy(std::string_view why) {
  throw Error(ErrorCode::protocol, "rank 0's policy is malformed: " + std::string(why));
}

// Times and rates only enter costs, and derived ones may lie outside the bounds of those that are set.
bool is_possible(const PlatformField& figure, double value) {
  if (figure.unit == Unit::seconds || figure.unit == Unit::rate) return value >= 0;
  return value >= figure.min && value <= figure.max;
}

bool is_nested(const Topology& topology) {
  const std::vector<Level>& levels = topology.levels;
  const auto is_complete = [&](const Level& level) {
    return level.reach <= LevelKind::cluster && level.group_of.size() == levels[0].group_of.size();
  };
  return topology.host_level() < std::ssize(levels) && topology.ranks() > 0 &&
         std::ranges::all_of(levels, is_complete) && std::ranges::is_sorted(levels, {}, &Level::reach) &&
         Topology::nest(levels).levels == levels && topology.wiring.fabric <= Fabric::mesh_clos;
}

}  // namespace

SelectionConfig read_selection_config(const Environment& environment) {
  const std::string path = tuning_path(environment);
  if (std::error_code ignored;
      environment("TROUPE_TUNING") && !path.empty() && !std::filesystem::exists(path, ignored))
    warn_once("TROUPE_TUNING names " + path + ", which is not there, so nothing is tuned yet");
  return {
      load_platform(environment("TROUPE_CHIP").value_or("host"), environment("TROUPE_PLATFORM").value_or("")),
      environment("TROUPE_ENGINE").value_or("host"),
      environment("TROUPE_ALGORITHM").value_or(""),
      path.empty() ? std::vector<TuningEntry>() : read_tuning(path),
      std::nullopt,
      path};
}

std::string encode(const SelectionConfig& policy) {
  const Platform& platform = policy.platform;
  nlohmann::json json{
      {"name", platform.name},   {"arch", platform.arch},           {"core_types", platform.core_types},
      {"engine", policy.engine}, {"algorithms", policy.algorithms}, {"tuning", policy.tuning}};
  for (const PlatformField& figure : platform_fields())
    json[std::string(figure.key)] = platform.*figure.value;
  json["tuning_path"] = policy.tuning_path;
  if (policy.topology) json["topology"] = *policy.topology;
  return json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

SelectionConfig decode_selection_config(std::string_view text) {
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    SelectionConfig policy;
    json.at("name").get_to(policy.platform.name);
    json.at("arch").get_to(policy.platform.arch);
    json.at("core_types").get_to(policy.platform.core_types);
    json.at("engine").get_to(policy.engine);
    json.at("algorithms").get_to(policy.algorithms);
    json.at("tuning_path").get_to(policy.tuning_path);
    json.at("tuning").get_to(policy.tuning);
    for (const PlatformField& figure : platform_fields()) {
      if (!is_possible(figure, json.at(std::string(figure.key)).get_to(policy.platform.*figure.value)))
        refuse_policy(std::string(figure.key) + " is out of range");
    }
    if (json.contains("topology")) policy.topology = json.at("topology").get<Topology>();
    if (policy.topology && !is_nested(*policy.topology)) refuse_policy("its topology is not nested groups");
    return policy;
  } catch (const nlohmann::json::exception& error) {
    refuse_policy(error.what());
  }
}

}  // namespace troupe
