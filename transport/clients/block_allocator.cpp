#include "transport/clients/block_allocator.hpp"

#include <algorithm>
#include <utility>

namespace troupe::gateway {

Block BlockAllocator::carve(std::uint32_t lines) {
  const auto fits = [lines](const Block& gap) { return gap.count >= lines; };
  if (freed_since_coalesce_ && std::ranges::none_of(gaps_, fits)) coalesce();
  const auto gap = std::ranges::find_if(gaps_, fits);
  if (gap == gaps_.end()) return {};
  gap->count -= lines;
  return Block{std::exchange(gap->first, gap->first + lines), lines};
}

void BlockAllocator::coalesce() {
  std::vector<Block> pieces = std::exchange(gaps_, {});
  for (std::vector<Block>& free_list : free_lists_)
    std::ranges::copy(std::exchange(free_list, {}), std::back_inserter(pieces));
  std::erase_if(pieces, [](const Block& piece) { return piece.count == 0; });
  std::ranges::sort(pieces, {}, &Block::first);
  for (const Block& piece : pieces) {
    if (!gaps_.empty() && gaps_.back().first + gaps_.back().count == piece.first) {
      gaps_.back().count += piece.count;
    } else {
      gaps_.push_back(piece);
    }
  }
  freed_since_coalesce_ = false;
}

}  // namespace troupe::gateway
