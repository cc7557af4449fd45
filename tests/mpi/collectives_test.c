#include <stddef.h>

#include "check.h"

static const MPI_Comm world = MPI_COMM_WORLD;
// The buffers have room for this many ranks.
enum { max_ranks = 8 };

static int last_rank(void) { return world_size - 1; }

static int sum_up_to(int last) { return last * (last + 1) / 2; }

// Two ints with a hole after each.
static MPI_Datatype spaced_pair(void) {
  MPI_Datatype vector;
  MPI_Datatype spaced;
  CHECK_OK(MPI_Type_vector(2, 1, 2, MPI_INT, &vector));
  CHECK_OK(MPI_Type_create_resized(vector, 0, 4 * sizeof(int), &spaced));
  CHECK_OK(MPI_Type_free(&vector));
  CHECK_OK(MPI_Type_commit(&spaced));
  return spaced;
}

TEST(the_buffers_are_large_enough) { CHECK(world_size <= max_ranks); }

TEST(reductions_in_place) {
  int value = world_rank + 1;
  CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, world));
  CHECK_EQ(value, sum_up_to(world_size));

  value = world_rank + 1;
  const int is_root = world_rank == last_rank();
  CHECK_OK(MPI_Reduce(is_root ? MPI_IN_PLACE : &value, is_root ? &value : 0, 1, MPI_INT, MPI_SUM, last_rank(),
                      world));
  CHECK_EQ(value, is_root ? sum_up_to(world_size) : world_rank + 1);

  value = world_rank + 1;
  CHECK_OK(MPI_Scan(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, world));
  CHECK_EQ(value, sum_up_to(world_rank + 1));

  value = world_rank + 1;
  CHECK_OK(MPI_Exscan(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, world));
  if (world_rank > 0) CHECK_EQ(value, sum_up_to(world_rank));
}

TEST(reduce_scatter_in_place_leaves_the_result_at_the_start) {
  int values[max_ranks * max_ranks];
  int counts[max_ranks];
  for (int i = 0; i < max_ranks * max_ranks; ++i) values[i] = i;
  for (int rank = 0; rank < max_ranks; ++rank) counts[rank] = rank + 1;
  CHECK_OK(MPI_Reduce_scatter(MPI_IN_PLACE, values, counts, MPI_INT, MPI_SUM, world));
  for (int i = 0; i <= world_rank; ++i) CHECK_EQ(values[i], (sum_up_to(world_rank) + i) * world_size);

  for (int i = 0; i < max_ranks; ++i) values[i] = i;
  CHECK_OK(MPI_Reduce_scatter_block(MPI_IN_PLACE, values, 1, MPI_INT, MPI_SUM, world));
  CHECK_EQ(values[0], world_rank * world_size);
}

TEST(gathers_and_scatters_in_place_ignore_the_other_arguments) {
  int values[max_ranks] = {0};
  int own = world_rank + 10;
  values[world_rank] = own;
  if (world_rank == last_rank()) {
    CHECK_OK(MPI_Gather(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, values, 1, MPI_INT, last_rank(), world));
    for (int rank = 0; rank < world_size; ++rank) CHECK_EQ(values[rank]++, rank + 10);
    CHECK_OK(MPI_Scatter(values, 1, MPI_INT, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, last_rank(), world));
  } else {
    CHECK_OK(MPI_Gather(&own, 1, MPI_INT, 0, -1, MPI_DATATYPE_NULL, last_rank(), world));
    CHECK_OK(MPI_Scatter(0, -1, MPI_DATATYPE_NULL, &own, 1, MPI_INT, last_rank(), world));
    CHECK_EQ(own, world_rank + 11);
  }
  values[world_rank] = world_rank + 20;
  CHECK_OK(MPI_Allgather(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, values, 1, MPI_INT, world));
  for (int rank = 0; rank < world_size; ++rank) CHECK_EQ(values[rank], rank + 20);
}

TEST(all_to_all_in_place_with_blocks_in_reverse_order) {
  int values[max_ranks];
  for (int rank = 0; rank < world_size; ++rank) values[rank] = 10 * world_rank + rank;
  CHECK_OK(MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, values, 1, MPI_INT, world));
  for (int rank = 0; rank < world_size; ++rank) CHECK_EQ(values[rank], 10 * rank + world_rank);

  int counts[max_ranks];
  int places[max_ranks];
  for (int rank = 0; rank < world_size; ++rank) {
    counts[rank] = 1;
    places[rank] = last_rank() - rank;
    values[places[rank]] = 10 * world_rank + rank;
  }
  CHECK_OK(MPI_Alltoallv(MPI_IN_PLACE, 0, 0, MPI_DATATYPE_NULL, values, counts, places, MPI_INT, world));
  for (int rank = 0; rank < world_size; ++rank) CHECK_EQ(values[places[rank]], 10 * rank + world_rank);
}

