#include "algorithms/selectors/preferences.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "algorithms/selectors/hccl_rules.hpp"
#include "messages/enum_names.hpp"

namespace troupe {
namespace {

constexpr const auto& engines = enum_names<BroadcastEngine>;

BroadcastEngine find_engine(std::string_view name) {
  const auto* const found = std::ranges::find(engines, normalized_name(name), normalized_name);
  if (found != engines.end()) return static_cast<BroadcastEngine>(found - engines.begin());
  throw Error(ErrorCode::invalid_argument,
              fmt::format("TROUPE_ENGINE or --engine: there is no engine \"{}\"; they are {}", name,
                          fmt::join(engines, ", ")));
}

// Replaces the commas that separate items by semicolons. A comma inside parentheses belongs to an algorithm's
// name, and stays.
std::string with_semicolons(std::string text) {
  int depth = 0;
  for (char& letter : text) {
    if (letter == '(') ++depth;
    if (letter == ')') --depth;
    if (letter == ',' && depth == 0) letter = ';';
  }
  return text;
}

// Parses TROUPE_ALGORITHM: a bare name such as "ring", pairs such as "all_reduce=nhr;broadcast=star", or
// both.
void read_forced(const std::string& text, bool strict, Preferences& preferences) {
  std::istringstream list(with_semicolons(text));
  for (std::string item; std::getline(list, item, ';');) {
    if (normalized_name(item).empty()) continue;
    if (const std::size_t equals = item.find('='); equals != std::string::npos) {
      preferences.force(find_pattern(item.substr(0, equals)), item.substr(equals + 1), strict);
      continue;
    }
    if (find_hccl_broadcast(item) != nullptr) {
      preferences.force(Pattern::broadcast, item, strict);
      continue;
    }
    const std::optional<AlgorithmSpec> spec = AlgorithmSpec::parse(item);
    const auto fits = [&](Pattern pattern) {
      return spec && spec->unsupported_reason(pattern, strict).empty();
    };
    preferences.forced_default = std::ranges::any_of(all_patterns, fits)
                                     ? spec
                                     : find_algorithm_spec(item, Pattern::all_reduce, strict);
  }
}

// Runs `read`, and prefixes any error with `source`, so that the user learns where the bad value came from.
template <class Read>
void with_source(std::string_view source, Read read) {
  try {
    read();
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", source, error.what()));
  }
}

}  // namespace

std::string_view name_of(BroadcastEngine engine) { return enum_name(engine); }

void Preferences::force(Pattern pattern, std::string_view name, bool strict) {
  forced.insert_or_assign(pattern, find_algorithm_spec(name, pattern, strict));
  const HcclBroadcastName* const upstream = find_hccl_broadcast(name);
  if (pattern == Pattern::broadcast) forced_hccl_name = upstream != nullptr ? upstream->name : "";
}

Preferences Preferences::of(const SelectionConfig& config, bool strict, std::string_view job) {
  Preferences preferences;
  preferences.engine = find_engine(config.engine);
  with_source("TROUPE_ALGORITHM", [&] { read_forced(config.algorithms, strict, preferences); });
  with_source("tuning file " + config.tuning_path, [&] {
    for (const TuningEntry& entry : config.tuning) {
      if (entry.job != job) {
        preferences.other_tuned_job = entry.job;
        continue;
      }
      const Pattern pattern = find_pattern(entry.collective);
      preferences.tuned[pattern].insert_or_assign(entry.bytes,
                                                  find_algorithm_spec(entry.algorithm, pattern, strict));
    }
  });
  return preferences;
}

}  // namespace troupe
