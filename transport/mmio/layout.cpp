#include "transport/mmio/layout.hpp"

#include <algorithm>

namespace troupe::mmio {
namespace {

constexpr std::uint32_t min_slot_bytes = 256 - RingLayout::head_bytes;
// Each end copies a slot through a private buffer, which should be small enough to stay in the cache.
constexpr std::size_t max_slot_bytes = (32U << 10) - RingLayout::head_bytes;

std::uint32_t slot_bytes_for(std::size_t room, std::size_t rings) {
  if (rings == 0) return min_slot_bytes;
  const std::size_t largest = RingLayout::slot_bytes_within(room / rings, Layout::depth);
  return static_cast<std::uint32_t>(std::min(largest, max_slot_bytes));
}

}  // namespace

std::size_t Layout::min_bytes(int ranks) {
  return control_blocks_bytes + rings(ranks) * RingLayout(min_slot_bytes).bytes(depth);
}

Layout::Layout(std::size_t bytes, int ranks)
    : ranks_(ranks),
      slot_bytes_(slot_bytes_for(bytes - control_blocks_bytes, rings(ranks))),
      ring_bytes_(RingLayout(slot_bytes_).bytes(depth)) {}

std::size_t Layout::ring(int writer, int reader) const {
  return control_blocks_bytes + (writer * (ranks_ - 1) + reader - (reader > writer ? 1 : 0)) * ring_bytes_;
}

Layout::Zone Layout::zone_at(std::size_t offset) const {
  if (offset < control_blocks_bytes) {
    const auto rank = static_cast<int>(offset / RingLayout::spacing);
    return {Use::control_block, rank, control_block(rank + 1)};
  }
  const std::size_t index = (offset - control_blocks_bytes) / ring_bytes_;
  const std::size_t start = control_blocks_bytes + index * ring_bytes_;
  const int writer = static_cast<int>(index) / (ranks_ - 1);
  if (offset < start + RingLayout::state_bytes)
    return {Use::doorbell, writer, start + RingLayout::state_bytes};
  return {Use::slots, writer, start + ring_bytes_};
}

}  // namespace troupe::mmio
