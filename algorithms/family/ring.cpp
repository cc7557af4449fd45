// Ring: each rank talks only to its two neighbours. A block is reduced on a lap that ends at its owner, and
// spread on a lap that starts there. A collective with a root has a single block, so its lap is a pipelined
// chain, as a scan is. The double ring sends every other chunk in the opposite direction.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {
namespace {

int direction(const TreeNode& node) { return node.tree_index == 0 ? 1 : -1; }
int hop_of(const TreeNode& node) { return node.wrapped((node.member - node.owner) * direction(node)) - 1; }

Edge spread(const TreeNode& node) { return {node.wrapped(node.member - direction(node)), hop_of(node)}; }
Edge collect(const TreeNode& node) { return {node.wrapped(node.member + direction(node)), hop_of(node)}; }

constexpr Algorithm rings(std::string_view name, int tree_count) {
  using enum Pattern;
  const std::uint32_t scans = tree_count == 1 ? set_of(scan, exclusive_scan) : 0;
  return {.name = name,
          .patterns = set_of(broadcast, all_reduce, reduce, all_gather, reduce_scatter) | scans,
          .spread = spread,
          .collect = collect,
          .hops = one_hop_per_peer,
          .slicing = Algorithm::Slicing::unless_rooted,
          .tree_count = tree_count,
          .flat = chain_scan,
          .flat_patterns = scans};
}

}  // namespace

constinit const Algorithm ring = rings("ring", 1);
constinit const Algorithm double_ring = rings("double_ring", 2);

}  // namespace troupe::family