TEST(a_broadcast_takes_datatypes_that_differ_but_match) {
  MPI_Datatype spaced = spaced_pair();
  MPI_Datatype pair;
  CHECK_OK(MPI_Type_contiguous(2, MPI_INT, &pair));
  CHECK_OK(MPI_Type_commit(&pair));
  const MPI_Datatype types[] = {MPI_INT, spaced, pair};
  const int kind = world_rank % 3;
  const int second = kind == 1 ? 2 : 1;
  for (int root = 0; root < world_size; ++root) {
    int values[4] = {-1, -1, -1, -1};
    if (world_rank == root) {
      values[0] = 5;
      values[second] = 6;
    }
    CHECK_OK(MPI_Bcast(values, kind == 0 ? 2 : 1, types[kind], root, world));
    for (int i = 0; i < 4; ++i) CHECK_EQ(values[i], i == 0 ? 5 : i == second ? 6 : -1);
  }
  CHECK_OK(MPI_Type_free(&spaced));
  CHECK_OK(MPI_Type_free(&pair));
}

TEST(all_to_all_takes_datatypes_that_differ_but_match) {
  MPI_Datatype spaced = spaced_pair();
  int sent[2 * max_ranks];
  int received[4 * max_ranks];
  for (int i = 0; i < 2 * max_ranks; ++i) sent[i] = 100 * world_rank + i;
  for (int i = 0; i < 4 * max_ranks; ++i) received[i] = -1;
  const int stride = world_rank % 2 == 0 ? 2 : 1;
  CHECK_OK(MPI_Alltoall(sent, 2, MPI_INT, received, 2 / stride, stride == 2 ? spaced : MPI_INT, world));
  for (int i = 0; i < 2 * world_size; ++i) {
    CHECK_EQ(received[i * stride], 100 * (i / 2) + 2 * world_rank + i % 2);
    if (stride == 2) CHECK_EQ(received[i * stride + 1], -1);
  }
  CHECK_OK(MPI_Type_free(&spaced));
}

TEST(empty_collectives_match_whatever_their_datatypes) {
  const MPI_Datatype type = world_rank == 0 ? MPI_CHAR : MPI_DOUBLE;
  int sent = 0;
  int received = 0;
  CHECK_OK(MPI_Bcast(&sent, 0, type, 0, world));
  CHECK_OK(MPI_Allgather(&sent, 0, type, &received, 0, type, world));
}

TEST(nonblocking_collectives_may_start_in_any_order_on_different_communicators) {
  MPI_Comm comms[2] = {world};
  CHECK_OK(MPI_Comm_dup(world, &comms[1]));
  int values[2] = {1, 2};
  MPI_Request requests[2];
  for (int step = 0; step < 2; ++step) {
    const int i = (step + world_rank) % 2;
    CHECK_OK(MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, comms[i], &requests[i]));
  }
  CHECK_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
  CHECK_EQ(values[0], world_size);
  CHECK_EQ(values[1], 2 * world_size);
  CHECK_OK(MPI_Comm_free(&comms[1]));
}

TEST(a_message_passes_an_unfinished_barrier) {
  if (world_size == 1) return;
  int value = 0;
  MPI_Request barrier;
  if (world_rank == 1) CHECK_OK(MPI_Recv(&value, 1, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE));
  CHECK_OK(MPI_Ibarrier(world, &barrier));
  if (world_rank == 0) {
    int done = 1;
    CHECK_OK(MPI_Test(&barrier, &done, MPI_STATUS_IGNORE));
    CHECK(!done);
    CHECK_OK(MPI_Ssend(&value, 1, MPI_INT, 1, 0, world));
  }
  CHECK_OK(MPI_Wait(&barrier, MPI_STATUS_IGNORE));
}

// mpi4py frees these arrays as soon as the request is made, which MPICH allows.
TEST(a_persistent_collective_keeps_its_own_counts_and_displacements) {
  int counts[max_ranks];
  int places[max_ranks];
  for (int rank = 0; rank < world_size; ++rank) {
    counts[rank] = 1;
    places[rank] = last_rank() - rank;
  }
  int own = 0;
  int values[max_ranks];
  MPI_Request request;
  CHECK_OK(
      MPI_Allgatherv_init(&own, 1, MPI_INT, values, counts, places, MPI_INT, world, MPI_INFO_NULL, &request));
  for (int rank = 0; rank < world_size; ++rank) counts[rank] = places[rank] = -1;
  for (int round = 0; round < 3; ++round) {
    own = 10 * round + world_rank;
    CHECK_OK(MPI_Start(&request));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (int rank = 0; rank < world_size; ++rank) CHECK_EQ(values[last_rank() - rank], 10 * round + rank);
  }
  CHECK_OK(MPI_Request_free(&request));
}

