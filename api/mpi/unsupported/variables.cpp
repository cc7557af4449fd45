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
void* MPI_F08_STATUS_IGNORE = troupe::mpi::ignored_fortran_status.data();
void* MPI_F08_STATUSES_IGNORE = troupe::mpi::ignored_fortran_statuses.data();
void* MPI_T_PVAR_ALL_HANDLES = nullptr;
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
