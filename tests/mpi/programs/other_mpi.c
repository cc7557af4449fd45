// Stands in for another vendor's MPI library, with the functions that hello.c calls. Like a real one under
// `troupe run`, it makes each process a job of its own.
#include <mpi.h>
#include <stdio.h>

int MPI_Init(int* argc, char*** argv) { return MPI_SUCCESS; }

int MPI_Finalize(void) { return MPI_SUCCESS; }

int MPI_Get_library_version(char* version, int* length) {
  *length = sprintf(version, "other");
  return MPI_SUCCESS;
}

int PMPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  return MPI_SUCCESS;
}

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  return MPI_SUCCESS;
}
