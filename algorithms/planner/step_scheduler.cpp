#include "algorithms/planner/step_scheduler.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace troupe {
namespace {

// More would hide little more latency, and each costs scratch space.
constexpr int max_lags = 8;

}  // namespace

void StepScheduler::begin(int block, int part) {
  const bool unused = !block_parts_.empty() &&
                      (transfers_.empty() || transfers_.back().block_part + 1 < std::ssize(block_parts_)) &&
                      !receives(params_.pattern, params_.rank, params_.root, block_parts_.back().block);
  if (unused) block_parts_.pop_back();
  block_parts_.push_back({block, part});
}

void StepScheduler::lower(Plan& plan) {
  order(static_cast<int>(plan.hop_levels.size()));
  const std::vector<const Transfer*> leaders = make_steps(plan);
  place_values(plan, leaders);
  allot_scratch(plan);
  if (params_.pattern == Pattern::broadcast) return;
  for (const BlockPart& block_part : block_parts_) {
    if (block_part.value.place == Place::input &&
        receives(params_.pattern, params_.rank, params_.root, block_part.block)) {
      plan.add({.block = block_part.block, .part = block_part.part}, {input}, {output});
    }
  }
}

void StepScheduler::order(int hops) {
  const int beats = std::max(params_.pipelined ? (hops + max_lags - 1) / max_lags : hops, 1);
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
  std::vector<Load> loads(std::size_t{2} * params_.size);
  for (Transfer& transfer : transfers_) {
    Load& load = loads[2 * transfer.peer + (transfer.move == Move::send ? 0 : 1)];
    if (load.beat != transfer.beat) load = {transfer.beat, 0};
    transfer.wave = load.frames++ / params_.max_in_flight;
  }
  std::ranges::stable_sort(transfers_, {}, [](const Transfer& each) {
    return std::tuple(each.beat, each.wave, each.move != Move::send);
  });
}

// Neighbouring transfers of one value make one step. Its own operands are filled in later; for now they read
// as the input. Gives the first transfer of each step.
std::vector<const StepScheduler::Transfer*> StepScheduler::make_steps(Plan& plan) const {
  std::vector<const Transfer*> leaders;
  Operands peers;
  const auto batch = [](const Transfer& each) {
    return std::tuple(each.block_part, each.hop, each.wave, each.move);
  };
  for (auto next = transfers_.begin(); next != transfers_.end();) {
    const Transfer& leader = *next;
    peers.clear();
    for (; next != transfers_.end() && batch(*next) == batch(leader); ++next)
      peers.push_back(peer(next->peer, next->partial));
    if (leader.move == Move::fold) peers.insert(leader.leads ? peers.end() : peers.begin(), input);
    const Step step{block_parts_[leader.block_part].block, leader.hop, leader.lag,
                    block_parts_[leader.block_part].part};
    const std::span<const Operand> own(&input, 1);
    plan.add(step, leader.move == Move::send ? own : peers, leader.move == Move::send ? peers : own);
    leaders.push_back(&leader);
  }
  return leaders;
}

// Follows each value through its steps in the order in which one chunk meets them.
void StepScheduler::place_values(Plan& plan, const std::vector<const Transfer*>& leaders) {
  std::vector<int> by_hop(plan.steps.size());
  std::iota(by_hop.begin(), by_hop.end(), 0);
  if (params_.pipelined)
    std::ranges::stable_sort(by_hop, {}, [&](int index) { return plan.steps[index].hop; });

  for (const int index : by_hop) {
    const Step& step = plan.steps[index];
    const Move move = leaders[index]->move;
    BlockPart& block_part = block_parts_[leaders[index]->block_part];
    const std::span sources(&plan.operands[step.first_operand], step.source_count);
    if (move != Move::take) {
      *std::ranges::find(sources, Place::input, &Operand::place) = block_part.value;
      if (block_part.value.place == Place::scratch) lifetimes_[block_part.value.index].last = step.lag;
      if (block_part.value.place == Place::output) plan.reads_output = true;
    }
    if (move == Move::send) continue;
    if (move == Move::fold) block_part.folds_left -= step.source_count - 1;
    block_part.value = destination(
        block_part, move == Move::take || (block_part.completes && block_part.folds_left == 0), step.lag);
    plan.operands[step.first_operand + step.source_count] = block_part.value;
  }
}

Operand StepScheduler::destination(BlockPart& block_part, bool finished, int lag) {
  if (finished && receives(params_.pattern, params_.rank, params_.root, block_part.block)) return output;
  if (!finished && block_part.value.partial) return block_part.value;
  lifetimes_.push_back({lag, lag});
  return scratch(static_cast<int>(lifetimes_.size()) - 1, !finished);
}

// A value has a cell for each round that it lives. Until now, scratch operands have named their lifetimes.
void StepScheduler::allot_scratch(Plan& plan) const {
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
