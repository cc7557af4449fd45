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

[[noreturn]] void refuse_config(std::string_view why) {
  throw Error(ErrorCode::protocol, "rank 0's policy is malformed: " + std::string(why));
}

// Times and rates only feed the cost model, and derived ones may lie outside the bounds that apply to values
// set by the user, so any that is not negative is accepted.
bool is_possible(const PlatformField& field, double value) {
  if (field.unit == Unit::seconds || field.unit == Unit::rate) return value >= 0;
  return value >= field.min && value <= field.max;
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
    warn_unless_repeated("TROUPE_TUNING names " + path + ", which is not there, so nothing is tuned yet");
  return {
      load_platform(environment("TROUPE_CHIP").value_or("host"), environment("TROUPE_PLATFORM").value_or("")),
      environment("TROUPE_ENGINE").value_or("host"),
      environment("TROUPE_ALGORITHM").value_or(""),
      path.empty() ? std::vector<TuningEntry>() : read_tuning(path),
      std::nullopt,
      path};
}

std::string encode(const SelectionConfig& config) {
  const Platform& platform = config.platform;
  nlohmann::json json{
      {"name", platform.name},   {"arch", platform.arch},           {"core_types", platform.core_types},
      {"engine", config.engine}, {"algorithms", config.algorithms}, {"tuning", config.tuning}};
  for (const PlatformField& field : platform_fields()) json[std::string(field.key)] = platform.*field.value;
  json["tuning_path"] = config.tuning_path;
  if (config.topology) json["topology"] = *config.topology;
  return json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

SelectionConfig decode_selection_config(std::string_view text) {
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    SelectionConfig config;
    json.at("name").get_to(config.platform.name);
    json.at("arch").get_to(config.platform.arch);
    json.at("core_types").get_to(config.platform.core_types);
    json.at("engine").get_to(config.engine);
    json.at("algorithms").get_to(config.algorithms);
    json.at("tuning_path").get_to(config.tuning_path);
    json.at("tuning").get_to(config.tuning);
    for (const PlatformField& field : platform_fields()) {
      if (!is_possible(field, json.at(std::string(field.key)).get_to(config.platform.*field.value)))
        refuse_config(std::string(field.key) + " is out of range");
    }
    if (json.contains("topology")) config.topology = json.at("topology").get<Topology>();
    if (config.topology && !is_nested(*config.topology)) refuse_config("its topology is not nested groups");
    return config;
  } catch (const nlohmann::json::exception& error) {
    refuse_config(error.what());
  }
}

}  // namespace troupe
