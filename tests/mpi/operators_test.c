#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

static const MPI_Comm world = MPI_COMM_WORLD;

// The decimal digits of a number. Joining two is associative, and not commutative.
struct Digits {
  int value;
  int scale;
};

static void join_digits(void* left, void* right, int* count, MPI_Datatype* type) {
  CHECK(*type == MPI_2INT);
  const struct Digits* first = left;
  struct Digits* second = right;
  for (int i = 0; i < *count; ++i) {
    second[i] =
        (struct Digits){first[i].value * second[i].scale + second[i].value, first[i].scale * second[i].scale};
  }
}

// Returns 123 for three ranks.
static int digits_of_ranks(int ranks) { return ranks == 0 ? 0 : 10 * digits_of_ranks(ranks - 1) + ranks; }

static void check_digits(const struct Digits* result, int count, int ranks) {
  for (int i = 0; i < count; ++i) CHECK_EQ(result[i].value, digits_of_ranks(ranks));
}

TEST(a_non_commutative_operator_combines_in_rank_order) {
  MPI_Op op;
  CHECK_OK(MPI_Op_create(join_digits, 0, &op));
  // Large reductions use other algorithms.
  for (int count = 6; count <= 60000; count *= 100) {
    struct Digits* own = malloc((size_t)count * sizeof *own);
    struct Digits* result = malloc((size_t)count * sizeof *result);
    for (int i = 0; i < count; ++i) own[i] = (struct Digits){world_rank + 1, 10};

    CHECK_OK(MPI_Allreduce(own, result, count, MPI_2INT, op, world));
    check_digits(result, count, world_size);
    CHECK_OK(MPI_Scan(own, result, count, MPI_2INT, op, world));
    check_digits(result, count, world_rank + 1);
    CHECK_OK(MPI_Reduce(own, result, count, MPI_2INT, op, world_size / 2, world));
    if (world_rank == world_size / 2) check_digits(result, count, world_size);
    CHECK_OK(MPI_Exscan(own, result, count, MPI_2INT, op, world));
    if (world_rank > 0) check_digits(result, count, world_rank);
    CHECK_OK(MPI_Reduce_scatter_block(own, result, count / world_size, MPI_2INT, op, world));
    check_digits(result, count / world_size, world_size);
    free(own);
    free(result);
  }
  CHECK_OK(MPI_Op_free(&op));
}

// The datatype leaves out `private_first` and `private_middle`.
struct Particle {
  int private_first;
  char charge;
  int private_middle;
  double mass;
};

static void add_particles(void* left, void* right, int* count, MPI_Datatype* type) {
  (void)type;
  const struct Particle* first = left;
  struct Particle* second = right;
  for (int i = 0; i < *count; ++i) {
    second[i].charge = (char)(second[i].charge + first[i].charge);
    second[i].mass += first[i].mass;
  }
}

static void check_particles(int count) {
  const int lengths[] = {1, 1};
  const MPI_Aint offsets[] = {offsetof(struct Particle, charge), offsetof(struct Particle, mass)};
  const MPI_Datatype fields[] = {MPI_CHAR, MPI_DOUBLE};
  MPI_Datatype unsized;
  MPI_Datatype type;
  CHECK_OK(MPI_Type_create_struct(2, lengths, offsets, fields, &unsized));
  CHECK_OK(MPI_Type_create_resized(unsized, 0, sizeof(struct Particle), &type));
  CHECK_OK(MPI_Type_commit(&type));
  MPI_Op op;
  CHECK_OK(MPI_Op_create(add_particles, 1, &op));

  struct Particle* particles = malloc((size_t)count * sizeof *particles);
  for (int i = 0; i < count; ++i) particles[i] = (struct Particle){world_rank, 1, world_rank, i};
  MPI_Request request;
  CHECK_OK(MPI_Iallreduce(MPI_IN_PLACE, particles, count, type, op, world, &request));
  CHECK_OK(MPI_Op_free(&op));
  CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  for (int i = 0; i < count; ++i) {
    CHECK_EQ(particles[i].charge, world_size);
    CHECK(particles[i].mass == i * world_size);
    CHECK_EQ(particles[i].private_first, world_rank);
    CHECK_EQ(particles[i].private_middle, world_rank);
  }
  CHECK_OK(MPI_Type_free(&type));
  CHECK_OK(MPI_Type_free(&unsized));
  free(particles);
}

TEST(an_operator_sees_a_struct_in_its_own_layout_and_the_holes_are_kept) {
  check_particles(100);
  check_particles(40000);
}

static _Thread_local int calls_on_this_thread;

static void count_calls(void* left, void* right, int* count, MPI_Datatype* type) {
  (void)left, (void)right, (void)count, (void)type;
  ++calls_on_this_thread;
}

TEST(an_operator_on_little_data_runs_only_on_the_thread_that_waits) {
  MPI_Op op;
  CHECK_OK(MPI_Op_create(count_calls, 1, &op));
  int value = 0;
  MPI_Request request;
  CHECK_OK(MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, world, &request));
  usleep(20000);
  CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  CHECK_EQ(calls_on_this_thread, world_size - 1);
  CHECK_OK(MPI_Op_free(&op));
}

// Keeps whichever whole item has the larger last int, so an item that was cut into pieces comes out wrong.
static void keep_larger(void* left, void* right, int* count, MPI_Datatype* type) {
  int bytes = 0;
  CHECK_OK(MPI_Type_size(*type, &bytes));
  const int length = bytes / (int)sizeof(int);
  const int* first = left;
  int* second = right;
  for (int item = 0; item < *count; ++item, first += length, second += length) {
    if (first[length - 1] < second[length - 1]) continue;
    for (int i = 0; i < length; ++i) second[i] = first[i];
  }
}

TEST(an_operator_gets_large_items_whole) {
  MPI_Op op;
  CHECK_OK(MPI_Op_create(keep_larger, 1, &op));
  for (int length = 1025; length <= 102500; length *= 100) {
    MPI_Datatype type;
    CHECK_OK(MPI_Type_contiguous(length, MPI_INT, &type));
    CHECK_OK(MPI_Type_commit(&type));
    enum { count = 3 };
    int* values = malloc(count * (size_t)length * sizeof(int));
    for (int i = 0; i < count * length; ++i) {
      values[i] = i % length == length - 1 ? world_rank == i / length % world_size : world_rank;
    }
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, values, count, type, op, world));
    for (int i = 0; i < count * length; ++i) {
      CHECK_EQ(values[i], i % length == length - 1 ? 1 : i / length % world_size);
    }
    free(values);
    CHECK_OK(MPI_Type_free(&type));
  }
  CHECK_OK(MPI_Op_free(&op));
}

TEST(maxloc_takes_the_lowest_index_of_a_tie) {
  struct {
    double value;
    int index;
  } pairs[2] = {{world_rank, world_rank}, {1.5, world_size - world_rank}};
  CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, pairs, 2, MPI_DOUBLE_INT, MPI_MAXLOC, world));
  CHECK(pairs[0].value == world_size - 1);
  CHECK_EQ(pairs[0].index, world_size - 1);
  CHECK_EQ(pairs[1].index, 1);
}
