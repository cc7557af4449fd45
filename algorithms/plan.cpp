#include "algorithms/plan.hpp"

namespace troupe {

Pattern pattern_of(Collective collective) {
  switch (collective) {
    case Collective::barrier: return Pattern::barrier;
    case Collective::broadcast:
    case Collective::send:
    case Collective::recv: return Pattern::broadcast;
    case Collective::all_reduce: return Pattern::all_reduce;
    case Collective::reduce: return Pattern::reduce;
    case Collective::all_gather:
    case Collective::all_gatherv:
    case Collective::split: return Pattern::all_gather;
    case Collective::gather: return Pattern::gather;
    case Collective::reduce_scatter:
    case Collective::reduce_scatterv: return Pattern::reduce_scatter;
    case Collective::scatter: return Pattern::scatter;
    case Collective::all_to_all:
    case Collective::all_to_allv: return Pattern::all_to_all;
  }
  return Pattern::barrier;
}

std::vector<int> Role::others() const {
  std::vector<int> ranks;
  for (int distance = 1; distance < size; ++distance) ranks.push_back(ahead(distance));
  return ranks;
}

std::vector<Operand> Role::to_others(std::vector<Operand> first) const {
  for (const int other : others()) first.push_back(peer(other));
  return first;
}

std::vector<Operand> Role::in_rank_order() const {
  std::vector<Operand> sources;
  sources.reserve(size);
  for (int each = 0; each < size; ++each) sources.push_back(each == rank ? input : peer(each));
  return sources;
}

}  // namespace troupe
