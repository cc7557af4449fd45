#include "transport/verbs/verbs_settings.hpp"

#include <algorithm>
#include <charconv>

#include "platform/text/choice.hpp"

namespace troupe::verbs {
namespace {

std::vector<PortName> parse_port_names(std::string_view text) {
  std::vector<PortName> names;
  for (std::size_t start = 0; start <= text.size();) {
    const std::string_view item = text.substr(start, text.find(',', start) - start);
    start += item.size() + 1;
    const std::size_t colon = item.find(':');
    PortName name{std::string(without_outer_blanks(item.substr(0, colon)))};
    if (name.device.empty())
      refuse_value("TROUPE_VERBS_DEVICE", text, "a name such as mlx5_0, or mlx5_0:1, or a list with commas");
    if (colon != std::string_view::npos)
      name.port = parse_int("the port in TROUPE_VERBS_DEVICE", item.substr(colon + 1), 1, 255);
    names.push_back(std::move(name));
  }
  return names;
}

// Tools print a key with its membership bit, and subnet managers are configured without it, so take both.
int parse_partition(std::string_view text) {
  std::string_view digits = without_outer_blanks(text);
  const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
  if (is_hex) digits.remove_prefix(2);
  std::uint16_t key = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), key, is_hex ? 16 : 10);
  if (error != std::errc() || end != digits.end() || (key & partition_bits) == 0)
    refuse_value("TROUPE_VERBS_PKEY", text, "a partition key from 0x0001 to 0xffff, other than 0x8000");
  return key & partition_bits;
}

}  // namespace

VerbsSettings read_verbs_settings(const Settings& settings) {
  VerbsSettings verbs;
  const auto read = [&](const char* name, int& value, int max) {
    if (const auto text = settings.variable(name)) value = parse_int(name, *text, 0, max);
  };
  read("TROUPE_VERBS_GID_INDEX", verbs.gid_index, 255);
  read("TROUPE_VERBS_TRAFFIC_CLASS", verbs.traffic_class, 255);
  read("TROUPE_VERBS_SERVICE_LEVEL", verbs.service_level, 15);
  if (const auto text = settings.variable("TROUPE_VERBS_DEVICE")) verbs.devices = parse_port_names(*text);
  if (const auto text = settings.variable("TROUPE_VERBS_PKEY")) verbs.partition = parse_partition(*text);
  return verbs;
}

bool allows_port(const VerbsSettings& settings, std::string_view device, int port) {
  return settings.devices.empty() || std::ranges::any_of(settings.devices, [&](const PortName& name) {
           return name.device == device && (name.port == 0 || name.port == port);
         });
}

std::string device_list(const VerbsSettings& settings) {
  std::string list;
  for (const PortName& name : settings.devices) {
    if (!list.empty()) list += ',';
    list += name.port == 0 ? name.device : name.device + ':' + std::to_string(name.port);
  }
  return list;
}

}  // namespace troupe::verbs
