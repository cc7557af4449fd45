#include "algorithms/selectors/round_trip.hpp"

#include <fmt/core.h>

#include "algorithms/chooser.hpp"
#include "algorithms/reduction_order.hpp"

namespace troupe {
namespace {

// A mesh has the fewest hops, but a measurement alone should not make a rank of a large job connect to all
// others, since each connection takes descriptors and memory.
constexpr int max_added_peers = 128;
// A gain of under 1% is within the model's error.
constexpr double min_speedup = 1.01;

}  // namespace

std::string objection_to_change(const SelectionRequest& request, const AlgorithmSpec& usual,
                                const AlgorithmSpec& other) {
  AlgorithmChooser& chooser = request.chooser;
  const Pattern pattern = request.pattern;
  const PayloadSize payload = request.payload.rounded();
  if (reduces(pattern) && payload.depends_on_order &&
      !have_same_order(usual, other, pattern, chooser.group().topology, payload.commutativity)) {
    return fmt::format("it may round differently from {}", usual.name());
  }
  const auto peers = [&](const AlgorithmSpec& spec) { return chooser.layout(spec, pattern, payload).peers; };
  if (peers(other) > peers(usual) + max_added_peers) return "it needs too many connections";
  // Fewer hops usually mean more bytes, and a long path is often much narrower than the host's own port.
  const auto on_narrow_path = [&](const AlgorithmSpec& spec) {
    return chooser.predict(spec, pattern, payload, AssumedNetwork::narrow);
  };
  if (on_narrow_path(other) > on_narrow_path(usual))
    return fmt::format("it loses to {} if the path carries only 1 Gbit/s", usual.name());
  return {};
}

SelectorResult select_for_round_trip(const SelectionRequest& request) {
  AlgorithmChooser& chooser = request.chooser;
  const Pattern pattern = request.pattern;
  const double round_trip = chooser.group().planned_round_trip();
  const bool follows_engine =
      pattern == Pattern::broadcast && chooser.group().preferences.engine != BroadcastEngine::host;
  if (round_trip == 0 || follows_engine) return {};

  const PayloadSize payload = request.payload.rounded();
  const AlgorithmSpec usual = chooser.usual(pattern, payload);
  const double usual_seconds = chooser.predict(usual, pattern, payload);
  const std::string time = format_quantity(round_trip, Unit::seconds);
  std::string reason = fmt::format("at {}, nothing is faster than {}", time, usual.name());
  for (const auto& [spec, seconds] : chooser.candidates(pattern, payload)) {
    if (seconds * min_speedup > usual_seconds) break;
    if (objection_to_change(request, usual, spec).empty()) {
      return {spec, fmt::format("at {}, it is {:.2f} times as fast as {}, and gives the same bits", time,
                                usual_seconds / seconds, usual.name())};
    }
    reason = fmt::format("at {}, no faster algorithm can safely replace {}", time, usual.name());
  }
  return {std::nullopt, reason};
}

}  // namespace troupe
