#include <stdlib.h>
#include <unistd.h>

#include "check.h"

static const MPI_Comm world = MPI_COMM_WORLD;

// One size that travels with its envelope, and one that waits for the receiver.
static const int counts[] = {3, 300000};

static int* numbers_from(int first, int count) {
  int* numbers = malloc((size_t)count * sizeof(int));
  for (int i = 0; i < count; ++i) numbers[i] = first + i;
  return numbers;
}

static void check_numbers(const int* numbers, int first, int count) {
  for (int i = 0; i < count; ++i) CHECK_EQ(numbers[i], first + i);
}

static int count_of(const MPI_Status* status, MPI_Datatype type) {
  int count = -1;
  CHECK_OK(MPI_Get_count(status, type, &count));
  return count;
}

static int has_message(int source, int tag) {
  int flag = 0;
  CHECK_OK(MPI_Iprobe(source, tag, world, &flag, MPI_STATUS_IGNORE));
  return flag;
}

TEST(a_synchronous_send_waits_for_its_receive) {
  if (world_size == 1) return;
  int value = 1;
  if (world_rank == 0) {
    CHECK_OK(MPI_Ssend(&value, 1, MPI_INT, 1, 1, world));
    CHECK_OK(MPI_Send(&value, 1, MPI_INT, 1, 2, world));
  } else if (world_rank == 1) {
    CHECK_OK(MPI_Probe(0, 1, world, MPI_STATUS_IGNORE));
    for (int i = 0; i < 20; ++i) {
      CHECK(!has_message(0, 2));
      usleep(1000);
    }
    CHECK_OK(MPI_Recv(&value, 1, MPI_INT, 0, 1, world, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Recv(&value, 1, MPI_INT, 0, 2, world, MPI_STATUS_IGNORE));
  }
}

TEST(an_empty_synchronous_send_waits_too) {
  MPI_Request request;
  CHECK_OK(MPI_Issend(NULL, 0, MPI_INT, next_rank(), 0, world, &request));
  CHECK_OK(MPI_Probe(previous_rank(), 0, world, MPI_STATUS_IGNORE));
  CHECK_OK(MPI_Barrier(world));
  int done = 1;
  CHECK_OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
  CHECK(!done);
  CHECK_OK(MPI_Barrier(world));
  CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, previous_rank(), 0, world, MPI_STATUS_IGNORE));
  CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

TEST(a_buffered_send_returns_before_its_receive) {
  const int count = counts[1];
  const int bytes = count * (int)sizeof(int) + MPI_BSEND_OVERHEAD;
  void* buffer = malloc((size_t)bytes);
  CHECK_OK(MPI_Buffer_attach(buffer, bytes));
  int* numbers = numbers_from(world_rank, count);
  CHECK_OK(MPI_Bsend(numbers, count, MPI_INT, next_rank(), 0, world));
  numbers[count - 1] = -1;
  CHECK_OK(MPI_Barrier(world));
  CHECK_OK(MPI_Recv(numbers, count, MPI_INT, previous_rank(), 0, world, MPI_STATUS_IGNORE));
  check_numbers(numbers, previous_rank(), count);

  void* detached = NULL;
  int detached_bytes = 0;
  CHECK_OK(MPI_Buffer_detach(&detached, &detached_bytes));
  CHECK(detached == buffer);
  CHECK_EQ(detached_bytes, bytes);
  free(buffer);
  free(numbers);
}

TEST(a_short_buffer_is_an_error_for_the_receiver_alone) {
  for (int i = 0; i < 2; ++i) {
    const int count = counts[i];
    int* sent = numbers_from(0, count);
    int* received = numbers_from(7, count);
    MPI_Request request;
    CHECK_OK(MPI_Isend(sent, count, MPI_INT, next_rank(), 0, world, &request));
    CHECK_ERROR(MPI_Recv(received, count - 1, MPI_INT, previous_rank(), 0, world, MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE);
    CHECK_EQ(received[count - 1], 7 + count - 1);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    free(sent);
    free(received);
  }
}

TEST(a_long_buffer_keeps_its_tail) {
  const int sent[2] = {1, 2};
  int received[3] = {0, 0, 3};
  MPI_Status status;
  CHECK_OK(MPI_Sendrecv(sent, 2, MPI_INT, next_rank(), 5, received, 3, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                        world, &status));
  check_numbers(received, 1, 3);
  CHECK_EQ(count_of(&status, MPI_INT), 2);
  CHECK_EQ(count_of(&status, MPI_LONG_DOUBLE), MPI_UNDEFINED);
  CHECK_EQ(status.MPI_SOURCE, previous_rank());
  CHECK_EQ(status.MPI_TAG, 5);
}

TEST(wildcards_keep_each_senders_order_whatever_the_sizes) {
  enum { messages = 6 };
  int* sent = numbers_from(world_rank, counts[1]);
  MPI_Request requests[messages];
  for (int i = 0; i < messages; ++i) {
    CHECK_OK(MPI_Isend(sent, counts[i % 2], MPI_INT, 0, i, world, &requests[i]));
  }
  if (world_rank == 0) {
    int* received = numbers_from(0, counts[1]);
    int* next_tag = calloc((size_t)world_size, sizeof(int));
    for (int i = 0; i < messages * world_size; ++i) {
      MPI_Status status;
      CHECK_OK(MPI_Recv(received, counts[1], MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &status));
      CHECK_EQ(status.MPI_TAG, next_tag[status.MPI_SOURCE]++);
      CHECK_EQ(count_of(&status, MPI_INT), counts[status.MPI_TAG % 2]);
      check_numbers(received, status.MPI_SOURCE, counts[status.MPI_TAG % 2]);
    }
    free(next_tag);
    free(received);
  }
  CHECK_OK(MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE));
  free(sent);
}

