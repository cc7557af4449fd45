#include "transport/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "platform/settings/variables.hpp"
#include "platform/text/choice.hpp"
#include "transport/registry.hpp"

namespace troupe {
namespace {

std::vector<std::string> transport_names_where(bool (*condition)(const Transport&)) {
  std::vector<std::string> names;
  for (const Transport* transport : registered_transports()) {
    if (condition(*transport)) names.emplace_back(transport->name);
  }
  return names;
}

// `source` is the variable or option that held the comma-separated `text`.
std::vector<std::string> parse_transport_list(std::string_view source, const std::string& text,
                                              Encryption encryption) {
  std::vector<std::string_view> known;
  for (const Transport* transport : registered_transports()) known.push_back(transport->name);

  std::vector<std::string> names;
  std::istringstream list(text);
  for (std::string item; std::getline(list, item, ',');) {
    const std::string_view name = known[parse_choice(fmt::format("an entry of {}", source), item, known)];
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
  }
  if (names.empty()) {
    const std::vector<std::string> example = transport_names_where(
        [](const Transport& each) { return each.is_default && !each.over_socket.needs_device; });
    refuse_value(source, text, fmt::format("a list such as {}", fmt::join(example, ",")));
  }
  for (const Transport* transport : transports_named(names)) {
    if (transport->is_standalone() && names.size() > 1)
      refuse_value(source, text, fmt::format("{} alone, or a list without it", transport->name));
    if (encryption == Encryption::required && transport->bypasses_encryption()) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("{} names {}, which cannot be encrypted, but TROUPE_ENCRYPTION is required",
                              source, transport->name));
    }
  }
  return names;
}

std::vector<std::string> read_allowed_transports(const JoinOptions& options, const Environment& environment,
                                                 Encryption encryption) {
  if (options.transport) return parse_transport_list("the transport option", *options.transport, encryption);
  if (const auto text = environment("TROUPE_TRANSPORT"))
    return parse_transport_list("TROUPE_TRANSPORT", *text, encryption);
  if (encryption == Encryption::required) {
    return transport_names_where(
        [](const Transport& each) { return each.is_default && !each.bypasses_encryption(); });
  }
  return transport_names_where([](const Transport& each) { return each.is_default; });
}

}  // namespace

Settings read_settings(const JoinOptions& options, const Environment& environment) {
  Settings settings = read_general_settings(options, environment);
  settings.transports = read_allowed_transports(options, environment, settings.encryption);
  for (const Transport* transport : registered_transports()) {
    for (const char* name : transport->variables) {
      if (const auto value = environment(name)) settings.transport_variables.emplace(name, *value);
    }
    if (transport->check_settings != nullptr) transport->check_settings(settings);
  }
  return settings;
}

Settings apply_settings(const JoinOptions& options) {
  Settings settings = read_settings(options);
  set_log_level(settings.log_level);
  warn_of_unknown_variables(transport_variable_names());
  return settings;
}

std::vector<std::string> transport_variable_names() {
  std::vector<std::string> names;
  for (const Transport* transport : registered_transports())
    names.insert(names.end(), transport->variables.begin(), transport->variables.end());
  return names;
}

}  // namespace troupe
