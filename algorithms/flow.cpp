#include "algorithms/flow.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace troupe {
namespace {

// More would hide little more latency, and each costs scratch space.
constexpr int most_lags = 8;

}  // namespace

void Flow::begin(int block, int part) {
  const bool unused = !strands_.empty() &&
                      (transfers_.empty() || transfers_.back().strand + 1 < std::ssize(strands_)) &&
                      !receives(role_.pattern, role_.rank, role_.root, strands_.back().block);
  if (unused) strands_.pop_back();
  strands_.push_back({block, part});
}

void Flow::lower(Plan& plan) {
  order(static_cast<int>(plan.hop_levels.size()));
  const std::vector<const Transfer*> leaders = make_steps(plan);
  place_values(plan, leaders);
  allot_scratch(plan);
  if (role_.pattern == Pattern::broadcast) return;
  for (const Strand& strand : strands_) {
    if (strand.value.place == Place::input && receives(role_.pattern, role_.rank, role_.root, strand.block)) {
      plan.add({.block = strand.block, .part = strand.part}, {input}, {output});
    }
  }
}

void Flow::order(int hops) {
  const int beats = std::max(role_.pipelined ? (hops + most_lags - 1) / most_lags : hops, 1);
  for (Transfer& transfer : transfers_) {
    transfer.lag = transfer.hop / beats;
    transfer.beat = transfer.hop % beats;
  }
  // Stable, so that both ends of a channel are left with its transfers in order of block and part.
  std::ranges::stable_sort(transfers_, {},
                           [](const Transfer& each) { return std::pair(each.beat, each.lag); });

  struct Load {
    int beat = -1;
    int frames = 0;
  };
  std::vector<Load> loads(std::size_t{2} * role_.size);
  for (Transfer& transfer : transfers_) {
    Load& load = loads[2 * transfer.peer + (transfer.move == Move::send ? 0 : 1)];
    if (load.beat != transfer.beat) load = {transfer.beat, 0};
    transfer.wave = load.frames++ / role_.window;
  }
  std::ranges::stable_sort(transfers_, {}, [](const Transfer& each) {
    return std::tuple(each.beat, each.wave, each.move != Move::send);
  });
}

// Neighbouring transfers of one value make one step. Its own operands are filled in later; for now they read
// as the input. Gives the first transfer of each step.
std::vector<const Flow::Transfer*> Flow::make_steps(Plan& plan) const {
  std::vector<const Transfer*> leaders;
  Operands peers;
  const auto batch = [](const Transfer& each) {
    return std::tuple(each.strand, each.hop, each.wave, each.move);
  };
  for (auto next = transfers_.begin(); next != transfers_.end();) {
    const Transfer& leader = *next;
    peers.clear();
    for (; next != transfers_.end() && batch(*next) == batch(leader); ++next)
      peers.push_back(peer(next->peer, next->partial));
    if (leader.move == Move::fold) peers.insert(leader.leads ? peers.end() : peers.begin(), input);
    const Step step{strands_[leader.strand].block, leader.hop, leader.lag, strands_[leader.strand].part};
    const std::span<const Operand> own(&input, 1);
    plan.add(step, leader.move == Move::send ? own : peers, leader.move == Move::send ? peers : own);
    leaders.push_back(&leader);
  }
  return leaders;
}

// Follows each value through its steps in the order in which one chunk meets them.
void Flow::place_values(Plan& plan, const std::vector<const Transfer*>& leaders) {
  std::vector<int> by_hop(plan.steps.size());
  std::iota(by_hop.begin(), by_hop.end(), 0);
  if (role_.pipelined) std::ranges::stable_sort(by_hop, {}, [&](int index) { return plan.steps[index].hop; });

  for (const int index : by_hop) {
    const Step& step = plan.steps[index];
    const Move move = leaders[index]->move;
    Strand& strand = strands_[leaders[index]->strand];
    const std::span sources(&plan.operands[step.first_operand], step.source_count);
    if (move != Move::take) {
      *std::ranges::find(sources, Place::input, &Operand::place) = strand.value;
      if (strand.value.place == Place::scratch) lifetimes_[strand.value.index].last = step.lag;
      if (strand.value.place == Place::output) plan.reads_output = true;
    }
    if (move == Move::send) continue;
    if (move == Move::fold) strand.folds_left -= step.source_count - 1;
    strand.value =
        destination(strand, move == Move::take || (strand.completes && strand.folds_left == 0), step.lag);
    plan.operands[step.first_operand + step.source_count] = strand.value;
  }
}

Operand Flow::destination(Strand& strand, bool finished, int lag) {
  if (finished && receives(role_.pattern, role_.rank, role_.root, strand.block)) return output;
  if (!finished && strand.value.partial) return strand.value;
  lifetimes_.push_back({lag, lag});
  return scratch(static_cast<int>(lifetimes_.size()) - 1, !finished);
}

// A value has a cell for each round that it lives. Until now, scratch operands have named their lifetimes.
void Flow::allot_scratch(Plan& plan) const {
  std::vector<int> first_cells;
  for (const auto& [first, last] : lifetimes_) {
    first_cells.push_back(plan.scratch_cells);
    plan.scratch_cells += last - first + 1;
  }
  for (Operand& operand : plan.operands) {
    if (operand.place != Place::scratch) continue;
    operand.cells =
        static_cast<std::uint16_t>(lifetimes_[operand.index].last - lifetimes_[operand.index].first + 1);
    operand.index = first_cells[operand.index];
  }
}

}  // namespace troupe
