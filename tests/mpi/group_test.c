#include <limits.h>

#include "check.h"

static MPI_Group world_group(void) {
  MPI_Group world;
  CHECK_OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
  return world;
}

// Checks that the group has `count` ranks of MPI_COMM_WORLD, `step` apart from `first` on, and frees it.
static void check_members(MPI_Group group, int first, int step, int count) {
  MPI_Group world = world_group();
  int size = -1;
  CHECK_OK(MPI_Group_size(group, &size));
  CHECK_EQ(size, count);
  int own_rank = MPI_UNDEFINED;
  for (int rank = 0; rank < count; ++rank) {
    int member = -1;
    CHECK_OK(MPI_Group_translate_ranks(group, 1, &rank, world, &member));
    CHECK_EQ(member, first + rank * step);
    if (member == world_rank) own_rank = rank;
  }
  int rank = -1;
  CHECK_OK(MPI_Group_rank(group, &rank));
  CHECK_EQ(rank, own_rank);
  if (count == 0) CHECK_EQ(group, MPI_GROUP_EMPTY);
  CHECK_OK(MPI_Group_free(&group));
  CHECK_EQ(group, MPI_GROUP_NULL);
  CHECK_OK(MPI_Group_free(&world));
}

TEST(lists_and_ranges_select_ranks) {
  MPI_Group world = world_group();
  MPI_Group group;
  const int last = world_size - 1;
  CHECK_OK(MPI_Group_incl(world, 1, &last, &group));
  check_members(group, last, 1, 1);
  CHECK_OK(MPI_Group_excl(world, 1, &last, &group));
  check_members(group, 0, 1, last);
  CHECK_OK(MPI_Group_incl(world, 0, &last, &group));
  check_members(group, 0, 1, 0);
  CHECK_OK(MPI_Group_range_incl(world, 1, (int[][3]){{last, 0, -1}}, &group));
  check_members(group, last, -1, world_size);
  CHECK_OK(MPI_Group_range_excl(world, 1, (int[][3]){{0, last, 2}}, &group));
  check_members(group, 1, 2, world_size / 2);
  CHECK_OK(MPI_Group_range_incl(world, 1, (int[][3]){{last, last, INT_MAX}}, &group));
  check_members(group, last, 1, 1);
  CHECK_OK(MPI_Group_free(&world));
}

TEST(set_operations_keep_the_order_of_the_first_group) {
  MPI_Group world = world_group();
  MPI_Group reversed, first, group;
  const int last = world_size - 1;
  CHECK_OK(MPI_Group_range_incl(world, 1, (int[][3]){{last, 0, -1}}, &reversed));
  CHECK_OK(MPI_Group_incl(world, 1, (int[]){0}, &first));
  CHECK_OK(MPI_Group_intersection(reversed, world, &group));
  check_members(group, last, -1, world_size);
  CHECK_OK(MPI_Group_intersection(reversed, first, &group));
  check_members(group, 0, 1, 1);
  CHECK_OK(MPI_Group_difference(reversed, first, &group));
  check_members(group, last, -1, last);
  CHECK_OK(MPI_Group_union(first, world, &group));
  check_members(group, 0, 1, world_size);
  CHECK_OK(MPI_Group_union(reversed, world, &group));
  check_members(group, last, -1, world_size);

  int result = -1;
  CHECK_OK(MPI_Group_compare(world, reversed, &result));
  CHECK_EQ(result, world_size == 1 ? MPI_IDENT : MPI_SIMILAR);
  CHECK_OK(MPI_Group_incl(world, 1, &last, &group));
  CHECK_OK(MPI_Group_compare(first, group, &result));
  CHECK_EQ(result, world_size == 1 ? MPI_IDENT : MPI_UNEQUAL);
  CHECK_OK(MPI_Group_free(&group));
  CHECK_OK(MPI_Group_free(&first));
  CHECK_OK(MPI_Group_free(&reversed));
  CHECK_OK(MPI_Group_free(&world));
}

TEST(translation_passes_on_the_null_rank) {
  MPI_Group world = world_group();
  int ranks[2];
  CHECK_OK(MPI_Group_translate_ranks(world, 2, (int[]){MPI_PROC_NULL, 0}, MPI_GROUP_EMPTY, ranks));
  CHECK_EQ(ranks[0], MPI_PROC_NULL);
  CHECK_EQ(ranks[1], MPI_UNDEFINED);
  CHECK_OK(MPI_Group_free(&world));
}

TEST(bad_ranks_and_groups_are_refused) {
  MPI_Group world = world_group();
  MPI_Group group;
  int value = 0;
  CHECK_ERROR(MPI_Group_incl(world, 1, &world_size, &group), MPI_ERR_RANK);
  if (world_size > 1) CHECK_ERROR(MPI_Group_excl(world, 2, (int[]){0, 0}, &group), MPI_ERR_RANK);
  CHECK_ERROR(MPI_Group_range_incl(world, 1, (int[][3]){{0, 0, 0}}, &group), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Group_translate_ranks(world, 1, &world_size, world, &value), MPI_ERR_RANK);
  CHECK_ERROR(MPI_Group_size(MPI_GROUP_NULL, &value), MPI_ERR_GROUP);
  CHECK_OK(MPI_Group_free(&world));
}
