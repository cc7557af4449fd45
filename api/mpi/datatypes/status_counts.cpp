// Converts between the bytes that a status holds and a number of items or elements.
#include "datatypes/definition.hpp"
#include "datatypes/functions.hpp"
#include "requests/status.hpp"

namespace troupe::mpi {

void get_count(const MPI_Status* status, MPI_Datatype datatype, CountResult count) {
  checked_status(status);
  const std::size_t size = Handles<Datatype>::get(datatype).size;
  const std::size_t bytes = bytes_of(*status);
  if (size == 0) return count.set(bytes == 0 ? 0 : MPI_UNDEFINED);
  count.set(bytes % size == 0 ? static_cast<MPI_Count>(bytes / size) : MPI_UNDEFINED);
}

void get_elements(const MPI_Status* status, MPI_Datatype datatype, CountResult count) {
  checked_status(status);
  const TypeMap& map = type_map_of(datatype);
  if (map.size() == 0) return get_count(status, datatype, count);
  const std::optional<std::size_t> elements = map.signature.elements_in(bytes_of(*status));
  count.set(elements ? static_cast<MPI_Count>(*elements) : MPI_UNDEFINED);
}

void get_elements_x(const MPI_Status* status, MPI_Datatype datatype, MPI_Count* count) {
  get_elements(status, datatype, count);
}

void status_set_elements(MPI_Status* status, MPI_Datatype datatype, MPI_Count count) {
  checked_status(status);
  const TypeMap& map = type_map_of(datatype);
  const std::size_t elements = checked_count(count);
  set_hidden_fields(*status, map.size() > 0 ? map.signature.bytes_in(elements) : 0, is_cancelled(*status));
}

void status_set_elements_x(MPI_Status* status, MPI_Datatype datatype, MPI_Count count) {
  status_set_elements(status, datatype, count);
}

}  // namespace troupe::mpi
