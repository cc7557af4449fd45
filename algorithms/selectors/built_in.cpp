// The built-in selectors and their priorities.
#include <fmt/core.h>

#include "algorithms/chooser.hpp"
#include "algorithms/selectors/hccl_rules.hpp"
#include "algorithms/selectors/round_trip.hpp"

namespace troupe {
namespace {

const Preferences& preferences_of(const SelectionRequest& request) {
  return request.chooser.group().preferences;
}

// A setting names an algorithm for all calls of a collective, so it gives way to a call that cannot use it.
SelectorResult if_suitable(const SelectionRequest& request, SelectorResult result) {
  const std::string_view unsupported_reason = result.spec->unsupported_reason(
      request.pattern, request.chooser.group().strict, request.payload.is_ordered());
  if (unsupported_reason.empty()) return result;
  return {std::nullopt, fmt::format("it names {}, but {}", result.spec->name(), unsupported_reason)};
}

SelectorResult select_forced(const SelectionRequest& request) {
  const Preferences& preferences = preferences_of(request);
  const auto forced = preferences.forced.find(request.pattern);
  if (forced != preferences.forced.end())
    return if_suitable(request, {forced->second, "it was asked for",
                                 request.pattern == Pattern::broadcast ? preferences.forced_hccl_name : ""});
  const std::optional<AlgorithmSpec>& general = preferences.forced_default;
  if (!general) return {};
  const std::string_view unsupported_reason = general->unsupported_reason(
      request.pattern, request.chooser.group().strict, request.payload.is_ordered());
  if (unsupported_reason.empty()) return {general, "it was asked for"};
  return {std::nullopt,
          fmt::format("TROUPE_ALGORITHM names {}, but {}", general->name(), unsupported_reason)};
}

// Returns the measured size that is nearest, by ratio. Beyond the smallest and largest measured sizes, it
// must be within a factor of four.
std::optional<std::size_t> nearest_measured(const std::map<std::size_t, AlgorithmSpec>& tuned,
                                            std::size_t bytes) {
  const auto distance = [size = std::max(static_cast<double>(bytes), 1.0)](const auto& entry) {
    const double measured = std::max(static_cast<double>(entry.first), 1.0);
    return std::max(size / measured, measured / size);
  };
  const auto& nearest = *std::ranges::min_element(tuned, {}, distance);
  const bool inside = bytes >= tuned.begin()->first && bytes <= tuned.rbegin()->first;
  constexpr double reach = 4;
  return inside || distance(nearest) <= reach ? std::optional(nearest.first) : std::nullopt;
}

SelectorResult select_tuned(const SelectionRequest& request) {
  const Preferences& preferences = preferences_of(request);
  if (preferences.tuned.empty() && !preferences.other_tuned_job.empty()) {
    return {std::nullopt, fmt::format(R"(it has jobs such as "{}", and this one is "{}")",
                                      preferences.other_tuned_job, request.chooser.group().tuning_key())};
  }
  const auto tuned = preferences.tuned.find(request.pattern);
  if (tuned == preferences.tuned.end() || preferences.engine != BroadcastEngine::host) return {};
  const std::optional<std::size_t> nearest = nearest_measured(tuned->second, request.bytes());
  SelectorResult result{std::nullopt, "no size near this one was measured"};
  if (nearest) {
    result = if_suitable(
        request, {tuned->second.at(*nearest), fmt::format("it was measured fastest at {} bytes", *nearest)});
  }
  // A size class is too narrow to be out of reach on both sides of the measured sizes.
  result.counts = request.counts_alike(
      [&](std::size_t bytes) { return nearest_measured(tuned->second, bytes).value_or(SIZE_MAX); });
  return result;
}

SelectorResult select_cheapest(const SelectionRequest& request) {
  const BroadcastEngine engine = preferences_of(request).engine;
  if (engine != BroadcastEngine::host && request.pattern == Pattern::broadcast) {
    return {std::nullopt,
            fmt::format("it does not stand in for the {} engine's broadcast rules", name_of(engine))};
  }
  const bool measured = request.chooser.group().planned_round_trip() > 0;
  return {request.chooser.usual(request.pattern, request.payload),
          measured ? "it is the cheapest at the platform's own latency" : "it is the cheapest"};
}

}  // namespace

const Selectors& built_in_selectors() {
  // Never destroyed, because a progress thread may still be planning while the process exits.
  static const Selectors* const instance = [] {
    auto* selectors = new Selectors;
    for (const Pattern pattern : all_patterns) {
      selectors->add(pattern, 0, "forced", select_forced);
      selectors->add(pattern, 10, "tuning file", select_tuned);
      selectors->add(pattern, 90, round_trip_selector, select_for_round_trip);
      selectors->add(pattern, 100, "cost model", select_cheapest);
    }
    selectors->add(Pattern::broadcast, 18, "engine rules", select_hccl_broadcast);
    return selectors;
  }();
  return *instance;
}

}  // namespace troupe
