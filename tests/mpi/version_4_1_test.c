// What MPI 4.1 and 5.0 have added, and MPICH's queries about GPUs.
#include <stddef.h>

#include "check.h"

// Larger than any message that is sent before its receive is there.
static char large[1 << 22];

TEST(a_communicators_buffer_is_used_before_the_one_of_the_process) {
  char space[200];
  void* address = NULL;
  int size = -1;
  MPI_Comm comm = MPI_COMM_NULL;
  CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
  CHECK_OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
  CHECK_OK(MPI_Comm_attach_buffer(comm, space, sizeof space));
  CHECK_ERROR(MPI_Comm_attach_buffer(comm, space, sizeof space), MPI_ERR_BUFFER);
  CHECK_ERROR(MPI_Bsend(large, sizeof large, MPI_CHAR, next_rank(), 0, comm), MPI_ERR_BUFFER);
  CHECK_OK(MPI_Comm_detach_buffer(comm, &address, &size));
  CHECK(address == space && size == sizeof space);

  CHECK_OK(MPI_Bsend(large, sizeof large, MPI_CHAR, next_rank(), 0, comm));
  CHECK_OK(MPI_Recv(large, sizeof large, MPI_CHAR, previous_rank(), 0, comm, MPI_STATUS_IGNORE));
  CHECK_OK(MPI_Buffer_flush());
  CHECK_OK(MPI_Buffer_detach(&address, &size));
  CHECK(address == MPI_BUFFER_AUTOMATIC);
  CHECK_OK(MPI_Comm_free(&comm));
}

TEST(a_flush_frees_the_buffer_and_loses_no_message) {
  static char space[sizeof large + MPI_BSEND_OVERHEAD];
  void* address = NULL;
  int size = 0;
  CHECK_OK(MPI_Comm_attach_buffer(MPI_COMM_WORLD, space, sizeof space));
  for (char round = 1; round <= 2; ++round) {
    MPI_Request flush = MPI_REQUEST_NULL;
    large[0] = round;
    CHECK_OK(MPI_Bsend(large, sizeof large, MPI_CHAR, next_rank(), 0, MPI_COMM_WORLD));
    CHECK_OK(MPI_Comm_iflush_buffer(MPI_COMM_WORLD, &flush));
    CHECK_OK(MPI_Wait(&flush, MPI_STATUS_IGNORE));
  }
  for (char round = 1; round <= 2; ++round) {
    CHECK_OK(MPI_Recv(large, sizeof large, MPI_CHAR, previous_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK_EQ(large[0], round);
  }
  CHECK_OK(MPI_Comm_flush_buffer(MPI_COMM_WORLD));
  CHECK_OK(MPI_Comm_detach_buffer(MPI_COMM_WORLD, &address, &size));
}

TEST(asking_for_statuses_consumes_no_request_and_reports_errors) {
  int values[2] = {0};
  int indices[3];
  int flag = 1;
  int number = 0;
  MPI_Status statuses[3];
  MPI_Request requests[3] = {MPI_REQUEST_NULL};
  CHECK_OK(MPI_Request_get_status_any(1, requests, &number, &flag, statuses));
  CHECK(flag && number == MPI_UNDEFINED);
  for (int tag = 1; tag <= 2; ++tag)
    CHECK_OK(MPI_Irecv(&indices[0], 0, MPI_INT, 0, tag, MPI_COMM_SELF, &requests[tag]));
  CHECK_OK(MPI_Request_get_status_any(3, requests, &number, &flag, statuses));
  CHECK(!flag && number == MPI_UNDEFINED);

  CHECK_OK(MPI_Send(values, 0, MPI_INT, 0, 2, MPI_COMM_SELF));
  while (!flag) CHECK_OK(MPI_Request_get_status_any(3, requests, &number, &flag, statuses));
  CHECK_EQ(number, 2);
  CHECK_OK(MPI_Request_get_status_some(3, requests, &number, indices, statuses));
  CHECK(number == 1 && indices[0] == 2 && statuses[0].MPI_TAG == 2);
  CHECK_OK(MPI_Request_get_status_all(3, requests, &flag, statuses));
  CHECK(!flag);

  CHECK_OK(MPI_Send(values, 2, MPI_INT, 0, 1, MPI_COMM_SELF));
  int code = MPI_SUCCESS;
  while (!flag) code = MPI_Request_get_status_all(3, requests, &flag, statuses);
  CHECK_ERROR(code, MPI_ERR_IN_STATUS);
  CHECK_OK(MPI_Status_get_error(&statuses[1], &code));
  CHECK_ERROR(code, MPI_ERR_TRUNCATE);
  CHECK_OK(statuses[2].MPI_ERROR);
  CHECK_ERROR(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
}

TEST(a_class_is_removed_only_after_its_codes_and_strings) {
  int added_class = 0;
  int code = 0;
  int* last = NULL;
  int flag = 0;
  CHECK_OK(MPI_Add_error_class(&added_class));
  CHECK_OK(MPI_Add_error_code(added_class, &code));
  CHECK_OK(MPI_Add_error_string(code, "text"));
  CHECK_ERROR(MPI_Remove_error_class(added_class), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Remove_error_code(code), MPI_ERR_ARG);
  CHECK_OK(MPI_Remove_error_string(code));
  CHECK_ERROR(MPI_Remove_error_class(code), MPI_ERR_ARG);
  CHECK_OK(MPI_Remove_error_code(code));
  CHECK_OK(MPI_Remove_error_class(added_class));
  CHECK_OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &flag));
  CHECK(*last < added_class);
}

TEST(each_reported_resource_can_guide_a_split) {
  char key[MPI_MAX_INFO_KEY + 1];
  MPI_Info info = MPI_INFO_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  CHECK_OK(MPI_Get_hw_resource_info(&info));
  CHECK_OK(MPI_Info_get_nthkey(info, 0, key));
  CHECK_OK(MPI_Info_set(info, "mpi_hw_resource_type", key));
  CHECK_OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &comm));
  CHECK_OK(MPI_Comm_free(&comm));
  CHECK_OK(MPI_Info_free(&info));
}

