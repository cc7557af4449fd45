#include "algorithms/analysis/timeline.hpp"

#include <fmt/core.h>

#include <map>
#include <tuple>

#include "algorithms/analysis/plan_simulator.hpp"
#include "algorithms/cost.hpp"
#include "algorithms/planner/planner.hpp"

namespace troupe {
namespace {

// The intervals in which one port is busy. Ranks are not simulated in time order, so a frame may fill a gap
// ahead of intervals that were booked earlier.
class PortBookings {
 public:
  /// Books the first free interval of `length` seconds from `earliest` on, and returns its start.
  double book(double earliest, double length) {
    auto next = busy_.upper_bound(earliest);
    if (next != busy_.begin()) earliest = std::max(earliest, std::prev(next)->second);
    for (; next != busy_.end() && next->first < earliest + length; ++next)
      earliest = std::max(earliest, next->second);
    if (length > 0) busy_[earliest] = earliest + length;
    return earliest;
  }

 private:
  std::map<double, double> busy_;
};

class TimelineBuilder {
 public:
  TimelineBuilder(const PayloadSize& payload, const CommunicatorInfo& communicator, Timeline& timeline)
      : payload_(payload), communicator_(communicator), timeline_(timeline), now_(communicator.size()) {
    for (int level = 0; level < std::ssize(communicator.topology.levels); ++level)
      wires_.push_back(communicator.link_cost(level));
  }

  // Advances the rank's clock over one step. A frame's token is its arrival time.
  void act(const StepContext& context, const std::vector<double>& received, std::vector<double>& sent) {
    const double widening =
        static_cast<double>(payload_.accumulator_bytes) / static_cast<double>(payload_.element_bytes);
    const auto bytes = static_cast<double>(context.slice.count * payload_.element_bytes);
    double& now = now_[context.rank];
    for (const double arrival : received) now = std::max(now, arrival);
    const double start = now;
    now += bytes * work_per_byte(context.plan, context.step, widening, communicator_.platform);
    for (const auto& operands : {context.plan.sources(context.step), context.plan.sinks(context.step)}) {
      for (const Operand& operand : operands) {
        if (operand.place != Place::peer) continue;
        const LinkCost& wire = wires_[communicator_.topology.meeting_level(context.rank, operand.index)];
        now += wire.overhead * static_cast<double>(timeline_.coarsening) + bytes * wire.work_per_byte;
      }
    }
    const auto kind =
        context.step.source_count > 1 ? Timeline::Span::Kind::reduce : Timeline::Span::Kind::copy;
    timeline_.spans.push_back({context.rank, kind, context.slice.block, context.rank, 0, start, now});
    for (const Operand& sink : context.plan.sinks(context.step)) {
      if (sink.place == Place::peer)
        sent.push_back(transmit(context, sink.index, sink.partial ? bytes * widening : bytes));
    }
  }

 private:
  // Books the sender's port and then the receiver's, and returns the frame's arrival time.
  double transmit(const StepContext& context, int peer, double bytes) {
    const int level = communicator_.topology.meeting_level(context.rank, peer);
    const double length = bytes / wires_[level].bandwidth;
    const double start = port(level, context.rank, peer, true).book(now_[context.rank], length);
    const double end =
        port(level, peer, context.rank, false).book(start, length) + length + wires_[level].latency;
    timeline_.spans.push_back(
        {context.rank, Timeline::Span::Kind::wire, context.slice.block, peer, level, start, end});
    return end;
  }

  PortBookings& port(int level, int rank, int other, bool sends) {
    const LinkCost::Owner owner = wires_[level].owner;
    return ports_[{owner == LinkCost::Owner::host ? host_of(rank) : rank,
                   level > communicator_.topology.host_level(), owner == LinkCost::Owner::pair ? other : -1,
                   sends}];
  }

  [[nodiscard]] int host_of(int rank) const {
    return communicator_.topology.levels[communicator_.topology.host_level()].group_of[rank];
  }

  const PayloadSize& payload_;
  const CommunicatorInfo& communicator_;
  Timeline& timeline_;
  std::vector<LinkCost> wires_;
  std::vector<double> now_;
  std::map<std::tuple<int, bool, int, bool>, PortBookings> ports_;
};

}  // namespace

Timeline simulate(const AlgorithmSpec& spec, Pattern pattern, const PayloadSize& payload,
                  const CommunicatorInfo& communicator) {
  if (communicator.size() > Timeline::max_ranks) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a timeline has at most {} ranks, and this one has {}", Timeline::max_ranks,
                            communicator.size()));
  }
  PlanParams params{pattern, 0, communicator.size(), 0, communicator.max_in_flight()};
  const Plan sample = make_plan(spec, communicator.topology, params);
  PlannedCall call{pattern, 0, make_chunking(sample.layout, pattern, payload, communicator), {}};

  Timeline timeline;
  constexpr std::size_t max_steps = 24'000;
  Chunking& chunking = call.chunking;
  const std::size_t max_turns =
      std::max<std::size_t>(max_steps / (sample.steps.size() * communicator.size() + 1), 1);
  timeline.coarsening = (chunking.turns + max_turns - 1) / max_turns;
  chunking.chunk *= timeline.coarsening;
  chunking.turns = (chunking.turns + timeline.coarsening - 1) / timeline.coarsening;
  params.pipelined = chunking.turns > 1;
  for (; params.rank < params.size; ++params.rank)
    call.plans.push_back(make_plan(spec, communicator.topology, params));

  TimelineBuilder builder(payload, communicator, timeline);
  PlanSimulator<double>({&call, 1}, communicator.max_in_flight())
      .run([&](const StepContext& context, const std::vector<double>& received, std::vector<double>& sent) {
        builder.act(context, received, sent);
      });
  return timeline;
}

}  // namespace troupe
