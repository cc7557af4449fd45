// The loop that applies a user-defined operator, which combines two buffers, to any number of sources and
// sinks.
#include <algorithm>
#include <array>
#include <troupe/operator.hpp>

#include "platform/kernels/float_mode.hpp"
#include "platform/kernels/kernels.hpp"

namespace troupe::kernels {

void reduce_with(const UserOperator& user, std::span<const Source> sources, std::span<const Sink> sinks,
                 std::size_t count) {
  static_assert(UserOperator::max_item_bytes <= piece_bytes);
  // The function may run on any of a rank's threads, and must round alike on all of them.
  const DefaultFloatMode mode;
  // A sink may also be a later source, so only the last operation may write to one.
  alignas(64) std::array<std::byte, piece_bytes> running_total;
  const std::size_t items_in_piece = piece_bytes / user.item_bytes;
  for (std::size_t first = 0; first < count; first += items_in_piece) {
    const std::size_t items = std::min(items_in_piece, count - first);
    const std::size_t offset = first * user.item_bytes;
    const std::byte* total = sources[0].data + offset;
    for (std::size_t next = 1; next < sources.size(); ++next) {
      const bool writes_sink = next + 1 == sources.size() && sinks.size() == 1;
      std::byte* const result = writes_sink ? sinks[0].data + offset : running_total.data();
      user.combine(total, sources[next].data + offset, result, items);
      total = result;
    }
    for (const Sink& sink : sinks) {
      if (sink.data + offset != total) std::memcpy(sink.data + offset, total, items * user.item_bytes);
    }
  }
}

}  // namespace troupe::kernels
