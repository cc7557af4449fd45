// An ordered set of the job's processes.
#pragma once

#include <mutex>
#include <unordered_map>
#include <vector>

#include "support/handles.hpp"

namespace troupe::mpi {

class Group : public Object {
 public:
  static constexpr HandleKind kind{MPI_GROUP_NULL, MPI_ERR_GROUP, "group"};

  /// Returns the rank in this group of a rank of MPI_COMM_WORLD, or MPI_UNDEFINED.
  [[nodiscard]] int rank_of(int member) const;

  /// For each rank of the group, its rank in MPI_COMM_WORLD.
  std::vector<int> members;

 private:
  /// The inverse of `members`, built when first needed. Programs often translate a job's ranks one at a time.
  mutable std::unordered_map<int, int> ranks_;
  mutable std::once_flag has_ranks_;
};

/// Returns a handle for the program to free, which is MPI_GROUP_EMPTY if there are no members.
MPI_Group add_group(std::vector<int> members);
/// Returns MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
int compare_members(const std::vector<int>& one, const std::vector<int>& other);
/// Returns the position in `all` of each of `members`, or MPI_UNDEFINED for one that is not there.
std::vector<int> positions_in(const std::vector<int>& all, const std::vector<int>& members);

}  // namespace troupe::mpi
