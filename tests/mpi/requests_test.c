#include <stdlib.h>
#include <unistd.h>

#include "check.h"

static const MPI_Comm world = MPI_COMM_WORLD;
enum { large_count = 300000 };

static int was_cancelled(MPI_Request* request) {
  MPI_Status status;
  CHECK_OK(MPI_Wait(request, &status));
  int cancelled = -1;
  CHECK_OK(MPI_Test_cancelled(&status, &cancelled));
  return cancelled;
}

static int pass_on(int value, int tag) {
  CHECK_OK(MPI_Sendrecv_replace(&value, 1, MPI_INT, next_rank(), tag, previous_rank(), tag, world,
                                MPI_STATUS_IGNORE));
  return value;
}

TEST(persistent_requests_read_their_buffers_at_each_start) {
  int sent = 0;
  int received = 0;
  MPI_Request requests[2];
  CHECK_OK(MPI_Recv_init(&received, 1, MPI_INT, MPI_ANY_SOURCE, 3, world, &requests[0]));
  CHECK_OK(MPI_Send_init(&sent, 1, MPI_INT, next_rank(), 3, world, &requests[1]));
  MPI_Status statuses[2];
  CHECK_OK(MPI_Wait(&requests[0], &statuses[0]));
  CHECK_EQ(statuses[0].MPI_SOURCE, MPI_ANY_SOURCE);
  for (sent = 1; sent <= 5; ++sent) {
    CHECK_OK(MPI_Startall(2, requests));
    CHECK_OK(MPI_Waitall(2, requests, statuses));
    CHECK_EQ(received, sent);
    CHECK_EQ(statuses[0].MPI_SOURCE, previous_rank());
  }
  for (int i = 0; i < 2; ++i) {
    CHECK_OK(MPI_Request_free(&requests[i]));
    CHECK(requests[i] == MPI_REQUEST_NULL);
  }
}

TEST(a_cancelled_receive_takes_no_message) {
  int untouched = -1;
  MPI_Request request;
  CHECK_OK(MPI_Irecv(&untouched, 1, MPI_INT, MPI_ANY_SOURCE, 0, world, &request));
  CHECK_OK(MPI_Cancel(&request));
  CHECK(was_cancelled(&request));
  CHECK_OK(MPI_Barrier(world));
  CHECK_EQ(pass_on(8, 0), 8);
  CHECK_EQ(untouched, -1);
}

TEST(a_receive_that_has_its_message_is_not_cancelled) {
  int received = -1;
  MPI_Request request;
  CHECK_OK(MPI_Irecv(&received, 1, MPI_INT, previous_rank(), 0, world, &request));
  CHECK_OK(MPI_Send(&world_rank, 1, MPI_INT, next_rank(), 0, world));
  for (int done = 0; !done;) CHECK_OK(MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE));
  CHECK_OK(MPI_Cancel(&request));
  CHECK(!was_cancelled(&request));
  CHECK_EQ(received, previous_rank());
}

TEST(a_cancelled_persistent_receive_can_start_again) {
  int received = -1;
  MPI_Request request;
  CHECK_OK(MPI_Recv_init(&received, 1, MPI_INT, previous_rank(), 0, world, &request));
  CHECK_OK(MPI_Start(&request));
  CHECK_OK(MPI_Cancel(&request));
  CHECK(was_cancelled(&request));
  CHECK_OK(MPI_Barrier(world));
  CHECK_OK(MPI_Start(&request));
  CHECK_OK(MPI_Send(&world_rank, 1, MPI_INT, next_rank(), 0, world));
  CHECK(!was_cancelled(&request));
  CHECK_EQ(received, previous_rank());
  CHECK_OK(MPI_Request_free(&request));
}

// The wait must return though nobody receives, and then the message must be either gone or whole.
static void check_cancelled_send(int count, int synchronous) {
  int* numbers = calloc((size_t)count, sizeof(int));
  numbers[count - 1] = 7;
  MPI_Request request;
  CHECK_OK((synchronous ? MPI_Issend : MPI_Isend)(numbers, count, MPI_INT, next_rank(), 0, world, &request));
  CHECK_OK(MPI_Cancel(&request));
  const int cancelled = was_cancelled(&request);
  CHECK(cancelled || !synchronous);
  numbers[count - 1] = 0;
  CHECK_OK(MPI_Barrier(world));
  if (!pass_on(cancelled, 1)) {
    CHECK_OK(MPI_Recv(numbers, count, MPI_INT, previous_rank(), 0, world, MPI_STATUS_IGNORE));
    CHECK_EQ(numbers[count - 1], 7);
  }
  CHECK_EQ(pass_on(8, 0), 8);
  free(numbers);
}

TEST(a_small_send_is_cancelled_or_delivered) { check_cancelled_send(1, 0); }

TEST(a_large_send_is_cancelled_or_delivered) { check_cancelled_send(large_count, 0); }

