#include <string.h>

#include "check.h"

static const MPI_Comm world = MPI_COMM_WORLD;

TEST(a_bad_argument_has_its_class_and_harms_no_later_call) {
  int value = 1;
  int result = 0;
  CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, world_size, 0, world), MPI_ERR_RANK);
  CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, 0, -5, world), MPI_ERR_TAG);
  CHECK_ERROR(MPI_Send(&value, -1, MPI_INT, 0, 0, world), MPI_ERR_COUNT);
  CHECK_ERROR(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, world), MPI_ERR_TYPE);
  CHECK_ERROR(MPI_Send(NULL, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER);
  CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
  CHECK_ERROR(MPI_Bcast(&value, 1, MPI_INT, world_size, world), MPI_ERR_ROOT);
  CHECK_ERROR(MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_OP_NULL, world), MPI_ERR_OP);
  CHECK_ERROR(MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_MAXLOC, world), MPI_ERR_OP);
  CHECK_OK(MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_SUM, world));
  CHECK_EQ(result, world_size);
}

static MPI_Comm reported_comm;
static int reported_code;

static void record_error(MPI_Comm* comm, int* code, ...) {
  reported_comm = *comm;
  reported_code = *code;
}

TEST(a_new_communicator_inherits_the_error_handler) {
  MPI_Errhandler handler;
  CHECK_OK(MPI_Comm_create_errhandler(record_error, &handler));
  CHECK_OK(MPI_Comm_set_errhandler(world, handler));
  CHECK_OK(MPI_Errhandler_free(&handler));
  MPI_Comm comm;
  CHECK_OK(MPI_Comm_split(world, 0, 0, &comm));
  MPI_Send(NULL, 0, MPI_INT, world_size, 0, comm);
  CHECK(reported_comm == comm);
  CHECK_ERROR(reported_code, MPI_ERR_RANK);
  CHECK_OK(MPI_Comm_free(&comm));
}

static void check_unsupported(int code, const char* function) {
  CHECK_ERROR(code, MPI_ERR_UNSUPPORTED_OPERATION);
  char message[MPI_MAX_ERROR_STRING];
  int length = 0;
  CHECK_OK(MPI_Error_string(code, message, &length));
  CHECK_EQ(length, strlen(message));
  CHECK(strstr(message, function));
}

TEST(what_is_left_out_says_so_by_name) {
  MPI_File file;
  MPI_Win window;
  MPI_Comm comm;
  int value = 0;
  check_unsupported(MPI_File_open(world, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), "MPI_File_open");
  check_unsupported(MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, world, &window), "MPI_Win_create");
  check_unsupported(
      MPI_Comm_spawn("missing", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, world, &comm, MPI_ERRCODES_IGNORE),
      "MPI_Comm_spawn");
  check_unsupported(MPI_Intercomm_create(MPI_COMM_SELF, 0, world, next_rank(), 0, &comm),
                    "MPI_Intercomm_create");
}

// Libraries ask these questions of every communicator.
TEST(a_program_can_learn_that_it_has_no_parent_and_no_inter_communicator) {
  MPI_Comm parent = world;
  CHECK_OK(MPI_Comm_get_parent(&parent));
  CHECK(parent == MPI_COMM_NULL);
  int is_inter = 1;
  CHECK_OK(MPI_Comm_test_inter(world, &is_inter));
  CHECK(!is_inter);
}

TEST(a_rank_may_revoke_a_communicator_as_soon_as_it_has_it) {
  for (int round = 0; round < 2; ++round) {
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    if (world_rank == round % world_size) CHECK_OK(MPIX_Comm_revoke(comm));
    CHECK_ERROR(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    int flag = 1;
    CHECK_OK(MPIX_Comm_agree(comm, &flag));
    CHECK_EQ(flag, 1);
    CHECK_OK(MPI_Comm_free(&comm));
  }
}
