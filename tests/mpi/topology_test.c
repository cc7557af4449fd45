#include <limits.h>
#include <string.h>

#include "check.h"

#define CHECK_INTS(array, ...) CHECK(memcmp(array, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})) == 0)

#define CHECK_DIMS(nnodes, ...)                                         \
  do {                                                                  \
    int dims[sizeof((int[]){__VA_ARGS__}) / sizeof(int)] = {0};         \
    CHECK_OK(MPI_Dims_create(nnodes, sizeof dims / sizeof(int), dims)); \
    CHECK_INTS(dims, __VA_ARGS__);                                      \
  } while (0)

static int kind_of(MPI_Comm comm) {
  int kind = 0;
  CHECK_OK(MPI_Topo_test(comm, &kind));
  return kind;
}

TEST(dimensions_are_as_close_as_possible) {
  CHECK_DIMS(1, 1, 1);
  CHECK_DIMS(72, 9, 8);
  CHECK_DIMS(12, 3, 2, 2, 1, 1);
  CHECK_DIMS(4620, 22, 15, 14);
  CHECK_DIMS(1 << 30, 1024, 1024, 1024);
  CHECK_DIMS(INT_MAX, INT_MAX, 1, 1);
  int partial[] = {0, 3, 0};
  CHECK_OK(MPI_Dims_create(24, 3, partial));
  CHECK_INTS(partial, 4, 3, 2);
  CHECK_ERROR(MPI_Dims_create(7, 2, (int[]){0, 3}), MPI_ERR_DIMS);
  CHECK_ERROR(MPI_Dims_create(12, 2, (int[]){2, 3}), MPI_ERR_DIMS);
  CHECK_ERROR(MPI_Dims_create(4, 2, (int[]){0, -2}), MPI_ERR_DIMS);
}

TEST(a_grid_wraps_only_in_its_periodic_dimensions) {
  for (int periodic = 0; periodic <= 1; ++periodic) {
    MPI_Comm grid;
    CHECK_OK(MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){world_size, 1}, (int[]){periodic, 1}, 0, &grid));
    CHECK_EQ(kind_of(grid), MPI_CART);
    int dims[2], periods[2], coords[2];
    CHECK_OK(MPI_Cart_get(grid, 2, dims, periods, coords));
    CHECK_INTS(dims, world_size, 1);
    CHECK_INTS(periods, periodic, 1);
    CHECK_INTS(coords, world_rank, 0);
    CHECK_OK(MPI_Cart_coords(grid, next_rank(), 2, coords));
    CHECK_INTS(coords, next_rank(), 0);
    int source, dest, rank;
    CHECK_OK(MPI_Cart_shift(grid, 0, 1, &source, &dest));
    CHECK_EQ(source, periodic || world_rank > 0 ? previous_rank() : MPI_PROC_NULL);
    CHECK_EQ(dest, periodic || next_rank() > 0 ? next_rank() : MPI_PROC_NULL);
    CHECK_ERROR(MPI_Cart_rank(grid, (int[]){-1, 5}, &rank), periodic ? MPI_SUCCESS : MPI_ERR_ARG);
    if (periodic) CHECK_EQ(rank, world_size - 1);
    CHECK_ERROR(MPI_Cart_shift(grid, 2, 1, &source, &dest), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Graph_neighbors_count(grid, 0, &rank), MPI_ERR_TOPOLOGY);
    CHECK_OK(MPI_Comm_free(&grid));
  }
  CHECK_EQ(kind_of(MPI_COMM_WORLD), MPI_UNDEFINED);
}

TEST(a_subgrid_keeps_the_chosen_dimensions) {
  int dims[2] = {0, 0};
  CHECK_OK(MPI_Dims_create(world_size, 2, dims));
  MPI_Comm grid;
  CHECK_OK(MPI_Cart_create(MPI_COMM_WORLD, 2, dims, (int[]){0, 1}, 0, &grid));
  for (int kept = 0; kept < 2; ++kept) {
    MPI_Comm line;
    CHECK_OK(MPI_Cart_sub(grid, (int[]){kept == 0, kept == 1}, &line));
    int size, length, period, coordinate;
    CHECK_OK(MPI_Comm_size(line, &size));
    CHECK_OK(MPI_Cart_get(line, 1, &length, &period, &coordinate));
    CHECK(size == dims[kept] && length == size && period == kept);
    CHECK_EQ(coordinate, kept == 0 ? world_rank / dims[1] : world_rank % dims[1]);
    CHECK_OK(MPI_Comm_free(&line));
  }
  CHECK_OK(MPI_Comm_free(&grid));
}

