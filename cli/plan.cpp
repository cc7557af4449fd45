// `troupe plan`: builds a cluster's description from the options, and shows which algorithm a call would use
// there.
#include <fmt/core.h>

#include <array>
#include <fstream>
#include <memory>

#include "cli/machine_options.hpp"
#include "cli/output.hpp"
#include "cli/plan/explanation.hpp"
#include "cli/plan/svg.hpp"
#include "cli/values.hpp"
#include "platform/machine/rank_table.hpp"
#include "platform/os/system.hpp"
#include "platform/text/choice.hpp"

namespace troupe::cli {
namespace {

struct PlanRequest {
  CallKind collective = CallKind::barrier;
  std::optional<std::size_t> bytes;
  DataType type = DataType::fp32;
  std::optional<std::string> shape;
  std::optional<std::string> rank_table;
  std::optional<Fabric> fabric;
  Wiring wiring;
  double round_trip = 0;
  NetworkCosts network;
  MachineOptions machine;
  std::optional<std::string> engine;
  std::optional<std::string> algorithm;
  bool strict = false;
  bool json = false;
  std::optional<std::string> svg;
};

NetworkCosts parse_network(const std::string& text) {
  static constexpr std::array networks{NetworkCosts(), rdma_costs};
  static constexpr std::array names{networks[0].name, networks[1].name};
  return networks.at(parse_choice("--network", text, names));
}

std::vector<Option> options_for(PlanRequest& request) {
  using Text = const std::string&;
  std::vector<Option> options{
      {"OP", "NAME", "A collective such as all_reduce",
       [&](Text text) { request.collective = find_collective(text); }, true},
      {"--bytes", "SIZE", "Size of the call's largest buffer",
       [&](Text text) { request.bytes = parse_size("--bytes", text); }},
      {"-d,--datatype", "TYPE", "Element type (fp32)",
       [&](Text text) { request.type = parse_enum<DataType>("-d", text); }},
      {"--shape", "SHAPE", "8, 4x8 (hosts x ranks), 2x4x8 (pods too), or 4+2+3 (unequal hosts)",
       [&](Text text) { request.shape = text; }},
      {"--rank-table", "FILE", "An HCCL rank table, instead of a shape",
       [&](Text text) { request.rank_table = text; }},
      {"--round-trip", "TIME", "The round trip between hosts that the job would measure, such as 10ms",
       [&](Text text) { request.round_trip = parse_time("--round-trip", text); }},
      {"--network", "NAME", "What links the hosts: tcp or rdma (tcp)",
       [&](Text text) { request.network = parse_network(text); }},
      {"--fabric", "NAME", "How a host's ranks are wired: mesh, clos or mesh-clos (mesh)",
       [&](Text text) {
         request.fabric = static_cast<Fabric>(parse_choice("--fabric", text, fabric_names));
       }},
      {"--two-die", "", "The mesh spans two dies", [&](Text) { request.wiring.two_die = true; }},
      {"--fully-meshed", "", "Every pair in the mesh-clos has a direct link",
       [&](Text) { request.wiring.fully_meshed = true; }},
      {"--pcie-mixed", "", "Some links of the mesh-clos are PCIe",
       [&](Text) { request.wiring.pcie_mixed = true; }},
      {"--engine", "NAME", "host, ccu_ms, ccu_sched, aicpu, aiv or dpu (host)",
       [&](Text text) { request.engine = text; }},
      {"--algorithm", "NAME", "Force an algorithm, such as ring or sequence(mesh_two_shot,nhr)",
       [&](Text text) { request.algorithm = text; }},
      {"--strict", "", "Reduce in rank order", [&](Text) { request.strict = true; }},
      {"--json", "", "Print one JSON document", [&](Text) { request.json = true; }},
      {"--svg", "FILE", "Draw the steps on a timeline", [&](Text text) { request.svg = text; }},
  };
  for (Option& option : request.machine.options()) options.push_back(std::move(option));
  return options;
}

Topology topology_of(const PlanRequest& request) {
  const auto path =
      request.rank_table || request.shape ? request.rank_table : process_environment("TROUPE_RANK_TABLE");
  if (request.shape.has_value() == path.has_value()) usage_error("give either --shape or --rank-table");
  const RankTable table =
      request.shape ? RankTable{Topology::of_shape(*request.shape), {}, {}, 0, {}} : read_rank_table(*path);
  for (const std::string& warning : table.warnings) print_diagnostic("warning: " + warning);
  Wiring wiring = request.wiring;
  wiring.fabric = request.fabric.value_or(table.topology.wiring.fabric);
  if ((wiring.fully_meshed || wiring.pcie_mixed) && wiring.fabric != Fabric::mesh_clos) {
    usage_error("--fully-meshed and --pcie-mixed describe a mesh-clos, so they need --fabric mesh-clos");
  }
  if (wiring.two_die && wiring.fabric == Fabric::clos)
    usage_error("--two-die describes a mesh, and the fabric is clos");
  return table.topology.wired(wiring);
}

void write_file(const std::string& path, const std::string& text) {
  std::ofstream file(path);
  file << text;
  file.close();
  if (const int cause = errno; !file) throw system_failure("write " + path, cause);
}

int plan(const PlanRequest& request) {
  const Pattern pattern = pattern_of(request.collective);
  if (!request.bytes && pattern != Pattern::barrier) usage_error("--bytes is required");
  SelectionConfig selection = request.machine.selection_config();
  selection.engine = request.engine.value_or(selection.engine);
  CommunicatorInfo group{.topology = topology_of(request),
                         .platform = selection.platform,
                         .network = request.network,
                         .strict = request.strict,
                         .round_trip = request.round_trip};
  if (request.round_trip > 0 && group.topology.hosts() == 1)
    usage_error("--round-trip is the time between hosts, and these ranks are all on one");
  group.preferences = Preferences::of(selection, group.strict, group.tuning_key());
  if (request.algorithm) group.preferences.force(pattern, *request.algorithm, group.strict);

  const PlanExplanation explanation =
      explain(group, request.collective, request.bytes.value_or(0), request.type);
  if (request.svg) {
    const Timeline timeline = simulate(explanation.decision.spec, pattern, explanation.payload, group);
    write_file(*request.svg, draw_timeline(timeline, group.topology,
                                           explanation.title() + ": " + explanation.decision.spec.name()));
  }
  request.json ? print_json(explanation) : print_text(explanation);
  return 0;
}

}  // namespace

Command plan_command() {
  const auto request = std::make_shared<PlanRequest>();
  return {.name = "plan",
          .summary = "Show which algorithm a cluster would run, and why",
          .options = options_for(*request),
          .run = [request](const Invocation&) { return plan(*request); }};
}

}  // namespace troupe::cli
