// Each rank talks to its two neighbours only. A block is reduced on one lap that ends at its owner, and
// spread on a lap that starts there. With a root there is one block, and its lap is a pipelined chain. The
// double ring sends every other chunk the opposite way round.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {
namespace {

int direction(const Seat& seat) { return seat.way == 0 ? 1 : -1; }
int hop_of(const Seat& seat) { return seat.wrapped((seat.member - seat.owner) * direction(seat)) - 1; }

Edge spread(const Seat& seat) { return {seat.wrapped(seat.member - direction(seat)), hop_of(seat)}; }
Edge collect(const Seat& seat) { return {seat.wrapped(seat.member + direction(seat)), hop_of(seat)}; }

constexpr Algorithm rings(std::string_view name, int ways) {
  using enum Pattern;
  return {.name = name,
          .patterns = set_of(broadcast, all_reduce, reduce, all_gather, reduce_scatter),
          .spread = spread,
          .collect = collect,
          .hops = a_hop_for_each_other,
          .slicing = Algorithm::Slicing::unless_rooted,
          .ways = ways};
}

}  // namespace

constinit const Algorithm ring = rings("ring", 1);
constinit const Algorithm double_ring = rings("double_ring", 2);

}  // namespace troupe::family
