#include "algorithms/cost.hpp"

#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "algorithms/planner/planner.hpp"

namespace troupe {
namespace {

using ByHop = std::vector<double>;

// The highest load on any one rank or port, for each hop and summed over all hops.
struct PeakLoad {
  void consider(const ByHop& load, double scale = 1) {
    at_hop.resize(load.size());
    for (std::size_t hop = 0; hop < load.size(); ++hop)
      at_hop[hop] = std::max(at_hop[hop], load[hop] * scale);
    in_round = std::max(in_round, std::accumulate(load.begin(), load.end(), 0.0) * scale);
  }

  ByHop at_hop;
  double in_round = 0;
};

// Picks a sample of one host's ranks, each with the number of ranks that it represents. The ranks at both
// ends are always included, because they lead groups and a ring enters and leaves the host there.
std::vector<std::pair<int, int>> sample_of(const std::vector<int>& ranks) {
  constexpr int each_end = 3;
  const auto size = static_cast<int>(ranks.size());
  std::vector<std::pair<int, int>> sample;
  for (int index = 0; index < size; ++index) {
    if (index < each_end || index >= size - each_end) {
      sample.emplace_back(ranks[index], 1);
    } else if (index == size / 2) {
      sample.emplace_back(ranks[index], size - 2 * each_end);
    }
  }
  return sample;
}

class LoadEstimator {
 public:
  LoadEstimator(const AlgorithmSpec& spec, Pattern pattern, double widening,
                const CommunicatorInfo& communicator)
      : spec_(spec), pattern_(pattern), widening_(widening), communicator_(communicator) {
    for (int level = 0; level < std::ssize(communicator.topology.levels); ++level)
      link_costs.push_back(communicator.link_cost(level));
  }

  void visit_host(int host) {
    const std::vector<int>& host_of =
        communicator_.topology.levels[communicator_.topology.host_level()].group_of;
    std::vector<int> ranks;
    for (int rank = 0; rank < std::ssize(host_of); ++rank) {
      if (host_of[rank] == host) ranks.push_back(rank);
    }
    port_loads_.clear();
    connections_ = {};
    for (const auto& [rank, weight] : sample_of(ranks)) visit_rank(rank, weight);
    for (const auto& [port, load] : port_loads_)
      ports.consider(load, std::get<0>(port) < 0 ? contention() : 1);
  }

  std::vector<LinkCost> link_costs;
  PlanLayout layout;
  std::vector<int> hop_levels;
  std::size_t steps = 0;
  PeakLoad work;
  PeakLoad overhead;
  PeakLoad ports;

 private:
  void visit_rank(int rank, int weight) {
    const Plan plan = make_plan(spec_, communicator_.topology,
                                {pattern_, rank, communicator_.size(), 0, communicator_.max_in_flight()});
    layout = plan.layout;
    hop_levels = plan.hop_levels;
    steps += plan.steps.size();
    const std::size_t hops = std::max<std::size_t>(hop_levels.size(), 1);
    std::set<std::pair<int, bool>> connected;
    ByHop own_work(hops);
    ByHop own_overhead(hops);
    for (const Step& step : plan.steps) {
      own_work[step.hop] += work_per_byte(plan, step, widening_, communicator_.platform);
      // A step that forwards its result reads frames that were sent in the previous hop.
      const bool forwards =
          step.hop > 0 && std::ranges::count(plan.sinks(step), Place::peer, &Operand::place) > 0;
      for (const bool sends : {false, true}) {
        for (const Operand& operand : sends ? plan.sinks(step) : plan.sources(step)) {
          if (operand.place != Place::peer) continue;
          const LinkCost& link = link_costs[communicator_.topology.meeting_level(rank, operand.index)];
          own_overhead[step.hop] += link.overhead;
          own_work[step.hop] += (operand.partial ? widening_ : 1) * link.work_per_byte;
          const bool shared = link.owner == LinkCost::Owner::host;
          if (shared && connected.emplace(operand.index, sends).second)
            connections_.at(sends ? 1 : 0) += weight;
          ByHop& load = port_loads_[port_of(link, rank, operand.index, sends)];
          load.resize(hops);
          load[step.hop - (forwards && !sends ? 1 : 0)] +=
              (shared ? weight : 1) * (operand.partial ? widening_ : 1) / link.bandwidth;
        }
      }
    }
    work.consider(own_work);
    overhead.consider(own_overhead);
  }

  // The factor by which several connections slow a shared port. Each connection paces itself by its past
  // share, so together they leave gaps. One connection in each direction loses nothing.
  [[nodiscard]] double contention() const {
    constexpr std::size_t max_counted = 16;
    const std::size_t connections =
        std::clamp<std::size_t>(std::max(connections_[0], connections_[1]), 1, max_counted);
    return 1 +
           communicator_.platform.network_contention * static_cast<double>(std::bit_width(connections - 1));
  }

