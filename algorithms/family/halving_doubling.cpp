// Two algorithms in which ranks pair up along each dimension of a hypercube. Halving-doubling reduce-scatters
// by sending half of the remaining data at each hop, and then all-gathers by sending twice as much at each
// hop. Recursive doubling exchanges whole vectors, and so needs half as many hops. A rank beyond the largest
// power of two communicates through a partner in the hypercube.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {
namespace {

int hypercube_size(int size) { return 1 << floor_log2(size); }
int hops(int size) { return floor_log2(size) + (size > hypercube_size(size) ? 2 : 0); }

Edge spread(const TreeNode& node) {
  const int cube = hypercube_size(node.size);
  if (node.member >= cube) return {node.member - cube, hops(node.size) - 1};
  if (node.member == node.owner - cube) return {node.owner, 0};
  const int dimension = floor_log2(node.member ^ (node.owner % cube));
  return {node.member ^ (1 << dimension), dimension + (node.size > cube ? 1 : 0)};
}

using enum Pattern;

}  // namespace

constinit const Algorithm halving_doubling{
    .name = "halving_doubling",
    .patterns = set_of(broadcast, all_reduce, reduce, all_gather, reduce_scatter),
    .spread = spread,
    .hops = hops,
    .owners = hypercube_size};

constinit const Algorithm recursive_doubling{
    .name = "recursive_doubling",
    .patterns = set_of(barrier, all_reduce, all_gather, scan, exclusive_scan),
    .spread = spread,
    .hops = hops,
    .slicing = Algorithm::Slicing::none,
    .exchanges = true,
    .flat = doubling_scan,
    .flat_patterns = set_of(scan, exclusive_scan),
    .flat_regroups = true};

}  // namespace troupe::family
