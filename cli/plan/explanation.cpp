#include "cli/plan/explanation.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "algorithms/planner/planner.hpp"
#include "algorithms/selectors/round_trip.hpp"
#include "cli/output.hpp"
#include "cli/text.hpp"

namespace troupe::cli {
namespace {

using OrderedJson = nlohmann::ordered_json;

// Returns why the measured round trip did not move the call to this faster algorithm, or an empty string if
// an earlier selector made the choice.
std::string round_trip_objection(const AlgorithmSpec& faster, const PlanExplanation& explanation,
                                 AlgorithmChooser& chooser) {
  const AlgorithmChoice& decision = explanation.decision;
  const auto is_round_trip = [](const auto& each) { return each.selector == round_trip_selector; };
  if (!is_round_trip(decision.deciding) && std::ranges::none_of(decision.passed, is_round_trip)) return {};
  const SelectionRequest request{explanation.pattern, explanation.payload, chooser};
  const std::string objection =
      objection_to_change(request, chooser.usual(request.pattern, request.payload), faster);
  return objection.empty() ? "the gain is too small" : objection;
}

std::string rejection_reason(const Candidate& other, const PlanExplanation& explanation,
                             AlgorithmChooser& chooser) {
  if (other.spec == explanation.decision.spec) return {};
  const double ratio = other.seconds / explanation.seconds;
  constexpr double noticeable = 1.005;
  if (ratio > noticeable) return fmt::format("{:.2f} times as slow", ratio);
  if (ratio * noticeable >= 1) return "no faster";
  if (!explanation.payload.same_count_on_all_ranks && explanation.decision.deciding.selector != "forced")
    return "cheaper, but the choice ignores the size, which not every rank knows";
  const PayloadSize rounded = explanation.payload.rounded();
  const auto at_rounded_size = [&](const AlgorithmSpec& spec) {
    return chooser.predict(spec, explanation.pattern, rounded);
  };
  if (at_rounded_size(other.spec) >= at_rounded_size(explanation.decision.spec))
    return "cheaper, but not at the start of this size class";
  const std::string objection = round_trip_objection(other.spec, explanation, chooser);
  if (!objection.empty()) return "cheaper, but " + objection;
  return fmt::format("cheaper, but the selector \"{}\" comes first", explanation.decision.deciding.selector);
}

std::size_t chunk_bytes(const PlanExplanation& explanation) {
  return std::min(explanation.chunking.chunk, explanation.payload.count) * explanation.payload.element_bytes;
}

}  // namespace

std::string PlanExplanation::title() const {
  const std::string size =
      pattern == Pattern::barrier ? "" : " of " + format_quantity(static_cast<double>(bytes), Unit::bytes);
  return fmt::format("{}{} on {} ({}, {}; {})", name_of(pattern), size, counted(group.size(), "rank"),
                     group.topology.shape(), name_of(group.topology.wiring.fabric), group.platform.name);
}

PlanExplanation explain(const CommunicatorInfo& group, CallKind collective, std::size_t bytes,
                        DataType type) {
  AlgorithmChooser chooser(group);
  const Pattern pattern = pattern_of(collective);
  const PayloadSize payload = PayloadSize::of_call(collective, bytes, type, group.size());
  const AlgorithmChoice decision = chooser.choose(pattern, payload);
  const Plan plan =
      make_plan(decision.spec, group.topology, {pattern, 0, group.size(), 0, group.max_in_flight()});
  PlanExplanation explanation{group,    pattern,
                              bytes,    payload,
                              decision, chooser.predict(decision.spec, pattern, payload),
                              plan,     make_chunking(plan.layout, pattern, payload, group),
                              {}};
  for (const Candidate& candidate : chooser.candidates(pattern, payload)) {
    explanation.alternatives.push_back(
        {candidate.spec.name(), candidate.seconds, rejection_reason(candidate, explanation, chooser)});
  }
  for (const Algorithm* algorithm : algorithms()) {
    const std::string_view unsupported_reason =
        AlgorithmSpec(*algorithm).unsupported_reason(pattern, group.strict);
    if (!unsupported_reason.empty())
      explanation.alternatives.push_back(
          {std::string(algorithm->name), std::nullopt, std::string(unsupported_reason)});
  }
  return explanation;
}

void print_text(const PlanExplanation& explanation) {
  const auto row = [](std::string_view key, std::string_view value) {
    print_line(fmt::format("  {:<11}{}", key, printable(value)));
  };
  const AlgorithmChoice& decision = explanation.decision;
  print_line(printable(explanation.title()));
  if (explanation.group.round_trip > 0) {
    const double planned = explanation.group.planned_round_trip();
    row("round trip",
        planned > 0 ? "taken as " + format_quantity(planned, Unit::seconds) : "too short to matter");
  }
  row("algorithm", decision.spec.name());
  if (!decision.hccl_name.empty()) row("upstream", decision.hccl_name);
  row("predicted", format_quantity(explanation.seconds, Unit::seconds) + " (modelled, not measured)");
  row("steps", fmt::format("{} on {}, in {} of {}", counted(explanation.plan.hop_levels.size(), "hop"),
                           counted(explanation.plan.layout.blocks, "block"),
                           counted(explanation.chunking.turns * explanation.plan.layout.parts, "chunk"),
                           format_quantity(static_cast<double>(chunk_bytes(explanation)), Unit::bytes)));
  for (const auto& [selector, reason] : decision.passed)
    row("passed", fmt::format("{}: {}", selector, reason));
  row("chosen by", fmt::format("{}: {}", decision.deciding.selector, decision.deciding.reason));

  print_line(fmt::format("\n  {:<44}{:>11}  passed over because", "candidate", "predicted"));
  for (const auto& [algorithm, seconds, reason] : explanation.alternatives) {
    print_line(fmt::format("{} {:<44}{:>11}{}", reason.empty() ? '*' : ' ', algorithm,
                           seconds ? format_quantity(*seconds, Unit::seconds) : "-",
                           reason.empty() ? "" : "  " + reason));
  }
}

void print_json(const PlanExplanation& explanation) {
  const CommunicatorInfo& group = explanation.group;
  const AlgorithmChoice& decision = explanation.decision;
  const Topology& topology = group.topology;
  const bool has_pods = std::ssize(topology.levels) > topology.host_level() + 2;
  OrderedJson document{{"collective", name_of(explanation.pattern)},
                       {"bytes", explanation.bytes},
                       {"ranks", group.size()},
                       {"hosts", topology.hosts()},
                       {"pods", has_pods ? topology.levels[topology.host_level() + 1].groups() : 1},
                       {"shape", topology.shape()},
                       {"fabric", name_of(topology.wiring.fabric)},
                       {"chip", group.platform.name},
                       {"engine", name_of(group.preferences.engine)},
                       {"network", group.network.name},
                       {"round_trip_us", group.planned_round_trip() * 1e6},
                       {"algorithm", decision.spec.name()}};
  if (!decision.hccl_name.empty()) document["upstream_name"] = decision.hccl_name;
  document.update({{"predicted_us", explanation.seconds * 1e6},
                   {"hops", explanation.plan.hop_levels.size()},
                   {"chunk_bytes", chunk_bytes(explanation)},
                   {"selector", decision.deciding.selector},
                   {"reason", decision.deciding.reason},
                   {"passed", OrderedJson::array()}});
  for (const auto& [selector, reason] : decision.passed)
    document["passed"].push_back({{"selector", selector}, {"reason", reason}});
  for (const auto& [algorithm, seconds, reason] : explanation.alternatives) {
    document["candidates"].push_back({{"algorithm", algorithm},
                                      {"predicted_us", seconds ? OrderedJson(*seconds * 1e6) : OrderedJson()},
                                      {"reason", reason}});
  }
  print_line(document.dump(2, ' ', false, OrderedJson::error_handler_t::replace));
}

}  // namespace troupe::cli
