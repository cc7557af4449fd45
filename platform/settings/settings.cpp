#include "platform/settings/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>
#include <troupe/error.hpp>

#include "platform/settings/variables.hpp"
#include "platform/text/choice.hpp"
#include "platform/text/quantity.hpp"

namespace troupe {
namespace {

enum class DispatchMode { direct, mailbox };

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string> parse_transports(std::string_view source, const std::string& text) {
  constexpr std::array<std::string_view, 4> known{"shm", "verbs", "tcp", "mmio"};
  std::vector<std::string> transports;
  std::istringstream list(text);
  for (std::string item; std::getline(list, item, ',');) {
    const std::string_view name = known[parse_choice(fmt::format("an entry of {}", source), item, known)];
    if (std::ranges::count(transports, name) == 0) transports.emplace_back(name);
  }
  if (transports.empty()) refuse_value(source, text, "a list such as shm,tcp");
  if (transports.size() > 1 && std::ranges::count(transports, "mmio") > 0)
    refuse_value(source, text, "mmio alone, or a list without it");
  return transports;
}

VerbsSettings read_verbs_settings(const Environment& environment) {
  VerbsSettings verbs;
  const auto read = [&](const char* name, int& value, int max) {
    if (const auto text = environment(name)) value = parse_int(name, *text, 0, max);
  };
  read("TROUPE_VERBS_GID_INDEX", verbs.gid_index, 255);
  read("TROUPE_VERBS_TRAFFIC_CLASS", verbs.traffic_class, 255);
  read("TROUPE_VERBS_SERVICE_LEVEL", verbs.service_level, 15);
  if (const auto text = environment("TROUPE_VERBS_DEVICE")) {
    const std::size_t colon = text->find(':');
    verbs.device = trimmed(std::string_view(*text).substr(0, colon));
    if (verbs.device.empty())
      refuse_value("TROUPE_VERBS_DEVICE", *text, "a name such as mlx5_0, or mlx5_0:1");
    if (colon != std::string::npos)
      verbs.port = parse_int("the port in TROUPE_VERBS_DEVICE", text->substr(colon + 1), 1, 255);
  }
  return verbs;
}

}  // namespace

std::optional<std::string> process_environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Troupe never sets a variable
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string config_folder(const Environment& environment) {
  if (const auto folder = environment("XDG_CONFIG_HOME")) return *folder + "/troupe";
  const auto home = environment("HOME");
  return home ? *home + "/.config/troupe" : "";
}

int parse_int(std::string_view source, std::string_view text, int min, int max) {
  const auto number = parse_number<int>(trimmed(text));
  if (!number || *number < min || *number > max) {
    refuse_value(source, text, fmt::format("a whole number from {} to {}", min, max));
  }
  return *number;
}

Seconds parse_seconds(std::string_view source, std::string_view text) {
  const auto seconds = parse_timeout(text);
  if (!seconds || !(*seconds > 0))
    refuse_value(source, text, "a positive number of seconds, a time such as 10min, or never");
  return Seconds(*seconds);
}

Settings read_settings(const JoinOptions& options, const Environment& environment) {
  Settings settings;
  settings.strict = options.strict;
  settings.secret = options.secret.value_or(environment("TROUPE_SECRET").value_or(""));
  settings.uses_default_secret = settings.secret.empty();
  if (normalized_name(settings.secret) == "off") settings.secret.clear();

  if (options.transport) {
    settings.transports = parse_transports("the transport option", *options.transport);
  } else if (const auto text = environment("TROUPE_TRANSPORT")) {
    settings.transports = parse_transports("TROUPE_TRANSPORT", *text);
  }
  settings.verbs = read_verbs_settings(environment);
  settings.mmio_path = environment("TROUPE_MMIO_PATH").value_or("");
  if (settings.allows("mmio") && settings.mmio_path.empty()) {
    throw Error(ErrorCode::invalid_argument,
                "the mmio transport needs TROUPE_MMIO_PATH: a PCI device's resource file, or a plain file");
  }
  if (options.timeout) {
    settings.timeout = parse_seconds("the timeout option", fmt::to_string(options.timeout->count()));
  } else if (const auto text = environment("TROUPE_TIMEOUT")) {
    settings.timeout = parse_seconds("TROUPE_TIMEOUT", *text);
  }
  if (const auto text = environment("TROUPE_PEER_TIMEOUT")) {
    settings.peer_timeout = parse_seconds("TROUPE_PEER_TIMEOUT", *text);
  }
  if (const auto text = environment("TROUPE_RECONNECT_TIMEOUT")) {
    settings.reconnect_timeout =
        parse_timeout(*text) == 0.0 ? Seconds::zero() : parse_seconds("TROUPE_RECONNECT_TIMEOUT", *text);
  }
  if (const auto text = environment("TROUPE_DISPATCH")) {
    settings.mailbox_dispatch = parse_enum<DispatchMode>("TROUPE_DISPATCH", *text) == DispatchMode::mailbox;
  }
  settings.trace = environment("TROUPE_TRACE").value_or("");
  settings.record = environment("TROUPE_RECORD").value_or("");
  if (normalized_name(settings.record) == "off") settings.record = "off";
  if (const auto text = environment("TROUPE_LOG")) {
    settings.log_level = parse_enum<LogLevel>("TROUPE_LOG", *text);
  }
  return settings;
}

Settings apply_settings(const JoinOptions& options) {
  Settings settings = read_settings(options);
  set_log_level(settings.log_level);
  warn_of_unknown_variables();
  return settings;
}

}  // namespace troupe
