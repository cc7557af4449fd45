// The MPI functions on groups.
#include "communicators/comm.hpp"
#include "groups/functions.hpp"
#include "groups/group.hpp"

namespace troupe::mpi {
namespace {

using RankRange = int[3];  // NOLINT(*-c-arrays)

/// `rank` comes from entry `position` of the program's array `name`.
void check_group_rank(const Group& group, std::int64_t rank, const char* name, std::size_t position) {
  if (rank < 0 || rank >= std::ssize(group.members))
    fail(MPI_ERR_RANK, "{}[{}] gives rank {}, but the group's size is {}", name, position, rank,
         group.members.size());
}

/// The distinct ranks of a group that a program has listed, in order to include or to exclude them.
class RankSelection {
 public:
  RankSelection(MPI_Group group, int n, const int* ranks) : RankSelection(group) {
    for (std::size_t position = 0; const int rank : checked_array(ranks, n, "ranks"))
      add(rank, "ranks", position++);
  }

  RankSelection(MPI_Group group, int n, const RankRange* ranges) : RankSelection(group) {
    for (std::size_t position = 0; const auto& [first, last, stride] : checked_array(ranges, n, "ranges")) {
      if (stride == 0 || (stride > 0 ? first > last : first < last))
        fail(MPI_ERR_ARG, "ranges[{}] cannot get from {} to {} with a stride of {}", position, first, last,
             stride);
      // `last` need not be a rank of the group, as long as the stride skips it.
      for (std::int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride)
        add(rank, "ranges", position);
      ++position;
    }
  }

  [[nodiscard]] MPI_Group add_included() const { return add_group(selected_members_); }

  [[nodiscard]] MPI_Group add_remainder() const {
    std::vector<int> members;
    for (std::size_t rank = 0; rank < is_selected_.size(); ++rank) {
      if (!is_selected_[rank]) members.push_back(group_.members[rank]);
    }
    return add_group(std::move(members));
  }

 private:
  explicit RankSelection(MPI_Group group)
      : group_(Handles<Group>::get(group)), is_selected_(group_.members.size()) {}

  void add(std::int64_t rank, const char* name, std::size_t position) {
    check_group_rank(group_, rank, name, position);
    if (is_selected_[rank]) fail(MPI_ERR_RANK, "{}[{}] gives rank {} a second time", name, position, rank);
    is_selected_[rank] = true;
    selected_members_.push_back(group_.members[rank]);
  }

  const Group& group_;
  std::vector<bool> is_selected_;
  std::vector<int> selected_members_;
};

/// Returns the members of `group` that are in `other`, or those that are not.
std::vector<int> filter_members(MPI_Group group, MPI_Group other, bool in_other) {
  std::vector<int> members = Handles<Group>::get(group).members;
  const Group& filter = Handles<Group>::get(other);
  std::erase_if(members, [&](int member) { return (filter.rank_of(member) != MPI_UNDEFINED) != in_other; });
  return members;
}

}  // namespace

void group_size(MPI_Group group, int* size) {
  *size = static_cast<int>(Handles<Group>::get(group).members.size());
}

void group_rank(MPI_Group group, int* rank) {
  *rank = Handles<Group>::get(group).rank_of(get_comm(MPI_COMM_WORLD).rank);
}

void group_translate_ranks(MPI_Group group1, int n, const int* ranks1, MPI_Group group2, int* ranks2) {
  const Group& from = Handles<Group>::get(group1);
  const Group& to = Handles<Group>::get(group2);
  const auto ranks = checked_array(ranks1, n, "ranks1");
  const auto results = checked_array(ranks2, n, "ranks2");
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] != MPI_PROC_NULL) check_group_rank(from, ranks[i], "ranks1", i);
  }
  std::ranges::transform(ranks, results.begin(), [&](int rank) {
    return rank == MPI_PROC_NULL ? MPI_PROC_NULL : to.rank_of(from.members[rank]);
  });
}

void group_compare(MPI_Group group1, MPI_Group group2, int* result) {
  *result = compare_members(Handles<Group>::get(group1).members, Handles<Group>::get(group2).members);
}

void group_union(MPI_Group group1, MPI_Group group2, MPI_Group* newgroup) {
  std::vector<int> members = Handles<Group>::get(group1).members;
  const std::vector<int> others = filter_members(group2, group1, /*in_other=*/false);
  members.insert(members.end(), others.begin(), others.end());
  *newgroup = add_group(std::move(members));
}

void group_intersection(MPI_Group group1, MPI_Group group2, MPI_Group* newgroup) {
  *newgroup = add_group(filter_members(group1, group2, /*in_other=*/true));
}

void group_difference(MPI_Group group1, MPI_Group group2, MPI_Group* newgroup) {
  *newgroup = add_group(filter_members(group1, group2, /*in_other=*/false));
}

void group_incl(MPI_Group group, int n, const int* ranks, MPI_Group* newgroup) {
  *newgroup = RankSelection(group, n, ranks).add_included();
}

void group_excl(MPI_Group group, int n, const int* ranks, MPI_Group* newgroup) {
  *newgroup = RankSelection(group, n, ranks).add_remainder();
}

void group_range_incl(MPI_Group group, int n, RankRange* ranges, MPI_Group* newgroup) {
  *newgroup = RankSelection(group, n, ranges).add_included();
}

void group_range_excl(MPI_Group group, int n, RankRange* ranges, MPI_Group* newgroup) {
  *newgroup = RankSelection(group, n, ranges).add_remainder();
}

// A program may free MPI_GROUP_EMPTY, because the functions above return it for any empty result.
void group_free(MPI_Group* group) { Handles<Group>::free(group); }

}  // namespace troupe::mpi
