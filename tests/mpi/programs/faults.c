// A job in which rank 1 misbehaves in the way that the argument names. mpi_faults.sh runs it on three ranks.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <mpi.h>

static int rank;

static int sum_of_ranks(MPI_Comm comm, int* sum) {
  return MPI_Allreduce(&rank, sum, 1, MPI_INT, MPI_SUM, comm);
}

static const char* class_name(int code) {
  int error_class = MPI_SUCCESS;
  MPI_Error_class(code, &error_class);
  if (error_class == MPIX_ERR_PROC_FAILED || error_class == MPIX_ERR_REVOKED) return "failed";
  return error_class == MPI_SUCCESS ? "succeeded" : "had another error";
}

// The usual pattern of recovery: tell the others, agree that the step failed, and go on without the dead.
static int recover(void) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  int sum = 0;
  // Only the revocation can end rank 2's receive, because rank 0 is alive.
  const int code = MPI_Recv(&sum, 1, MPI_INT, rank == 0 ? 1 : 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPIX_Comm_revoke(MPI_COMM_WORLD);
  int agreed = rank == 0 ? 6 : 3;
  MPIX_Comm_agree(MPI_COMM_WORLD, &agreed);
  MPI_Comm survivors = MPI_COMM_NULL;
  int size = 0;
  if (MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors) != MPI_SUCCESS) return 1;
  if (sum_of_ranks(survivors, &sum) != MPI_SUCCESS) return 1;
  MPI_Comm_size(survivors, &size);
  printf("the receive %s, agreed on %d, %d ranks sum to %d\n", class_name(code), agreed, size, sum);
  MPI_Comm_free(&survivors);
  return MPI_Finalize();
}

static void misbehave(const char* fault) {
  int values[2] = {0};
  if (strcmp(fault, "killed") == 0 || strcmp(fault, "recover") == 0) raise(SIGKILL);
  if (strcmp(fault, "stopped") == 0) raise(SIGSTOP);
  if (strcmp(fault, "exits") == 0) exit(0);
  if (strcmp(fault, "aborts") == 0) {
    fputs("the reason", fopen("log", "w"));
    MPI_Abort(MPI_COMM_WORLD, 42);
  }
  if (strcmp(fault, "bad_argument") == 0) MPI_Send(values, 1, MPI_INT, 7, 0, MPI_COMM_WORLD);
  if (strcmp(fault, "other_count") == 0) {
    MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
  if (strcmp(fault, "other_call") == 0) MPI_Barrier(MPI_COMM_WORLD);
  while (strcmp(fault, "late") == 0 && access("go", F_OK) != 0) usleep(10000);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  // Rank 1 waits until the others have joined, and have nothing left to ask of it.
  int value = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 1) MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  for (int others = 0; rank == 1 && others < 2; ++others) {
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (rank == 1) misbehave(argv[1]);
  if (strcmp(argv[1], "recover") == 0) return recover();
  sum_of_ranks(MPI_COMM_WORLD, &value);
  printf("finished with %d\n", value);
  return MPI_Finalize();
}
