#include <pthread.h>

#include "check.h"

enum { thread_count = 4, rounds = 50 };

struct Worker {
  pthread_t thread;
  int index;
  MPI_Comm comm;
  int total;
};

static void run_workers(struct Worker* workers, void* (*body)(void*)) {
  for (int i = 0; i < thread_count; ++i) {
    workers[i].index = i;
    CHECK_EQ(pthread_create(&workers[i].thread, NULL, body, &workers[i]), 0);
  }
  for (int i = 0; i < thread_count; ++i) CHECK_EQ(pthread_join(workers[i].thread, NULL), 0);
}

// Even workers only receive, so each blocks until another thread, perhaps of its own rank, sends.
static void* send_or_receive(void* argument) {
  struct Worker* worker = argument;
  for (int round = 1; round <= rounds; ++round) {
    if (worker->index % 2 == 1) {
      CHECK_OK(MPI_Ssend(&round, 1, MPI_INT, next_rank(), worker->index, MPI_COMM_WORLD));
      continue;
    }
    MPI_Message message;
    int value = 0;
    CHECK_OK(MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE));
    worker->total += value;
  }
  return NULL;
}

TEST(threads_share_a_communicator_for_messages) {
  struct Worker workers[thread_count] = {0};
  run_workers(workers, send_or_receive);
  CHECK_EQ(workers[0].total + workers[2].total, rounds * (rounds + 1));
}

static void* make_objects_and_reduce(void* argument) {
  struct Worker* worker = argument;
  int is_main = 1;
  CHECK_OK(MPI_Is_thread_main(&is_main));
  CHECK(!is_main);
  MPI_Comm comm;
  CHECK_OK(MPI_Comm_dup(worker->comm, &comm));
  for (int round = 0; round < rounds; ++round) {
    MPI_Datatype type;
    CHECK_OK(MPI_Type_vector(2, 1, 2, MPI_INT, &type));
    CHECK_OK(MPI_Type_commit(&type));
    int values[3] = {world_rank == 0 ? worker->index : -1, round, 0};
    CHECK_OK(MPI_Bcast(values, 1, type, 0, comm));
    CHECK_OK(MPI_Type_free(&type));
    MPI_Request request;
    CHECK_OK(MPI_Iallreduce(MPI_IN_PLACE, values, 2, MPI_INT, MPI_SUM, comm, &request));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQ(values[0], worker->index * world_size);
    CHECK_EQ(values[1], round * world_size);
  }
  CHECK_OK(MPI_Comm_free(&comm));
  return NULL;
}

TEST(threads_run_collectives_on_their_own_communicators) {
  struct Worker workers[thread_count] = {0};
  for (int i = 0; i < thread_count; ++i) CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm));
  run_workers(workers, make_objects_and_reduce);
  for (int i = 0; i < thread_count; ++i) CHECK_OK(MPI_Comm_free(&workers[i].comm));
}
