// A profiling library, which reports each all-reduce and passes it on.
#include <mpi.h>
#include <stdio.h>

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  fputs("profiled\n", stderr);
  return PMPI_Allreduce(in, out, count, type, op, comm);
}