TEST(ranks_beyond_a_topology_are_left_out) {
  MPI_Comm comm;
  int rank;
  CHECK_OK(MPI_Cart_map(MPI_COMM_WORLD, 1, (int[]){1}, (int[]){0}, &rank));
  CHECK_EQ(rank, world_rank == 0 ? 0 : MPI_UNDEFINED);
  CHECK_OK(MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){1}, (int[]){0}, 0, &comm));
  CHECK_EQ(comm != MPI_COMM_NULL, world_rank == 0);
  if (world_rank == 0) CHECK_OK(MPI_Comm_free(&comm));
  CHECK_OK(MPI_Graph_create(MPI_COMM_WORLD, 0, (int[]){0}, (int[]){0}, 0, &comm));
  CHECK_EQ(comm, MPI_COMM_NULL);
  CHECK_ERROR(MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){world_size + 1}, (int[]){0}, 0, &comm), MPI_ERR_ARG);
}

TEST(every_rank_knows_all_of_a_graph) {
  // Node 0 has two edges to the last node, and node 1, if there is one, has an edge to node 0.
  const int last = world_size > 1 ? 1 : 0;
  MPI_Comm graph;
  CHECK_OK(MPI_Graph_create(MPI_COMM_WORLD, last + 1, (int[]){2, 3}, (int[]){last, last, 0}, 0, &graph));
  CHECK_EQ(graph != MPI_COMM_NULL, world_rank <= last);
  if (world_rank > last) return;
  int nodes, count, index[2] = {-1, -1}, edges[3] = {-1, -1, -1};
  CHECK_OK(MPI_Graphdims_get(graph, &nodes, &count));
  CHECK(nodes == last + 1 && count == last + 2);
  CHECK_OK(MPI_Graph_get(graph, 2, 3, index, edges));
  CHECK_INTS(index, 2, last ? 3 : -1);
  CHECK_INTS(edges, last, last, last ? 0 : -1);
  CHECK_OK(MPI_Graph_neighbors_count(graph, last, &count));
  CHECK_EQ(count, last ? 1 : 2);
  CHECK_OK(MPI_Graph_neighbors(graph, last, 2, edges));
  CHECK_INTS(edges, 0, last);
  CHECK_OK(MPI_Comm_free(&graph));
}

// Checks for a ring whose edge from rank r has the weight 10 + r, and frees it.
static void check_weighted_ring(MPI_Comm ring) {
  CHECK_EQ(kind_of(ring), MPI_DIST_GRAPH);
  int got[4];
  CHECK_OK(MPI_Dist_graph_neighbors_count(ring, &got[0], &got[1], &got[2]));
  CHECK_INTS(got, 1, 1, 1);
  CHECK_OK(MPI_Dist_graph_neighbors(ring, 1, &got[0], &got[1], 1, &got[2], &got[3]));
  CHECK_INTS(got, previous_rank(), 10 + previous_rank(), next_rank(), 10 + world_rank);
  CHECK_OK(MPI_Comm_free(&ring));
}

TEST(any_rank_may_declare_an_edge_of_a_distributed_graph) {
  MPI_Comm ring;
  CHECK_OK(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, (int[]){next_rank()}, (int[]){1},
                                 (int[]){(world_rank + 2) % world_size}, (int[]){10 + next_rank()},
                                 MPI_INFO_NULL, 0, &ring));
  check_weighted_ring(ring);
  CHECK_OK(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, (int[]){previous_rank()},
                                          (int[]){10 + previous_rank()}, 1, (int[]){next_rank()},
                                          (int[]){10 + world_rank}, MPI_INFO_NULL, 0, &ring));
  check_weighted_ring(ring);
  CHECK_ERROR(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, (int[]){0}, (int[]){1}, &world_size, MPI_UNWEIGHTED,
                                    MPI_INFO_NULL, 0, &ring),
              MPI_ERR_RANK);
}

TEST(a_distributed_graph_may_repeat_an_edge_and_leave_ranks_alone) {
  const int last = world_size - 1;
  MPI_Comm graph;
  CHECK_OK(MPI_Dist_graph_create(MPI_COMM_WORLD, world_rank == 0, (int[]){0}, (int[]){2}, (int[]){last, last},
                                 MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph));
  int got[3];
  CHECK_OK(MPI_Dist_graph_neighbors_count(graph, &got[0], &got[1], &got[2]));
  CHECK_INTS(got, world_rank == last ? 2 : 0, world_rank == 0 ? 2 : 0, 0);
  CHECK_OK(MPI_Comm_free(&graph));
}
