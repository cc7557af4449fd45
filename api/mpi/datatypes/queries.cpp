// Tells the program about a datatype: its size, bounds and name, and how it was made.
#include <cstring>

#include "datatypes/definition.hpp"
#include "datatypes/functions.hpp"

namespace troupe::mpi {
namespace {

const Contents& contents_of(MPI_Datatype datatype) {
  return Handles<Datatype>::get(datatype).definition->contents;
}

/// For the functions that have no place for large counts.
const Contents& small_contents_of(MPI_Datatype datatype) {
  const Contents& contents = contents_of(datatype);
  if (!contents.large_counts.empty()) {
    fail(MPI_ERR_TYPE,
         "the datatype was made with large counts, so only this function's _c form can describe it");
  }
  if (contents.integers.size() > INT_MAX) {
    fail(MPI_ERR_VALUE_TOO_LARGE,
         "the datatype has {} integers, so only this function's _c form can describe it",
         contents.integers.size());
  }
  return contents;
}

void check_room(const void* array, MPI_Count capacity, MPI_Count needed, const char* name) {
  if (capacity < needed) fail(MPI_ERR_ARG, "max_{} is {}, but the datatype has {}", name, capacity, needed);
  if (needed > 0) require_pointer(array, name);
}

}  // namespace

void type_size(MPI_Datatype datatype, CountResult size) { size.set(Handles<Datatype>::get(datatype).size); }

void type_size_x(MPI_Datatype datatype, MPI_Count* size) { type_size(datatype, size); }

void type_get_extent(MPI_Datatype datatype, MPI_Aint* lb, MPI_Aint* extent) {
  const TypeMap& map = type_map_of(datatype);
  *lb = map.bounds.lower.offset;
  *extent = map.extent();
}

void type_get_extent_c(MPI_Datatype datatype, MPI_Count* lb, MPI_Count* extent) {
  type_get_extent(datatype, lb, extent);
}

void type_get_extent_x(MPI_Datatype datatype, MPI_Count* lb, MPI_Count* extent) {
  type_get_extent(datatype, lb, extent);
}

void type_get_true_extent(MPI_Datatype datatype, MPI_Aint* true_lb, MPI_Aint* true_extent) {
  const Datatype& type = Handles<Datatype>::get(datatype);
  *true_lb = type.true_lb;
  *true_extent = type.true_extent;
}

void type_get_true_extent_c(MPI_Datatype datatype, MPI_Count* true_lb, MPI_Count* true_extent) {
  type_get_true_extent(datatype, true_lb, true_extent);
}

void type_get_true_extent_x(MPI_Datatype datatype, MPI_Count* true_lb, MPI_Count* true_extent) {
  type_get_true_extent(datatype, true_lb, true_extent);
}

void type_get_envelope(MPI_Datatype datatype, int* num_integers, int* num_addresses, int* num_datatypes,
                       int* combiner) {
  const Contents& contents = small_contents_of(datatype);
  *num_integers = static_cast<int>(contents.integers.size());
  *num_addresses = static_cast<int>(contents.addresses.size());
  *num_datatypes = static_cast<int>(contents.datatypes.size());
  *combiner = contents.combiner;
}

void type_get_envelope_c(MPI_Datatype datatype, MPI_Count* num_integers, MPI_Count* num_addresses,
                         MPI_Count* num_large_counts, MPI_Count* num_datatypes, int* combiner) {
  const Contents& contents = contents_of(datatype);
  *num_integers = std::ssize(contents.integers);
  *num_addresses = std::ssize(contents.addresses);
  *num_large_counts = std::ssize(contents.large_counts);
  *num_datatypes = std::ssize(contents.datatypes);
  *combiner = contents.combiner;
}

void type_get_contents(MPI_Datatype datatype, int max_integers, int max_addresses, int max_datatypes,
                       int integers[], MPI_Aint addresses[], MPI_Datatype datatypes[]) {
  small_contents_of(datatype);
  type_get_contents_c(datatype, max_integers, max_addresses, 0, max_datatypes, integers, addresses, nullptr,
                      datatypes);
}

void type_get_contents_c(MPI_Datatype datatype, MPI_Count max_integers, MPI_Count max_addresses,
                         MPI_Count max_large_counts, MPI_Count max_datatypes, int integers[],
                         MPI_Aint addresses[], MPI_Count large_counts[], MPI_Datatype datatypes[]) {
  const Datatype& type = Handles<Datatype>::get(datatype);
  if (type.is_predefined) fail(MPI_ERR_TYPE, "{} is predefined, and so has no contents", type.name);
  const Contents& contents = type.definition->contents;
  check_room(integers, max_integers, std::ssize(contents.integers), "integers");
  check_room(addresses, max_addresses, std::ssize(contents.addresses), "addresses");
  check_room(large_counts, max_large_counts, std::ssize(contents.large_counts), "large_counts");
  check_room(datatypes, max_datatypes, std::ssize(contents.datatypes), "datatypes");
  std::ranges::copy(contents.integers, integers);
  std::ranges::copy(contents.addresses, addresses);
  std::ranges::copy(contents.large_counts, large_counts);
  for (const auto& old : contents.datatypes) *datatypes++ = Handles<Datatype>::share(*old);
}

void type_get_name(MPI_Datatype datatype, char* type_name, int* resultlen) {
  std::string_view name = "MPI_DATATYPE_NULL";
  if (datatype != MPI_DATATYPE_NULL) name = Handles<Datatype>::get(datatype).name;
  *resultlen = copy_text(name, type_name, MPI_MAX_OBJECT_NAME);
}

void type_set_name(MPI_Datatype datatype, const char* type_name) {
  std::string& name = Handles<Datatype>::get(datatype).name;
  name.assign(type_name, strnlen(type_name, MPI_MAX_OBJECT_NAME - 1));
  // The standard says that spaces at the end are no part of a name.
  name.erase(name.find_last_not_of(' ') + 1);
}

}  // namespace troupe::mpi
