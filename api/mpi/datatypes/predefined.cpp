// The datatypes that mpi.h names. They are added when the library loads.
#include "datatypes/definition.hpp"
#include "datatypes/functions.hpp"

namespace troupe::mpi {
namespace {

struct BasicType {
  MPI_Datatype handle;
  const char* name;
  Encoding encoding;
  /// 2 for a complex number.
  std::size_t numbers = 1;
  /// The size in external32, if that differs.
  std::size_t external_size = 0;
};

struct PairType {
  MPI_Datatype handle;
  const char* name;
  MPI_Datatype value;
  MPI_Datatype index;
};

#define NAMED(handle) handle, #handle

constexpr BasicType basic_types[] = {
    {NAMED(MPI_BYTE), Encoding::unsigned_integer},
    {NAMED(MPI_PACKED), Encoding::unsigned_integer},
    {NAMED(MPI_CHAR), Encoding::unsigned_integer},
    {NAMED(MPI_WCHAR), Encoding::unsigned_integer, 1, 2},
    {NAMED(MPI_SIGNED_CHAR), Encoding::signed_integer},
    {NAMED(MPI_SHORT), Encoding::signed_integer},
    {NAMED(MPI_INT), Encoding::signed_integer},
    {NAMED(MPI_LONG), Encoding::signed_integer, 1, 4},
    {NAMED(MPI_LONG_LONG_INT), Encoding::signed_integer},
    {NAMED(MPI_UNSIGNED_CHAR), Encoding::unsigned_integer},
    {NAMED(MPI_UNSIGNED_SHORT), Encoding::unsigned_integer},
    {NAMED(MPI_UNSIGNED), Encoding::unsigned_integer},
    {NAMED(MPI_UNSIGNED_LONG), Encoding::unsigned_integer, 1, 4},
    {NAMED(MPI_UNSIGNED_LONG_LONG), Encoding::unsigned_integer},
    {NAMED(MPI_INT8_T), Encoding::signed_integer},
    {NAMED(MPI_INT16_T), Encoding::signed_integer},
    {NAMED(MPI_INT32_T), Encoding::signed_integer},
    {NAMED(MPI_INT64_T), Encoding::signed_integer},
    {NAMED(MPI_UINT8_T), Encoding::unsigned_integer},
    {NAMED(MPI_UINT16_T), Encoding::unsigned_integer},
    {NAMED(MPI_UINT32_T), Encoding::unsigned_integer},
    {NAMED(MPI_UINT64_T), Encoding::unsigned_integer},
    {NAMED(MPI_AINT), Encoding::signed_integer},
    {NAMED(MPI_OFFSET), Encoding::signed_integer},
    {NAMED(MPI_COUNT), Encoding::signed_integer},
    {NAMED(MPIX_C_FLOAT16), Encoding::ieee_float},
    {NAMED(MPIX_BFLOAT16), Encoding::ieee_float},
    {NAMED(MPI_FLOAT), Encoding::ieee_float},
    {NAMED(MPI_DOUBLE), Encoding::ieee_float},
    {NAMED(MPI_LONG_DOUBLE), Encoding::long_double},
    {NAMED(MPI_C_BOOL), Encoding::unsigned_integer},
    {MPI_C_FLOAT_COMPLEX, "MPI_C_COMPLEX", Encoding::ieee_float, 2},
    {NAMED(MPI_C_DOUBLE_COMPLEX), Encoding::ieee_float, 2},
    {NAMED(MPI_C_LONG_DOUBLE_COMPLEX), Encoding::long_double, 2},
    {NAMED(MPI_CXX_BOOL), Encoding::unsigned_integer},
    {NAMED(MPI_CXX_FLOAT_COMPLEX), Encoding::ieee_float, 2},
    {NAMED(MPI_CXX_DOUBLE_COMPLEX), Encoding::ieee_float, 2},
    {NAMED(MPI_CXX_LONG_DOUBLE_COMPLEX), Encoding::long_double, 2},
    {NAMED(MPI_CHARACTER), Encoding::unsigned_integer},
    {NAMED(MPI_LOGICAL), Encoding::signed_integer},
    {NAMED(MPI_LOGICAL1), Encoding::signed_integer},
    {NAMED(MPI_LOGICAL2), Encoding::signed_integer},
    {NAMED(MPI_LOGICAL4), Encoding::signed_integer},
    {NAMED(MPI_LOGICAL8), Encoding::signed_integer},
    {NAMED(MPI_LOGICAL16), Encoding::signed_integer},
    {NAMED(MPI_INTEGER), Encoding::signed_integer},
    {NAMED(MPI_INTEGER1), Encoding::signed_integer},
    {NAMED(MPI_INTEGER2), Encoding::signed_integer},
    {NAMED(MPI_INTEGER4), Encoding::signed_integer},
    {NAMED(MPI_INTEGER8), Encoding::signed_integer},
    {NAMED(MPI_INTEGER16), Encoding::signed_integer},
    {NAMED(MPI_REAL), Encoding::ieee_float},
    {NAMED(MPI_DOUBLE_PRECISION), Encoding::ieee_float},
    {NAMED(MPI_REAL2), Encoding::ieee_float},
    {NAMED(MPI_REAL4), Encoding::ieee_float},
    {NAMED(MPI_REAL8), Encoding::ieee_float},
    {NAMED(MPI_REAL16), Encoding::ieee_float},
    {NAMED(MPI_COMPLEX), Encoding::ieee_float, 2},
    {NAMED(MPI_DOUBLE_COMPLEX), Encoding::ieee_float, 2},
    {NAMED(MPI_COMPLEX4), Encoding::ieee_float, 2},
    {NAMED(MPI_COMPLEX8), Encoding::ieee_float, 2},
    {NAMED(MPI_COMPLEX16), Encoding::ieee_float, 2},
    {NAMED(MPI_COMPLEX32), Encoding::ieee_float, 2},
};

/// The first five must be in the order of their handles, for `Handles::add_predefined`.
constexpr PairType pair_types[] = {
    {NAMED(MPI_FLOAT_INT), MPI_FLOAT, MPI_INT},
    {NAMED(MPI_DOUBLE_INT), MPI_DOUBLE, MPI_INT},
    {NAMED(MPI_LONG_INT), MPI_LONG, MPI_INT},
    {NAMED(MPI_SHORT_INT), MPI_SHORT, MPI_INT},
    {NAMED(MPI_LONG_DOUBLE_INT), MPI_LONG_DOUBLE, MPI_INT},
    {NAMED(MPI_2INT), MPI_INT, MPI_INT},
    {NAMED(MPI_2INTEGER), MPI_INTEGER, MPI_INTEGER},
    {NAMED(MPI_2REAL), MPI_REAL, MPI_REAL},
    {NAMED(MPI_2DOUBLE_PRECISION), MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION},
};

#undef NAMED

TypeMap map_of_basic(const BasicType& type) {
  const std::size_t size = type.handle >> 8 & 0xff;
  const Sequence element{.size = size,
                         .external_size = type.external_size != 0 ? type.external_size : size,
                         .elements = 1,
                         .numbers = type.numbers,
                         .encoding = type.encoding};
  const Bounds bounds{{0, Bound::Origin::data}, {static_cast<MPI_Aint>(size), Bound::Origin::data}};
  return {.layout = {.block_size = size},
          .signature = {1, std::make_shared<Sequence>(element)},
          .bounds = bounds,
          .true_bounds = bounds,
          .alignment = static_cast<MPI_Aint>(size / type.numbers)};
}

TypeMap map_of_pair(const PairType& type) {
  const TypeMap& value = type_map_of(type.value);
  const TypeMap& index = type_map_of(type.index);
  TypeMapBuilder builder;
  builder.add(value, 0);
  builder.add(index, std::max(value.size(), index.alignment));
  builder.pad();
  return builder.finish();
}

void add_named(MPI_Datatype handle, const char* name, TypeMap map) {
  map.element = handle;
  auto type = std::make_unique<Datatype>(Definition{Contents(MPI_COMBINER_NAMED), std::move(map)});
  type->name = name;
  type->is_committed = true;
  Handles<Datatype>::add_predefined(handle, std::move(type));
}

[[gnu::constructor]] void add_predefined_datatypes() {
  for (const BasicType& type : basic_types) add_named(type.handle, type.name, map_of_basic(type));
  for (const PairType& type : pair_types) add_named(type.handle, type.name, map_of_pair(type));
  add_named(MPI_LB, "MPI_LB", {.bounds = {{0, Bound::Origin::marker}, {0, Bound::Origin::data}}});
  add_named(MPI_UB, "MPI_UB", {.bounds = {{0, Bound::Origin::data}, {0, Bound::Origin::marker}}});
}

}  // namespace

void type_get_value_index(MPI_Datatype value_type, MPI_Datatype index_type, MPI_Datatype* pair_type) {
  for (const MPI_Datatype handle : {value_type, index_type}) Handles<Datatype>::get(handle);
  *pair_type = MPI_DATATYPE_NULL;
  for (const PairType& pair : pair_types) {
    if (pair.value == value_type && pair.index == index_type) *pair_type = pair.handle;
  }
}

}  // namespace troupe::mpi