// The two calls look alike, so if they were matched by their order, their results would be swapped.
TEST(persistent_collectives_may_start_in_any_order) {
  for (int round = 0; round < 3; ++round) {
    const int inputs[] = {1, 100};
    int sums[] = {0, 0};
    MPI_Request requests[2];
    for (int i = 0; i < 2; ++i)
      CHECK_OK(
          MPI_Allreduce_init(&inputs[i], &sums[i], 1, MPI_INT, MPI_SUM, world, MPI_INFO_NULL, &requests[i]));
    for (int i = 0; i < 2; ++i) CHECK_OK(MPI_Start(&requests[(world_rank + i) % 2]));
    CHECK_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK_EQ(sums[0], world_size);
    CHECK_EQ(sums[1], 100 * world_size);
    for (int i = 0; i < 2; ++i) CHECK_OK(MPI_Request_free(&requests[i]));
  }
}

TEST(blocks_to_send_may_lie_between_the_blocks_to_receive) {
  int values[2 * max_ranks];
  int counts[max_ranks];
  int places[max_ranks];
  for (int rank = 0; rank < world_size; ++rank) {
    counts[rank] = 1;
    places[rank] = 2 * rank;
    values[2 * rank] = 10 * world_rank + rank;
  }
  CHECK_OK(MPI_Alltoallv(values, counts, places, MPI_INT, values + 1, counts, places, MPI_INT, world));
  for (int rank = 0; rank < world_size; ++rank) CHECK_EQ(values[2 * rank + 1], 10 * rank + world_rank);
  CHECK_OK(MPI_Allgatherv(&values[2 * last_rank()], 1, MPI_INT, values + 1, counts, places, MPI_INT, world));
  for (int rank = 0; rank < world_size; ++rank) CHECK_EQ(values[2 * rank + 1], 10 * rank + last_rank());
}

TEST(the_first_rank_of_an_exclusive_scan_needs_no_receive_buffer) {
  const int one = 1;
  int sum = 0;
  CHECK_OK(MPI_Exscan(&one, world_rank == 0 ? NULL : &sum, 1, MPI_INT, MPI_SUM, world));
  CHECK_EQ(sum, world_rank);
}

// On one or two ranks, both neighbours are the same rank.
TEST(neighbours_in_a_ring_are_told_apart_by_direction) {
  const int periodic = 1;
  MPI_Comm ring;
  CHECK_OK(MPI_Cart_create(world, 1, &world_size, &periodic, 0, &ring));
  const int sent[] = {10 * world_rank, 10 * world_rank + 1};
  int received[2];
  CHECK_OK(MPI_Neighbor_alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, ring));
  CHECK_EQ(received[0], 10 * previous_rank() + 1);
  CHECK_EQ(received[1], 10 * next_rank());
  CHECK_OK(MPI_Comm_free(&ring));
}

TEST(one_array_may_be_both_buffers_of_a_gather_or_a_scatter) {
  int values[max_ranks] = {10 + world_rank};
  CHECK_OK(MPI_Allgather(values, 1, MPI_INT, values, 1, MPI_INT, world));
  for (int rank = 0; rank < world_size; ++rank) CHECK_EQ(values[rank], 10 + rank);
  CHECK_OK(MPI_Scatter(values, 1, MPI_INT, values, 1, MPI_INT, last_rank(), world));
  CHECK_EQ(values[0], 10 + world_rank);
}

TEST(an_empty_block_may_have_any_datatype) {
  const int zeros[max_ranks] = {0};
  const MPI_Datatype types[max_ranks] = {0};
  CHECK_OK(MPI_Alltoallw(NULL, zeros, zeros, types, NULL, zeros, zeros, types, world));
}

// The range from static data to the stack also holds the heap, where the library would copy the input.
TEST(blocks_may_lie_in_static_data_and_on_the_stack) {
  static int in_static_data[2 * max_ranks];
  int on_stack[2 * max_ranks];
  int ones[max_ranks];
  const int zeros[max_ranks] = {0};
  MPI_Datatype types[2][max_ranks];
  for (int rank = 0; rank < world_size; ++rank) {
    int* const pair = &(rank % 2 == 0 ? in_static_data : on_stack)[2 * rank];
    pair[0] = 10 * world_rank + rank;
    ones[rank] = 1;
    for (int side = 0; side < 2; ++side) {
      MPI_Aint address = 0;
      CHECK_OK(MPI_Get_address(&pair[side], &address));
      CHECK_OK(MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &types[side][rank]));
      CHECK_OK(MPI_Type_commit(&types[side][rank]));
    }
  }
  CHECK_OK(MPI_Alltoallw(MPI_BOTTOM, ones, zeros, types[0], MPI_BOTTOM, ones, zeros, types[1], world));
  for (int rank = 0; rank < world_size; ++rank) {
    CHECK_EQ((rank % 2 == 0 ? in_static_data : on_stack)[2 * rank + 1], 10 * rank + world_rank);
    for (int side = 0; side < 2; ++side) CHECK_OK(MPI_Type_free(&types[side][rank]));
  }
}
