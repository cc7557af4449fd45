#include "platform/settings/variables.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "platform/os/log.hpp"
#include "platform/text/quantity.hpp"
#include "platform/text/spelling.hpp"

namespace troupe {
namespace {

constexpr std::string_view variable_prefix = "TROUPE_";
constexpr auto general_variables = std::to_array<std::string_view>({
    "ALGORITHM",
    "CHIP",
    "DISPATCH",
    "ENCRYPTION",
    "ENGINE",
    "GATEWAY_USERS",
    "INTERFACES",
    "LOG",
    "NETWORK_MEMORY",
    "PEER_TIMEOUT",
    "PLATFORM",
    "RANK_TABLE",
    "RECONNECT_TIMEOUT",
    "RECORD",
    "REPLACE_GLOO",
    "ROOT",
    "SECRET",
    "TIMEOUT",
    "TRACE",
    "TRANSPORT",
    "TUNING",
});

}  // namespace

std::optional<std::string> warning_for_variable(std::string_view name,
                                                std::span<const std::string> transport_variables) {
  std::vector<std::string_view> known_variables(general_variables.begin(), general_variables.end());
  for (const std::string_view each : transport_variables)
    known_variables.push_back(each.substr(variable_prefix.size()));
  std::ranges::sort(known_variables);

  const std::size_t separator = name.find_first_of("_-");
  if (separator == std::string_view::npos) return std::nullopt;
  const std::string_view rest = name.substr(separator + 1);
  if (name.starts_with(variable_prefix) && std::ranges::count(known_variables, rest) > 0) return std::nullopt;

  const std::size_t typos =
      edit_distance(normalized_name(name.substr(0, separator)), normalized_name(variable_prefix));
  const std::string_view guess = typos <= 1 ? closest_spelling(rest, known_variables) : "";
  if (typos > 0 && guess.empty()) return std::nullopt;
  return fmt::format("{} is set, but Troupe has no such variable{}", name,
                     guess.empty() ? "" : fmt::format("; did you mean {}{}?", variable_prefix, guess));
}

void warn_of_unknown_variables(std::span<const std::string> transport_variables) {
  static std::atomic_flag warned;
  if (warned.test_and_set()) return;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    if (const auto warning =
            warning_for_variable(assignment.substr(0, assignment.find('=')), transport_variables))
      log(LogLevel::warn, *warning);
  }
}

}  // namespace troupe