  // Identifies a port by three values: the rank that owns it, or -1 for the host; the peer if the port serves
  // one pair, or else -1 for a network port and -2 for one within the host; and whether it sends.
  using Port = std::tuple<int, int, bool>;
  [[nodiscard]] Port port_of(const LinkCost& link, int rank, int other, bool sends) const {
    if (link.owner == LinkCost::Owner::pair) return {rank, other, sends};
    const bool leaves_host = &link - link_costs.data() > host_level_;
    return {link.owner == LinkCost::Owner::host ? -1 : rank, leaves_host ? -1 : -2, sends};
  }

  const AlgorithmSpec& spec_;
  Pattern pattern_;
  double widening_;
  const CommunicatorInfo& communicator_;
  int host_level_ = communicator_.topology.host_level();
  std::map<Port, ByHop> port_loads_;
  /// The numbers of connections into and out of the host.
  std::array<std::size_t, 2> connections_{};
};

}  // namespace

double work_per_byte(const Plan& plan, const Step& step, double widening, const Platform& platform) {
  double streams = 0;
  for (const Operand& operand :
       std::span(plan.operands).subspan(step.first_operand, step.source_count + step.sink_count)) {
    streams += operand.partial ? widening : 1;
  }
  // The platform's bandwidths count a byte that is read once and written once, which is two streams.
  return streams / 2 / (step.source_count > 1 ? platform.reduce_bandwidth : platform.copy_bandwidth);
}

Cost::Cost(const AlgorithmSpec& spec, Pattern pattern, std::size_t widening,
           const CommunicatorInfo& communicator)
    : pattern_(pattern) {
  LoadEstimator estimator(spec, pattern, static_cast<double>(widening), communicator);
  estimator.visit_host(0);
  // The root's host has been examined, and now the largest other host is. That is skipped for a very long
  // plan, which has a block for every rank and so gives all hosts alike roles, unless the other host is
  // larger.
  constexpr std::size_t many_steps = 20'000;
  const std::vector<int> sizes = communicator.topology.levels[communicator.topology.host_level()].sizes();
  const auto largest = std::max_element(sizes.begin() + 1, sizes.end());
  if (is_scan(pattern) && sizes.size() > 1) {
    // The last rank of a scan has the most to receive.
    estimator.visit_host(communicator.topology.levels[communicator.topology.host_level()].group_of.back());
  } else if (largest != sizes.end() && (estimator.steps < many_steps || *largest > sizes[0])) {
    estimator.visit_host(static_cast<int>(largest - sizes.begin()));
  }

  layout_ = estimator.layout;
  estimator.ports.at_hop.resize(estimator.work.at_hop.size());
  double slowest = 0;
  for (std::size_t hop = 0; hop < estimator.work.at_hop.size(); ++hop) {
    first_turn_.fixed += estimator.overhead.at_hop[hop];
    first_turn_.per_byte += estimator.work.at_hop[hop];
    if (hop >= estimator.hop_levels.size() || communicator.size() == 1) continue;
    // Even in a hop in which the sampled ranks are idle, other ranks move at least one chunk.
    const LinkCost& link = estimator.link_costs[estimator.hop_levels[hop]];
    first_turn_.fixed += link.latency;
    first_turn_.per_byte += std::max(estimator.ports.at_hop[hop], 1 / link.bandwidth);
    slowest = std::max(slowest, link.latency);
  }
  // Credit for `max_in_flight` frames takes one latency to come back, except on a long path between hosts,
  // whose window grows until the path is full.
  constexpr double long_path_latency = 100e-6;
  has_long_pipeline_ = communicator.topology.hosts() > 1 && slowest > long_path_latency;
  const double credit_wait = has_long_pipeline_ ? 0 : slowest / communicator.max_in_flight();
  // In a host's shared memory the cores themselves move the data, so computing and transferring add up
  // instead of overlapping.
  const bool cores_move_data = !communicator.networked() && communicator.platform.own_ports == 0;
  later_turn_ = {estimator.overhead.in_round + credit_wait,
                 cores_move_data ? estimator.work.in_round + estimator.ports.in_round
                                 : std::max(estimator.work.in_round, estimator.ports.in_round)};
}

double Cost::seconds(const PayloadSize& payload, const CommunicatorInfo& communicator) const {
  const Chunking chunking = make_chunking(layout_, pattern_, payload, communicator);
  const auto turns = static_cast<double>(chunking.turns);
  const double chunk_bytes =
      static_cast<double>(chunking.total * payload.element_bytes) / layout_.blocks / layout_.parts / turns;
  const double first_turn = first_turn_.at(chunk_bytes);
  double later_turn = later_turn_.at(chunk_bytes);
  if (has_long_pipeline_ && turns > 1) {
    // Once the limit of turns is in flight, each further turn waits for an earlier one to pass all its hops.
    const double fitting =
        static_cast<double>(communicator.overlap.bulk_bytes) / (chunk_bytes * layout_.blocks * layout_.parts);
    const double in_flight = std::clamp<double>(fitting, 1, OverlapLimits::max_turns);
    if (turns > in_flight) later_turn = std::max(later_turn, first_turn_.fixed / in_flight);
  }
  return first_turn + (turns - 1) * later_turn;
}

}  // namespace troupe
