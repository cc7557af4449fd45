#include "algorithms/selectors/preferences.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "algorithms/selectors/upstream.hpp"
#include "messages/enum_names.hpp"

namespace troupe {
namespace {

constexpr const auto& engines = enum_names<Expansion>;

Expansion find_engine(std::string_view name) {
  const auto* const found = std::ranges::find(engines, simplified(name), simplified);
  if (found != engines.end()) return static_cast<Expansion>(found - engines.begin());
  throw Error(ErrorCode::invalid_argument,
              fmt::format("TROUPE_ENGINE or --engine: there is no engine \"{}\"; they are {}", name,
                          fmt::join(engines, ", ")));
}

// A comma parts two items as a semicolon does, but within parentheses it belongs to the algorithm.
std::string with_semicolons(std::string text) {
  int depth = 0;
  for (char& letter : text) {
    if (letter == '(') ++depth;
    if (letter == ')') --depth;
    if (letter == ',' && depth == 0) letter = ';';
  }
  return text;
}

// "ring", or "all_reduce=nhr;broadcast=star", or both.
void read_forced(const std::string& text, bool strict, Preferences& preferences) {
  std::istringstream list(with_semicolons(text));
  for (std::string item; std::getline(list, item, ';');) {
    if (simplified(item).empty()) continue;
    if (const std::size_t equals = item.find('='); equals != std::string::npos) {
      preferences.force(find_pattern(item.substr(0, equals)), item.substr(equals + 1), strict);
      continue;
    }
    if (find_upstream(item) != nullptr) {
      preferences.force(Pattern::broadcast, item, strict);
      continue;
    }
    const std::optional<Recipe> recipe = Recipe::parse(item);
    const auto fits = [&](Pattern pattern) { return recipe && recipe->misfit(pattern, strict).empty(); };
    preferences.forced_where_it_fits =
        std::ranges::any_of(all_patterns, fits) ? recipe : find_recipe(item, Pattern::all_reduce, strict);
  }
}

// Says where a bad value came from.
template <class Read>
void reading(std::string_view source, Read read) {
  try {
    read();
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", source, error.what()));
  }
}

}  // namespace

std::string_view name_of(Expansion engine) { return enum_name(engine); }

void Preferences::force(Pattern pattern, std::string_view name, bool strict) {
  forced.insert_or_assign(pattern, find_recipe(name, pattern, strict));
  const UpstreamName* const upstream = find_upstream(name);
  if (pattern == Pattern::broadcast) forced_upstream_name = upstream != nullptr ? upstream->name : "";
}

Preferences Preferences::of(const Policy& policy, bool strict, std::string_view job) {
  Preferences preferences;
  preferences.engine = find_engine(policy.engine);
  reading("TROUPE_ALGORITHM", [&] { read_forced(policy.algorithms, strict, preferences); });
  reading("tuning file " + policy.tuning_path, [&] {
    for (const Tuned& entry : policy.tuning) {
      if (entry.job != job) {
        preferences.tuned_elsewhere = entry.job;
        continue;
      }
      const Pattern pattern = find_pattern(entry.collective);
      preferences.tuned[pattern].insert_or_assign(entry.bytes, find_recipe(entry.algorithm, pattern, strict));
    }
  });
  return preferences;
}

}  // namespace troupe