TEST(a_message_goes_to_the_earliest_receive_that_fits) {
  int received[3] = {0};
  MPI_Request requests[3];
  CHECK_OK(MPI_Irecv(&received[0], 1, MPI_INT, MPI_ANY_SOURCE, 4, world, &requests[0]));
  CHECK_OK(MPI_Irecv(&received[1], 1, MPI_INT, previous_rank(), 4, world, &requests[1]));
  CHECK_OK(MPI_Irecv(&received[2], 1, MPI_INT, previous_rank(), MPI_ANY_TAG, world, &requests[2]));
  CHECK_OK(MPI_Barrier(world));
  for (int value = 1; value <= 3; ++value) CHECK_OK(MPI_Rsend(&value, 1, MPI_INT, next_rank(), 4, world));
  CHECK_OK(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
  check_numbers(received, 1, 3);
}

TEST(the_largest_tag_is_usable) {
  int* largest = NULL;
  int found = 0;
  CHECK_OK(MPI_Comm_get_attr(world, MPI_TAG_UB, &largest, &found));
  CHECK(found && *largest >= 32767);
  int value = world_rank;
  MPI_Status status;
  CHECK_OK(MPI_Sendrecv_replace(&value, 1, MPI_INT, next_rank(), *largest, previous_rank(), MPI_ANY_TAG,
                                world, &status));
  CHECK_EQ(value, previous_rank());
  CHECK_EQ(status.MPI_TAG, *largest);
}

TEST(a_matched_probe_takes_the_message_from_other_receives) {
  for (int i = 0; i < 2; ++i) {
    int* sent = numbers_from(10, counts[i]);
    const int second = 99;
    MPI_Request requests[2];
    CHECK_OK(MPI_Isend(sent, counts[i], MPI_INT, next_rank(), 0, world, &requests[0]));
    CHECK_OK(MPI_Isend(&second, 1, MPI_INT, next_rank(), 0, world, &requests[1]));

    MPI_Message message;
    MPI_Status status;
    CHECK_OK(MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &message, &status));
    CHECK_EQ(count_of(&status, MPI_INT), counts[i]);
    int* received = numbers_from(0, counts[i]);
    CHECK_OK(MPI_Recv(received, 1, MPI_INT, previous_rank(), 0, world, MPI_STATUS_IGNORE));
    CHECK_EQ(received[0], second);
    CHECK_OK(MPI_Mrecv(received, counts[i], MPI_INT, &message, &status));
    check_numbers(received, 10, counts[i]);
    CHECK_EQ(status.MPI_SOURCE, previous_rank());
    CHECK(message == MPI_MESSAGE_NULL);
    CHECK_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    free(sent);
    free(received);
  }
}

TEST(the_null_process_answers_at_once) {
  int value = 3;
  MPI_Status status;
  CHECK_OK(MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, world));
  CHECK_OK(MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, world, &status));
  CHECK_EQ(value, 3);
  CHECK_EQ(status.MPI_SOURCE, MPI_PROC_NULL);
  CHECK_EQ(status.MPI_TAG, MPI_ANY_TAG);
  CHECK_EQ(count_of(&status, MPI_INT), 0);
  MPI_Message message;
  CHECK_OK(MPI_Mprobe(MPI_PROC_NULL, 0, world, &message, &status));
  CHECK(message == MPI_MESSAGE_NO_PROC);
}

TEST(a_duplicate_communicator_has_its_own_messages) {
  MPI_Comm other;
  CHECK_OK(MPI_Comm_dup(world, &other));
  MPI_Request request;
  CHECK_OK(MPI_Isend(&world_rank, 1, MPI_INT, next_rank(), 0, other, &request));
  CHECK_OK(MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, other, MPI_STATUS_IGNORE));
  CHECK(!has_message(MPI_ANY_SOURCE, MPI_ANY_TAG));
  int value = -1;
  CHECK_OK(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, other, MPI_STATUS_IGNORE));
  CHECK_EQ(value, previous_rank());
  CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  CHECK_OK(MPI_Comm_free(&other));
}

// The standard does not promise this, but many programs rely on it.
TEST(every_rank_may_send_a_small_message_before_it_receives) {
  if (world_size == 1) return;
  int* numbers = numbers_from(world_rank, 256);
  CHECK_OK(MPI_Send(numbers, 256, MPI_INT, next_rank(), 0, world));
  CHECK_OK(MPI_Recv(numbers, 256, MPI_INT, previous_rank(), 0, world, MPI_STATUS_IGNORE));
  check_numbers(numbers, previous_rank(), 256);
  free(numbers);
}

// The standard does not promise this, but programs that were written for MPICH rely on it.
TEST(many_small_messages_may_be_sent_before_any_is_received) {
  enum { messages = 10000 };
  for (int i = 0; i < messages; ++i) CHECK_OK(MPI_Send(&i, 1, MPI_INT, next_rank(), 80, MPI_COMM_WORLD));
  CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
  for (int i = 0; i < messages; ++i) {
    int value = -1;
    CHECK_OK(MPI_Recv(&value, 1, MPI_INT, previous_rank(), 80, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK_EQ(value, i);
  }
}
