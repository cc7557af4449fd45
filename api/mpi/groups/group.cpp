#include "groups/group.hpp"

#include <algorithm>

namespace troupe::mpi {
namespace {

[[gnu::constructor]] void add_empty_group() {
  Handles<Group>::add_predefined(MPI_GROUP_EMPTY, std::make_unique<Group>());
}

}  // namespace

int Group::rank_of(int member) const {
  std::call_once(has_ranks_, [this] {
    ranks_.reserve(members.size());
    for (int rank = 0; const int each : members) ranks_.emplace(each, rank++);
  });
  const auto found = ranks_.find(member);
  return found != ranks_.end() ? found->second : MPI_UNDEFINED;
}

MPI_Group add_group(std::vector<int> members) {
  if (members.empty()) return MPI_GROUP_EMPTY;
  auto group = std::make_unique<Group>();
  group->members = std::move(members);
  return Handles<Group>::add(std::move(group));
}

int compare_members(const std::vector<int>& one, const std::vector<int>& other) {
  if (one == other) return MPI_IDENT;
  if (one.size() != other.size()) return MPI_UNEQUAL;
  return std::ranges::count(positions_in(one, other), MPI_UNDEFINED) == 0 ? MPI_SIMILAR : MPI_UNEQUAL;
}

std::vector<int> positions_in(const std::vector<int>& all, const std::vector<int>& members) {
  Group group;
  group.members = all;
  std::vector<int> positions = members;
  for (int& member : positions) member = group.rank_of(member);
  return positions;
}

}  // namespace troupe::mpi
