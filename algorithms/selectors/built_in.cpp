// The selectors that every job has.
#include <fmt/core.h>

#include "algorithms/chooser.hpp"
#include "algorithms/selectors/upstream.hpp"

namespace troupe {
namespace {

const Preferences& preferences_of(const Question& question) { return question.chooser.group().preferences; }

Answer select_forced(const Question& question) {
  const Preferences& preferences = preferences_of(question);
  const auto forced = preferences.forced.find(question.pattern);
  if (forced != preferences.forced.end())
    return {forced->second, "it was asked for",
            question.pattern == Pattern::broadcast ? preferences.forced_upstream_name : ""};
  const std::optional<Recipe>& general = preferences.forced_where_it_fits;
  if (!general) return {};
  const std::string_view misfit = general->misfit(question.pattern, question.chooser.group().strict);
  if (misfit.empty()) return {general, "it was asked for"};
  return {std::nullopt, fmt::format("TROUPE_ALGORITHM names {}, but {}", general->name(), misfit)};
}

// A measurement holds for the sizes that are nearer to it than to the next, and up to four times past the
// ends.
Answer select_tuned(const Question& question) {
  const Preferences& preferences = preferences_of(question);
  if (preferences.tuned.empty() && !preferences.tuned_elsewhere.empty()) {
    return {std::nullopt, fmt::format(R"(it has jobs such as "{}", and this one is "{}")",
                                      preferences.tuned_elsewhere, question.chooser.group().job())};
  }
  const auto tuned = preferences.tuned.find(question.pattern);
  if (tuned == preferences.tuned.end() || preferences.engine != Expansion::host) return {};
  const auto distance = [size = std::max(static_cast<double>(question.bytes()), 1.0)](const auto& entry) {
    const double measured = std::max(static_cast<double>(entry.first), 1.0);
    return std::max(size / measured, measured / size);
  };
  const auto& nearest = *std::ranges::min_element(tuned->second, {}, distance);
  const bool inside =
      question.bytes() >= tuned->second.begin()->first && question.bytes() <= tuned->second.rbegin()->first;
  constexpr double reach = 4;
  if (!inside && distance(nearest) > reach) return {std::nullopt, "no size near this one was measured"};
  return {nearest.second, fmt::format("it was measured fastest at {} bytes", nearest.first)};
}

Answer select_cheapest(const Question& question) {
  const Expansion engine = preferences_of(question).engine;
  if (engine != Expansion::host && question.pattern == Pattern::broadcast) {
    return {std::nullopt,
            fmt::format("it does not stand in for the {} engine's broadcast rules", name_of(engine))};
  }
  return {question.chooser.candidates(question.pattern, question.payload).front().recipe,
          "it is the cheapest"};
}

}  // namespace

const Selectors& built_in_selectors() {
  // Never destroyed, since a progress thread may plan while the process exits.
  static const Selectors* const instance = [] {
    auto* selectors = new Selectors;
    for (const Pattern pattern : all_patterns) {
      selectors->add(pattern, 0, "forced", select_forced);
      selectors->add(pattern, 10, "tuning file", select_tuned);
      selectors->add(pattern, 100, "cost model", select_cheapest);
    }
    selectors->add(Pattern::broadcast, 18, "engine rules", select_upstream_broadcast);
    return selectors;
  }();
  return *instance;
}

}  // namespace troupe
