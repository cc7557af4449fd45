// Variables of the Fortran and tool interfaces. A program that names one would not load without it.
#include <mpi.h>

#include <array>

namespace troupe::mpi {
namespace {

/// Only their addresses matter.
std::array<MPI_Fint, MPI_F_STATUS_SIZE> ignored_fortran_status;
std::array<MPI_Fint, MPI_F_STATUS_SIZE> ignored_fortran_statuses;

}  // namespace
}  // namespace troupe::mpi

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {
MPI_Fint* MPI_F_STATUS_IGNORE = troupe::mpi::ignored_fortran_status.data();
MPI_Fint* MPI_F_STATUSES_IGNORE = troupe::mpi::ignored_fortran_statuses.data();
void* MPI_T_PVAR_ALL_HANDLES = nullptr;

// MPICH's Fortran bindings and Fortran programs share these with its C library. The module mpi_f08 recognizes
// the first four by their addresses.
MPI_Status MPIR_F08_MPI_STATUS_IGNORE_OBJ;
MPI_Status MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
int MPIR_F08_MPI_BOTTOM;
int MPIR_F08_MPI_IN_PLACE;
void* MPI_F08_STATUS_IGNORE = &MPIR_F08_MPI_STATUS_IGNORE_OBJ;
void* MPI_F08_STATUSES_IGNORE = &MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
int* MPIR_C_MPI_UNWEIGHTED;
int* MPIR_C_MPI_WEIGHTS_EMPTY;
MPI_Fint MPIR_fortran_true = 1;
MPI_Fint MPIR_fortran_false = 0;
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

// A Fortran program may define these two itself, and an initializer would not reach its copies.
[[gnu::constructor]] static void set_fortran_weights() {
  MPIR_C_MPI_UNWEIGHTED = MPI_UNWEIGHTED;
  MPIR_C_MPI_WEIGHTS_EMPTY = MPI_WEIGHTS_EMPTY;
}
