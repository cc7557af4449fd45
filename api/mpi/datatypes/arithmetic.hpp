// Arithmetic on sizes and displacements, which reports an overflow as an MPI error.
#pragma once

#include "support/failure.hpp"

namespace troupe::mpi {

[[noreturn]] inline void throw_overflow(MPI_Aint left, char operation, MPI_Aint right) {
  fail(MPI_ERR_VALUE_TOO_LARGE, "a size or displacement of {} {} {} bytes does not fit in an MPI_Aint", left,
       operation, right);
}

inline MPI_Aint checked_sum(MPI_Aint left, MPI_Aint right) {
  MPI_Aint result = 0;
  if (__builtin_add_overflow(left, right, &result)) throw_overflow(left, '+', right);
  return result;
}

inline MPI_Aint checked_difference(MPI_Aint left, MPI_Aint right) {
  MPI_Aint result = 0;
  if (__builtin_sub_overflow(left, right, &result)) throw_overflow(left, '-', right);
  return result;
}

inline MPI_Aint checked_product(MPI_Aint left, MPI_Aint right) {
  MPI_Aint result = 0;
  if (__builtin_mul_overflow(left, right, &result)) throw_overflow(left, '*', right);
  return result;
}

}  // namespace troupe::mpi
