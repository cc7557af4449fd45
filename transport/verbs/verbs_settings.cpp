#include "transport/verbs/verbs_settings.hpp"

#include "platform/text/choice.hpp"

namespace troupe::verbs {

VerbsSettings read_verbs_settings(const Settings& settings) {
  VerbsSettings verbs;
  const auto read = [&](const char* name, int& value, int max) {
    if (const auto text = settings.variable(name)) value = parse_int(name, *text, 0, max);
  };
  read("TROUPE_VERBS_GID_INDEX", verbs.gid_index, 255);
  read("TROUPE_VERBS_TRAFFIC_CLASS", verbs.traffic_class, 255);
  read("TROUPE_VERBS_SERVICE_LEVEL", verbs.service_level, 15);
  if (const auto text = settings.variable("TROUPE_VERBS_DEVICE")) {
    const std::size_t colon = text->find(':');
    verbs.device = without_outer_blanks(std::string_view(*text).substr(0, colon));
    if (verbs.device.empty())
      refuse_value("TROUPE_VERBS_DEVICE", *text, "a name such as mlx5_0, or mlx5_0:1");
    if (colon != std::string::npos)
      verbs.port = parse_int("the port in TROUPE_VERBS_DEVICE", text->substr(colon + 1), 1, 255);
  }
  return verbs;
}

}  // namespace troupe::verbs