TEST(the_library_claims_neither_the_standard_abi_nor_gpus) {
  int values[3] = {7, 7, 7};
  CHECK_OK(MPI_Abi_get_version(&values[0], &values[1]));
  CHECK(values[0] == -1 && values[1] == -1);
  CHECK_OK(MPI_Abi_get_fortran_booleans(sizeof(int), &values[0], &values[1], &values[2]));
  CHECK(values[0] == 1 && values[1] == 0 && values[2] == 1);
  CHECK_EQ(MPI_Comm_fromint(MPI_Comm_toint(MPI_COMM_SELF)), MPI_COMM_SELF);
  CHECK_OK(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &values[0]));
  CHECK(!values[0] && !MPIX_Query_cuda_support() && !MPIX_Query_hip_support() && !MPIX_Query_ze_support());
}

static void add_scaled(void* in, void* inout, MPI_Count count, MPI_Datatype datatype, void* factor) {
  CHECK(count == 1 && datatype == MPI_INT);
  *(int*)inout += *(int*)in * *(int*)factor;
}

static void clear_factor(void* factor) { *(int*)factor = 0; }

TEST(an_operator_of_mpichs_bindings_gets_its_state_and_destroys_it) {
  int factor = 10;
  int values[2] = {2, 3};
  MPI_Op op = MPI_OP_NULL;
  CHECK_OK(MPIX_Op_create_x(add_scaled, clear_factor, 0, &factor, &op));
  CHECK_OK(MPI_Reduce_local(&values[0], &values[1], 1, MPI_INT, op));
  CHECK_EQ(values[1], 23);
  CHECK_OK(MPI_Op_free(&op));
  CHECK_EQ(factor, 0);
}
