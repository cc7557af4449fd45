#include "algorithms/schedule.hpp"

#include <algorithm>
#include <bit>

namespace troupe {
namespace {

constexpr std::size_t kib = 1024;
constexpr std::size_t cache_line = 64;
constexpr std::uint32_t depth = 8;

std::size_t divide_up(std::size_t value, std::size_t by) { return (value + by - 1) / by; }

// Slots shrink as ranks grow, so that a full mesh of channels stays within one budget for as long as it can.
std::uint32_t slot_bytes(const Group& group) {
  constexpr std::size_t mesh_budget = 32 * kib * kib;
  const std::size_t fair = std::bit_floor(mesh_budget / (std::size_t{2} * depth * group.size));
  return static_cast<std::uint32_t>(std::clamp(fair, 16 * kib, 256 * kib));
}

// Through shared memory a middling block is cut finer, so that writing and reading it overlap.
std::size_t chunk_bytes(std::size_t block_bytes, const Group& group) {
  const std::size_t slot = slot_bytes(group);
  return group.networked ? slot
                         : std::clamp(std::bit_ceil(block_bytes / 4), 16 * kib, std::min(slot, 64 * kib));
}

}  // namespace

Geometry collective_geometry(const Group& group) { return {depth, depth, slot_bytes(group)}; }

Geometry message_geometry(const Group& group) { return {depth / 2, depth / 2, slot_bytes(group)}; }

Schedule make_schedule(const Plan& plan, const Signature& signature, std::size_t count, const Group& group) {
  const Pattern pattern = pattern_of(signature.collective);
  Schedule schedule{.plan = &plan, .element_bytes = size_of(signature.type), .ranks = group.size};
  schedule.block = count;
  schedule.total = count * plan.blocks;
  if (has_one_vector(pattern)) {
    const std::size_t line = cache_line / schedule.element_bytes;
    schedule.block = divide_up(divide_up(count, plan.blocks), line) * line;
    schedule.total = count;
  }

  std::size_t widest = schedule.element_bytes;
  if (reduces(pattern)) {
    schedule.reduction = kernels::find_reduction(signature.type, signature.op);
    if (plan.has_partials) widest = schedule.reduction.accumulator_bytes;
  }
  // In all_to_allv each rank has its own idea of the largest part.
  const bool agreed = signature.collective != Collective::all_to_allv;
  schedule.chunk = (agreed ? chunk_bytes(schedule.block * widest, group) : slot_bytes(group)) / widest;

  const std::size_t chunks = std::max<std::size_t>(divide_up(schedule.block, schedule.chunk), 1);
  const auto trailing = std::ranges::max_element(plan.steps, {}, &Step::lag);
  schedule.rounds = divide_up(chunks, plan.burst) + (trailing == plan.steps.end() ? 0 : trailing->lag);
  constexpr std::size_t cache_share = 8 * kib * kib;
  schedule.streaming = schedule.total * schedule.element_bytes >= cache_share;
  return schedule;
}

}  // namespace troupe
