#include "transport/mmio/layout.hpp"

#include <algorithm>

namespace troupe::mmio {
namespace {

constexpr std::uint32_t least_slot_bytes = 256 - RingLayout::head_bytes;
// A slot passes through a private buffer at each end, which should stay in the cache.
constexpr std::size_t most_slot_bytes = (32U << 10) - RingLayout::head_bytes;

std::uint32_t slot_bytes_for(std::size_t room, std::size_t rings) {
  if (rings == 0) return least_slot_bytes;
  const std::size_t largest = RingLayout::slot_bytes_within(room / rings, Layout::depth);
  return static_cast<std::uint32_t>(std::min(largest, most_slot_bytes));
}

}  // namespace

std::size_t Layout::least_bytes(int ranks) {
  return desks_bytes + rings(ranks) * RingLayout(least_slot_bytes).bytes(depth);
}

Layout::Layout(std::size_t bytes, int ranks)
    : ranks_(ranks),
      slot_bytes_(slot_bytes_for(bytes - desks_bytes, rings(ranks))),
      ring_bytes_(RingLayout(slot_bytes_).bytes(depth)) {}

std::size_t Layout::ring(int writer, int reader) const {
  return desks_bytes + (writer * (ranks_ - 1) + reader - (reader > writer ? 1 : 0)) * ring_bytes_;
}

Layout::Zone Layout::zone_at(std::size_t offset) const {
  if (offset < desks_bytes) {
    const auto rank = static_cast<int>(offset / RingLayout::spacing);
    return {Use::desk, rank, desk(rank + 1)};
  }
  const std::size_t index = (offset - desks_bytes) / ring_bytes_;
  const std::size_t start = desks_bytes + index * ring_bytes_;
  const int writer = static_cast<int>(index) / (ranks_ - 1);
  if (offset < start + RingLayout::state_bytes)
    return {Use::doorbell, writer, start + RingLayout::state_bytes};
  return {Use::slots, writer, start + ring_bytes_};
}

}  // namespace troupe::mmio
