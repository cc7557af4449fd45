// Addresses as integers, which are relative to MPI_BOTTOM. The arithmetic is unsigned, since it may wrap
// round.
#include <cstdint>

#include "datatypes/functions.hpp"

namespace troupe::mpi {

void get_address(const void* location, MPI_Aint* address) { *address = reinterpret_cast<MPI_Aint>(location); }

MPI_Aint aint_add(MPI_Aint base, MPI_Aint displacement) {
  return static_cast<MPI_Aint>(static_cast<std::uintptr_t>(base) + displacement);
}

MPI_Aint aint_diff(MPI_Aint address, MPI_Aint base) {
  return static_cast<MPI_Aint>(static_cast<std::uintptr_t>(address) - base);
}

}  // namespace troupe::mpi
