// The functions of MPI 1 that later versions have renamed.
#include "datatypes/definition.hpp"
#include "datatypes/functions.hpp"

namespace troupe::mpi {

void address(void* location, MPI_Aint* address) { get_address(location, address); }

void type_extent(MPI_Datatype datatype, MPI_Aint* extent) { *extent = type_map_of(datatype).extent(); }

void type_lb(MPI_Datatype datatype, MPI_Aint* displacement) {
  *displacement = type_map_of(datatype).bounds.lower.offset;
}

void type_ub(MPI_Datatype datatype, MPI_Aint* displacement) {
  *displacement = type_map_of(datatype).bounds.upper.offset;
}

void type_hvector(int count, int blocklength, MPI_Aint stride, MPI_Datatype oldtype, MPI_Datatype* newtype) {
  type_create_hvector(count, blocklength, stride, oldtype, newtype);
}

void type_hindexed(int count, const int blocklengths[], const MPI_Aint displacements[], MPI_Datatype oldtype,
                   MPI_Datatype* newtype) {
  type_create_hindexed(count, blocklengths, displacements, oldtype, newtype);
}

void type_struct(int count, const int blocklengths[], const MPI_Aint displacements[],
                 const MPI_Datatype types[], MPI_Datatype* newtype) {
  type_create_struct(count, blocklengths, displacements, types, newtype);
}

}  // namespace troupe::mpi
