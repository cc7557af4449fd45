#include "algorithms/chunking.hpp"

#include <bit>
#include <cmath>

#include "algorithms/reduction_order.hpp"
#include "platform/kernels/kernels.hpp"

namespace troupe {
namespace {

constexpr std::size_t kib = 1024;

std::size_t divide_up(std::size_t value, std::size_t by) { return (value + by - 1) / by; }

double network_chunk(const PlanLayout& layout, const CommunicatorInfo& communicator,
                     bool may_follow_round_trip) {
  const Platform& platform = communicator.platform;
  // Sockets within one host have no network queues to keep short, so larger chunks pay off by saving system
  // calls.
  if (communicator.topology.hosts() == 1) return 4 * platform.network_chunk_bytes;
  if (!may_follow_round_trip) return platform.network_chunk_bytes;
  // Only so many turns can be in flight, and together they should fill the path, as far as the limit on bytes
  // lets them. Chunks grow no further than that, because a small call has to wait behind a few of them.
  const double in_flight = std::min(platform.network_bandwidth * communicator.planned_round_trip(),
                                    static_cast<double>(communicator.overlap.bulk_bytes));
  const double filling = in_flight / OverlapLimits::max_turns / (layout.blocks * layout.parts);
  const double multiple = std::ceil(filling / platform.network_chunk_bytes) * platform.network_chunk_bytes;
  return std::max(std::min(multiple, platform.max_network_chunk_bytes), platform.network_chunk_bytes);
}

std::size_t largest_chunk(const PlanLayout& layout, const CommunicatorInfo& communicator, double preferred) {
  constexpr std::size_t scratch_per_round = 16 * kib * kib;
  const std::size_t scratch_limit =
      std::max(scratch_per_round / std::max(layout.relayed * layout.parts, 1), 4 * kib);
  return std::min(
      {static_cast<std::size_t>(preferred), communicator.slot_bytes_for(layout.peers), scratch_limit});
}

}  // namespace

PayloadSize PayloadSize::of_bytes(Pattern pattern, std::size_t bytes, DataType type, int ranks) {
  const std::size_t element = size_of(type);
  const kernels::Reduction sum = kernels::find_reduction(type, ReduceOp::sum);
  const std::size_t count =
      pattern == Pattern::barrier ? 0 : bytes / element / (has_one_vector(pattern) ? 1 : ranks);
  return {count, element, reduces(pattern) && sum.run != nullptr ? sum.accumulator_bytes : element,
          !only_root_knows_counts(pattern), troupe::depends_on_order(type, ReduceOp::sum)};
}

PayloadSize PayloadSize::of_call(CallKind collective, std::size_t bytes, DataType type, int ranks) {
  PayloadSize payload = of_bytes(pattern_of(collective), bytes, type, ranks);
  payload.same_count_on_all_ranks = !has_local_counts(collective);
  return payload;
}

Chunking make_chunking(const PlanLayout& layout, Pattern pattern, const PayloadSize& payload,
                       const CommunicatorInfo& communicator, std::size_t max_turn_bytes) {
  const std::size_t line = chunk_alignment(payload.element_bytes);
  Chunking chunking = one_turn_chunking(layout, has_one_vector(pattern), payload.count, line);
  const std::size_t widest = layout.has_partials ? payload.accumulator_bytes : payload.element_bytes;
  const bool networked = communicator.networked();
  // With several parts, the chunk size decides which route an element takes, and so the order in which it is
  // reduced. Nothing that was measured may change that.
  const bool decides_bits = reduces(pattern) && payload.depends_on_order && layout.parts > 1;
  const double preferred =
      networked ? network_chunk(layout, communicator, !decides_bits) : communicator.platform.chunk_bytes;
  std::size_t bytes =
      std::min(largest_chunk(layout, communicator, preferred), max_turn_bytes / layout.blocks / layout.parts);
  // In a scan, or a collective with a root, some ranks only wait for data. Cut a medium-sized block into
  // smaller chunks, so that the receiver reads while the sender still writes.
  if ((has_root(pattern) || is_scan(pattern)) && !networked && payload.same_count_on_all_ranks)
    bytes = std::min(bytes, std::max(std::bit_ceil(chunking.block * widest / 16), 16 * kib));
  chunking.chunk = std::max(bytes / widest / line, std::size_t{1}) * line;
  chunking.turns = std::max(divide_up(chunking.block, chunking.chunk * layout.parts), std::size_t{1});
  // Even out the chunks, so that every part gets an equal share of the block.
  if (payload.same_count_on_all_ranks)
    chunking.chunk = std::max(share_of(chunking.block, chunking.turns * layout.parts, line), line);
  return chunking;
}

}  // namespace troupe
