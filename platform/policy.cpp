#include "platform/policy.hpp"

#include <nlohmann/json.hpp>
#include <troupe/error.hpp>

namespace troupe {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tuned, job, collective, bytes, algorithm)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Level, reach, group_of)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Wiring, fabric, two_die, fully_meshed, pcie_mixed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Topology, levels, wiring)

Policy read_policy(const Environment& environment) {
  const std::string path = tuning_path(environment);
  return {
      load_platform(environment("TROUPE_CHIP").value_or("host"), environment("TROUPE_PLATFORM").value_or("")),
      environment("TROUPE_ENGINE").value_or("host"),
      environment("TROUPE_ALGORITHM").value_or(""),
      path.empty() ? std::vector<Tuned>() : read_tuning(path),
      std::nullopt,
      path};
}

std::string encode(const Policy& policy) {
  const Platform& platform = policy.platform;
  Json json{{"name", platform.name},   {"arch", platform.arch},           {"core_types", platform.core_types},
            {"engine", policy.engine}, {"algorithms", policy.algorithms}, {"tuning", policy.tuning}};
  for (const Figure& figure : platform_figures()) json[std::string(figure.key)] = platform.*figure.value;
  json["tuning_path"] = policy.tuning_path;
  if (policy.topology) json["topology"] = *policy.topology;
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Policy decode_policy(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    Policy policy;
    json.at("name").get_to(policy.platform.name);
    json.at("arch").get_to(policy.platform.arch);
    json.at("core_types").get_to(policy.platform.core_types);
    json.at("engine").get_to(policy.engine);
    json.at("algorithms").get_to(policy.algorithms);
    json.at("tuning_path").get_to(policy.tuning_path);
    json.at("tuning").get_to(policy.tuning);
    for (const Figure& figure : platform_figures())
      json.at(std::string(figure.key)).get_to(policy.platform.*figure.value);
    if (json.contains("topology")) policy.topology = json.at("topology").get<Topology>();
    return policy;
  } catch (const Json::exception& error) {
    throw Error(ErrorCode::protocol, std::string("rank 0's policy is malformed: ") + error.what());
  }
}

}  // namespace troupe