TEST(a_synchronous_send_that_nobody_receives_is_cancelled) { check_cancelled_send(1, 1); }

TEST(waitany_and_testsome_report_each_request_once) {
  int received[4];
  MPI_Request requests[4] = {MPI_REQUEST_NULL};
  for (int tag = 1; tag < 4; ++tag) {
    CHECK_OK(MPI_Irecv(&received[tag], 1, MPI_INT, previous_rank(), tag, world, &requests[tag]));
  }
  int count = -1;
  int indices[4];
  MPI_Status statuses[4];
  CHECK_OK(MPI_Testsome(4, requests, &count, indices, statuses));
  CHECK_EQ(count, 0);
  CHECK_OK(MPI_Barrier(world));

  CHECK_OK(MPI_Send(&world_rank, 1, MPI_INT, next_rank(), 2, world));
  CHECK_OK(MPI_Waitany(4, requests, indices, statuses));
  CHECK_EQ(indices[0], 2);
  CHECK(requests[2] == MPI_REQUEST_NULL);
  CHECK_OK(MPI_Barrier(world));

  CHECK_OK(MPI_Send(&world_rank, 1, MPI_INT, next_rank(), 3, world));
  CHECK_OK(MPI_Send(&world_rank, 1, MPI_INT, next_rank(), 1, world));
  int reported[4] = {0};
  while (count != MPI_UNDEFINED) {
    CHECK_OK(MPI_Testsome(4, requests, &count, indices, statuses));
    for (int i = 0; i < count; ++i) {
      CHECK_EQ(statuses[i].MPI_TAG, indices[i]);
      ++reported[indices[i]];
    }
  }
  for (int i = 0; i < 4; ++i) CHECK_EQ(reported[i], i % 2);
  CHECK_OK(MPI_Waitany(4, requests, indices, statuses));
  CHECK_EQ(indices[0], MPI_UNDEFINED);
}

TEST(waitall_says_which_request_failed) {
  const int sent[2] = {1, 2};
  int received[2];
  MPI_Request sends[2];
  MPI_Request receives[2];
  for (int i = 0; i < 2; ++i) {
    CHECK_OK(MPI_Irecv(&received[i], 1, MPI_INT, previous_rank(), i, world, &receives[i]));
    CHECK_OK(MPI_Isend(sent, i + 1, MPI_INT, next_rank(), i, world, &sends[i]));
  }
  MPI_Status statuses[2];
  CHECK_ERROR(MPI_Waitall(2, receives, statuses), MPI_ERR_IN_STATUS);
  CHECK_OK(statuses[0].MPI_ERROR);
  CHECK_ERROR(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
  CHECK_OK(MPI_Waitall(2, sends, MPI_STATUSES_IGNORE));
}

TEST(a_hundred_thousand_sends_may_wait_for_their_receives) {
  const int messages = getenv("TEST_SANITIZED") ? 5000 : 100000;
  int* values = malloc((size_t)messages * sizeof(int));
  MPI_Request* requests = malloc((size_t)messages * sizeof(MPI_Request));
  for (int i = 0; i < messages; ++i) {
    values[i] = i;
    CHECK_OK(MPI_Isend(&values[i], 1, MPI_INT, next_rank(), 0, world, &requests[i]));
  }
  // Neither a collective nor a message with another tag may be held up behind them.
  CHECK_OK(MPI_Barrier(world));
  CHECK_EQ(pass_on(8, 1), 8);
  for (int i = 0; i < messages; ++i) {
    int value = -1;
    CHECK_OK(MPI_Recv(&value, 1, MPI_INT, previous_rank(), 0, world, MPI_STATUS_IGNORE));
    CHECK_EQ(value, i);
  }
  CHECK_OK(MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE));
  free(requests);
  free(values);
}

TEST(a_freed_send_is_still_delivered) {
  int* sent = calloc(large_count, sizeof(int));
  int* received = calloc(large_count, sizeof(int));
  sent[large_count - 1] = 7;
  MPI_Request request;
  CHECK_OK(MPI_Isend(sent, large_count, MPI_INT, next_rank(), 0, world, &request));
  CHECK_OK(MPI_Request_free(&request));
  CHECK_OK(MPI_Barrier(world));
  CHECK_OK(MPI_Recv(received, large_count, MPI_INT, previous_rank(), 0, world, MPI_STATUS_IGNORE));
  CHECK_EQ(received[large_count - 1], 7);
  CHECK_OK(MPI_Barrier(world));
  free(sent);
  free(received);
}

