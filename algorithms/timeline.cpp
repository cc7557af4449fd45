#include "algorithms/timeline.hpp"

#include <fmt/core.h>

#include <map>
#include <tuple>

#include "algorithms/cost.hpp"
#include "algorithms/planner.hpp"
#include "algorithms/rehearsal.hpp"

namespace troupe {
namespace {

// When a port is busy. Ranks are not rehearsed in order of time, so a frame may fill a gap before earlier
// bookings.
class Calendar {
 public:
  /// Gives the start of the first free stretch from `earliest` on.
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

class Clocks {
 public:
  Clocks(const Payload& payload, const Group& group, Timeline& timeline)
      : payload_(payload), group_(group), timeline_(timeline), now_(group.size()) {
    for (int level = 0; level < std::ssize(group.topology.levels); ++level)
      wires_.push_back(group.wire(level));
  }

  // A frame's token is the time at which it has arrived.
  void act(const Cue& cue, const std::vector<double>& received, std::vector<double>& sent) {
    const double widening =
        static_cast<double>(payload_.accumulator_bytes) / static_cast<double>(payload_.element_bytes);
    const auto bytes = static_cast<double>(cue.slice.count * payload_.element_bytes);
    double& now = now_[cue.rank];
    for (const double arrival : received) now = std::max(now, arrival);
    const double start = now;
    now += bytes * work_per_byte(cue.plan, cue.step, widening, group_.platform);
    for (const auto& operands : {cue.plan.sources(cue.step), cue.plan.sinks(cue.step)}) {
      for (const Operand& operand : operands) {
        if (operand.place != Place::peer) continue;
        const Wire& wire = wires_[group_.topology.meeting_level(cue.rank, operand.index)];
        now += wire.overhead * static_cast<double>(timeline_.coarsening) + bytes * wire.work_per_byte;
      }
    }
    const auto kind = cue.step.source_count > 1 ? Timeline::Span::Kind::reduce : Timeline::Span::Kind::copy;
    timeline_.spans.push_back({cue.rank, kind, cue.slice.block, cue.rank, 0, start, now});
    for (const Operand& sink : cue.plan.sinks(cue.step)) {
      if (sink.place == Place::peer)
        sent.push_back(transmit(cue, sink.index, sink.partial ? bytes * widening : bytes));
    }
  }

 private:
  // A frame takes its turn at the sender's port, and then at the receiver's.
  double transmit(const Cue& cue, int peer, double bytes) {
    const int level = group_.topology.meeting_level(cue.rank, peer);
    const double length = bytes / wires_[level].bandwidth;
    const double start = port(level, cue.rank, peer, true).book(now_[cue.rank], length);
    const double end =
        port(level, peer, cue.rank, false).book(start, length) + length + wires_[level].latency;
    timeline_.spans.push_back(
        {cue.rank, Timeline::Span::Kind::wire, cue.slice.block, peer, level, start, end});
    return end;
  }

  Calendar& port(int level, int rank, int other, bool sends) {
    const Wire::Owner owner = wires_[level].owner;
    return ports_[{owner == Wire::Owner::host ? host_of(rank) : rank, level > group_.topology.host_level(),
                   owner == Wire::Owner::pair ? other : -1, sends}];
  }

  [[nodiscard]] int host_of(int rank) const {
    return group_.topology.levels[group_.topology.host_level()].group_of[rank];
  }

  const Payload& payload_;
  const Group& group_;
  Timeline& timeline_;
  std::vector<Wire> wires_;
  std::vector<double> now_;
  std::map<std::tuple<int, bool, int, bool>, Calendar> ports_;
};

}  // namespace

Timeline simulate(const Recipe& recipe, Pattern pattern, const Payload& payload, const Group& group) {
  if (group.size() > Timeline::most_ranks) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a timeline has at most {} ranks, and this one has {}", Timeline::most_ranks,
                            group.size()));
  }
  Role role{pattern, 0, group.size(), 0, group.window()};
  const Plan sample = make_plan(recipe, group.topology, role);
  Scene scene{pattern, 0, make_schedule(sample.layout, pattern, payload, group), {}};

  Timeline timeline;
  constexpr std::size_t most_steps = 24'000;
  Schedule& schedule = scene.schedule;
  const std::size_t most_turns =
      std::max<std::size_t>(most_steps / (sample.steps.size() * group.size() + 1), 1);
  timeline.coarsening = (schedule.turns + most_turns - 1) / most_turns;
  schedule.chunk *= timeline.coarsening;
  schedule.turns = (schedule.turns + timeline.coarsening - 1) / timeline.coarsening;
  role.pipelined = schedule.turns > 1;
  for (; role.rank < role.size; ++role.rank) scene.plans.push_back(make_plan(recipe, group.topology, role));

  Clocks clocks(payload, group, timeline);
  Rehearsal<double>({&scene, 1}, group.window())
      .run([&](const Cue& cue, const std::vector<double>& received, std::vector<double>& sent) {
        clocks.act(cue, received, sent);
      });
  return timeline;
}

}  // namespace troupe
