#include "platform/settings/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <troupe/error.hpp>

#include "platform/text/choice.hpp"
#include "platform/text/quantity.hpp"

namespace troupe {
namespace {

enum class DispatchMode { direct, mailbox };

std::vector<std::string> parse_interfaces(std::string_view text) {
  std::vector<std::string> names;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    const std::string_view name = without_outer_blanks(text.substr(start, end - start));
    // NCCL's variable gives a leading ^ or = a meaning. Taken as part of a name, either would match nothing.
    if (name.empty() || name.find_first_of(" \t/^=") != std::string_view::npos ||
        name.find('*') < name.size() - 1)
      refuse_value("TROUPE_INTERFACES", text, "a list of interface names such as eth0,ib*");
    names.emplace_back(name);
    start = end + 1;
  }
  return names;
}

std::size_t parse_network_memory(std::string_view text) {
  const auto bytes = parse_quantity(without_outer_blanks(text), Unit::bytes);
  if (!bytes) refuse_value("TROUPE_NETWORK_MEMORY", text, example_of(Unit::bytes));
  return static_cast<std::size_t>(*bytes);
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

std::string_view without_outer_blanks(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

int parse_int(std::string_view source, std::string_view text, int min, int max) {
  const auto number = parse_number<int>(without_outer_blanks(text));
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

Settings read_general_settings(const JoinOptions& options, const Environment& environment) {
  Settings settings;
  settings.strict = options.strict;
  if (options.max_waiting_sends == 0) refuse_value("the max_waiting_sends option", "0", "1 or more");
  settings.max_waiting_sends = options.max_waiting_sends;
  settings.small_message_buffer = options.small_message_buffer;
  settings.secret = options.secret.value_or(environment("TROUPE_SECRET").value_or(""));
  settings.uses_default_secret = settings.secret.empty();
  if (normalized_name(settings.secret) == "off") settings.secret.clear();

  if (options.timeout) {
    settings.timeout_is_argument = true;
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
  if (const auto text = environment("TROUPE_ENCRYPTION")) {
    settings.encryption = parse_enum<Encryption>("TROUPE_ENCRYPTION", *text);
  }
  if (const auto text = environment("TROUPE_INTERFACES")) settings.interfaces = parse_interfaces(*text);
  if (const auto text = environment("TROUPE_NETWORK_MEMORY")) {
    settings.network_memory = parse_network_memory(*text);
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

}  // namespace troupe
