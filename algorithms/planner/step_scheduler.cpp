#include "algorithms/planner/step_scheduler.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace troupe {
namespace {

// More lags would hide little extra latency, and each one costs scratch space.
constexpr int max_lags = 8;

}  // namespace

void StepScheduler::begin(int block, int part) {
  const bool unused = !block_parts_.empty() &&
                      (transfers_.empty() || transfers_.back().block_part + 1 < std::ssize(block_parts_)) &&
                      !receives(params_.pattern, params_.rank, params_.root, block_parts_.back().block);
  if (unused) block_parts_.pop_back();
  block_parts_.push_back({block, part});
}

void StepScheduler::emit_steps(Plan& plan) {
  order(static_cast<int>(plan.hop_levels.size()));
  const std::vector<const Transfer*> first_transfers = make_steps(plan);
  place_values(plan, first_transfers);
  allocate_scratch(plan);
  if (params_.pattern == Pattern::broadcast) return;
  for (const BlockPart& block_part : block_parts_) {
    if (block_part.value.place == Place::input &&
        receives(params_.pattern, params_.rank, params_.root, block_part.block)) {
      plan.add({.block = block_part.block, .part = block_part.part}, {input}, {output});
    }
  }
}

void StepScheduler::order(int hops) {
  const int phases = std::max(params_.pipelined ? (hops + max_lags - 1) / max_lags : hops, 1);
  for (Transfer& transfer : transfers_) {
    transfer.lag = transfer.hop / phases;
    transfer.phase = transfer.hop % phases;
  }
  // The sort is stable so that both ends of a channel see its transfers in the same order: by block and then
  // by part.
  std::ranges::stable_sort(transfers_, {},
                           [](const Transfer& each) { return std::pair(each.phase, each.lag); });

  struct Load {
    int phase = -1;
    int frames = 0;
  };
  std::vector<Load> loads(std::size_t{2} * params_.size);
  for (Transfer& transfer : transfers_) {
    Load& load = loads[2 * transfer.peer + (transfer.kind == TransferKind::send ? 0 : 1)];
    if (load.phase != transfer.phase) load = {transfer.phase, 0};
    transfer.wave = load.frames++ / params_.max_in_flight;
  }
  std::ranges::stable_sort(transfers_, {}, [](const Transfer& each) {
    return std::tuple(each.phase, each.wave, each.kind != TransferKind::send);
  });
}

// Merges adjacent transfers of the same value into one step. The local operands are set to `input` as a
// placeholder, which `place_values` replaces. Returns the first transfer of each step.
std::vector<const StepScheduler::Transfer*> StepScheduler::make_steps(Plan& plan) const {
  std::vector<const Transfer*> first_transfers;
  Operands peers;
  const auto batch = [](const Transfer& each) {
    return std::tuple(each.block_part, each.hop, each.wave, each.kind);
  };
  for (auto next = transfers_.begin(); next != transfers_.end();) {
    const Transfer& first_transfer = *next;
    peers.clear();
    for (; next != transfers_.end() && batch(*next) == batch(first_transfer); ++next)
      peers.push_back(peer(next->peer, next->partial));
    if (first_transfer.kind == TransferKind::fold)
      peers.insert(first_transfer.peer_is_left ? peers.end() : peers.begin(), input);
    const Step step{block_parts_[first_transfer.block_part].block, first_transfer.hop, first_transfer.lag,
                    block_parts_[first_transfer.block_part].part};
    const std::span<const Operand> own(&input, 1);
    plan.add(step, first_transfer.kind == TransferKind::send ? own : peers,
             first_transfer.kind == TransferKind::send ? peers : own);
    first_transfers.push_back(&first_transfer);
  }
  return first_transfers;
}

// Decides where each step reads and writes its local value, by visiting the steps in the order in which one
// chunk passes through them.
void StepScheduler::place_values(Plan& plan, const std::vector<const Transfer*>& first_transfers) {
  std::vector<int> by_hop(plan.steps.size());
  std::iota(by_hop.begin(), by_hop.end(), 0);
  if (params_.pipelined)
    std::ranges::stable_sort(by_hop, {}, [&](int index) { return plan.steps[index].hop; });

  for (const int index : by_hop) {
    const Step& step = plan.steps[index];
    const TransferKind kind = first_transfers[index]->kind;
    BlockPart& block_part = block_parts_[first_transfers[index]->block_part];
    const std::span sources(&plan.operands[step.first_operand], step.source_count);
    if (kind != TransferKind::take) {
      *std::ranges::find(sources, Place::input, &Operand::place) = block_part.value;
      if (block_part.value.place == Place::scratch) lifetimes_[block_part.value.index].last = step.lag;
      if (block_part.value.place == Place::output) plan.reads_output = true;
    }
    if (kind == TransferKind::send) continue;
    if (kind == TransferKind::fold) block_part.folds_left -= step.source_count - 1;
    block_part.value = destination(
        block_part, kind == TransferKind::take || (block_part.is_reduced_here && block_part.folds_left == 0),
        step.lag);
    plan.operands[step.first_operand + step.source_count] = block_part.value;
  }
}

Operand StepScheduler::destination(BlockPart& block_part, bool finished, int lag) {
  if (finished && receives(params_.pattern, params_.rank, params_.root, block_part.block)) return output;
  if (!finished && block_part.value.partial) return block_part.value;
  lifetimes_.push_back({lag, lag});
  return scratch(static_cast<int>(lifetimes_.size()) - 1, !finished);
}

// Gives each scratch value one cell for every round in which it is live. Until this runs, a scratch operand's
// `index` refers to `lifetimes_`.
void StepScheduler::allocate_scratch(Plan& plan) const {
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