TEST(pending_calls_outlive_their_communicator_and_datatype) {
  MPI_Comm comm;
  CHECK_OK(MPI_Comm_dup(world, &comm));
  MPI_Datatype every_other;
  CHECK_OK(MPI_Type_vector(2, 1, 2, MPI_INT, &every_other));
  CHECK_OK(MPI_Type_commit(&every_other));
  const int sent[2] = {1, 3};
  int received[3] = {0, 2, 0};
  int sum = 1;
  MPI_Request requests[3];
  CHECK_OK(MPI_Irecv(received, 1, every_other, previous_rank(), 0, comm, &requests[0]));
  CHECK_OK(MPI_Type_free(&every_other));
  // Rank 0 frees the communicator before the others have made their calls.
  if (world_rank != 0) CHECK_OK(MPI_Barrier(world));
  CHECK_OK(MPI_Issend(sent, 2, MPI_INT, next_rank(), 0, comm, &requests[1]));
  CHECK_OK(MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &requests[2]));
  CHECK_OK(MPI_Comm_free(&comm));
  if (world_rank == 0) CHECK_OK(MPI_Barrier(world));
  CHECK_OK(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
  for (int i = 0; i < 3; ++i) CHECK_EQ(received[i], i + 1);
  CHECK_EQ(sum, world_size);
}

// mpi4py takes an unfinished test to mean that cancelling has failed, and then receives the message.
TEST(the_first_test_after_a_cancel_gives_the_outcome) {
  for (int round = 0; round < 50; ++round) {
    MPI_Request request;
    CHECK_OK(MPI_Issend(&round, 1, MPI_INT, next_rank(), 90, world, &request));
    CHECK_OK(MPI_Cancel(&request));
    int done = 0;
    CHECK_OK(MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE));
    CHECK(done);
    CHECK(was_cancelled(&request));
  }
}

TEST(a_freed_receive_is_unpacked_by_the_time_that_a_later_message_has_come) {
  const int places[] = {3, 0, 1};
  MPI_Datatype scattered;
  CHECK_OK(MPI_Type_create_indexed_block(3, 1, places, MPI_INT, &scattered));
  CHECK_OK(MPI_Type_commit(&scattered));
  int received[4] = {0};
  MPI_Request request;
  CHECK_OK(MPI_Irecv(received, 1, scattered, previous_rank(), 91, world, &request));
  CHECK_OK(MPI_Request_free(&request));
  CHECK_OK(MPI_Type_free(&scattered));
  const int sent[] = {1, 2, 3};
  CHECK_OK(MPI_Send(sent, 3, MPI_INT, next_rank(), 91, world));
  pass_on(0, 91);
  CHECK(received[0] == 2 && received[1] == 3 && received[2] == 0 && received[3] == 1);
}

// The engine notices a rank that has left on a timer of 50 ms.
TEST(a_receive_from_a_rank_that_has_freed_the_communicator_can_be_cancelled) {
  MPI_Comm comm;
  CHECK_OK(MPI_Comm_dup(world, &comm));
  if (world_rank == 0) {
    int value = 0;
    int done = 0;
    MPI_Request request;
    CHECK_OK(MPI_Irecv(&value, 1, MPI_INT, next_rank(), 0, comm, &request));
    for (const double start = MPI_Wtime(); MPI_Wtime() - start < 0.15; CHECK(!done))
      CHECK_OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Cancel(&request));
    CHECK(was_cancelled(&request));
  }
  CHECK_OK(MPI_Comm_free(&comm));
}

TEST(a_receive_can_be_cancelled_long_after_its_communicator_was_freed) {
  MPI_Comm comm;
  CHECK_OK(MPI_Comm_dup(world, &comm));
  int value = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  if (world_rank == 0) CHECK_OK(MPI_Irecv(&value, 1, MPI_INT, next_rank(), 0, comm, &request));
  CHECK_OK(MPI_Comm_free(&comm));
  // Making communicators lets the other ranks dispose of the first.
  for (int round = 0; round < 4; ++round) {
    usleep(40000);
    CHECK_OK(MPI_Comm_dup(world, &comm));
    CHECK_OK(MPI_Comm_free(&comm));
  }
  if (world_rank != 0) return;
  CHECK_OK(MPI_Cancel(&request));
  CHECK(was_cancelled(&request));
}

TEST(disconnecting_waits_for_freed_sends) {
  MPI_Comm comm;
  CHECK_OK(MPI_Comm_dup(world, &comm));
  int* const values = calloc(large_count, sizeof(int));
  if (world_rank == 0 && world_size > 1) {
    values[large_count - 1] = 7;
    MPI_Request request;
    CHECK_OK(MPI_Isend(values, large_count, MPI_INT, 1, 0, comm, &request));
    CHECK_OK(MPI_Request_free(&request));
  } else if (world_rank == 1) {
    usleep(50000);
    CHECK_OK(MPI_Recv(values, large_count, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE));
    CHECK_EQ(values[large_count - 1], 7);
  }
  CHECK_OK(MPI_Comm_disconnect(&comm));
  values[large_count - 1] = 0;
  CHECK_OK(MPI_Barrier(world));
  free(values);
}
