// Duplicates, commits and frees datatypes.
#include "datatypes/definition.hpp"
#include "datatypes/functions.hpp"

namespace troupe::mpi {

void type_dup(MPI_Datatype oldtype, MPI_Datatype* newtype) {
  Contents contents(MPI_COMBINER_DUP);
  const TypeMap& map = contents.add_datatype(oldtype);
  MPI_Datatype handle = add_datatype(std::move(contents), map);
  const Datatype& original = Handles<Datatype>::get(oldtype);
  Datatype& copy = Handles<Datatype>::get(handle);
  copy.is_committed = original.is_committed;
  try {
    copy.attributes.copy_from(original.attributes, oldtype);
  } catch (...) {
    *newtype = MPI_DATATYPE_NULL;
    type_free(&handle);
    throw;
  }
  *newtype = handle;
}

void type_commit(MPI_Datatype* datatype) {
  Datatype& type = Handles<Datatype>::get(*datatype);
  // Other threads may be using a datatype that is already committed.
  if (!type.is_committed) type.is_committed = true;
}

void type_free(MPI_Datatype* datatype) {
  Datatype& type = Handles<Datatype>::get(*datatype);
  if (type.is_predefined) fail(MPI_ERR_TYPE, "{} is predefined, and cannot be freed", type.name);
  const int combiner = type.definition->contents.combiner;
  if (combiner == MPI_COMBINER_F90_INTEGER || combiner == MPI_COMBINER_F90_REAL ||
      combiner == MPI_COMBINER_F90_COMPLEX) {
    fail(MPI_ERR_TYPE, "a datatype from MPI_Type_create_f90_integer, _real or _complex cannot be freed");
  }
  if (Handles<Datatype>::references(type) == 1) type.attributes.clear(*datatype);
  Handles<Datatype>::free(datatype);
}

}  // namespace troupe::mpi
