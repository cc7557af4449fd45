// Finds the datatype for a number that is described as in Fortran: by its decimal precision and range, or its
// size.
#include <cfloat>
#include <map>

#include "datatypes/definition.hpp"
#include "datatypes/functions.hpp"

namespace troupe::mpi {
namespace {

struct IntegerKind {
  int range;
  MPI_Datatype integer;
};

struct RealKind {
  int precision;
  int range;
  MPI_Datatype real;
  MPI_Datatype complex;
};

constexpr IntegerKind integer_kinds[] = {
    {2, MPI_INTEGER1}, {4, MPI_INTEGER2}, {9, MPI_INTEGER4}, {18, MPI_INTEGER8}, {38, MPI_INTEGER16}};

constexpr RealKind real_kinds[] = {{6, 37, MPI_REAL4, MPI_COMPLEX8},
                                   {15, 307, MPI_REAL8, MPI_COMPLEX16},
                                   {LDBL_DIG, -LDBL_MIN_10_EXP, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX},
                                   {33, 4931, MPI_REAL16, MPI_COMPLEX32}};

/// MPI_UNDEFINED is negative, so every kind satisfies it.
const RealKind& real_kind(int precision, int range) {
  if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED) {
    fail(MPI_ERR_ARG, "the precision and the range are both MPI_UNDEFINED");
  }
  for (const RealKind& kind : real_kinds) {
    if (precision <= kind.precision && range <= kind.range) return kind;
  }
  fail(MPI_ERR_ARG, "no floating-point type has the precision {} and the range {}", precision, range);
}

/// The program cannot free these datatypes, so the same arguments must give the same handle.
MPI_Datatype kind_datatype(int combiner, std::initializer_list<int> arguments, MPI_Datatype basic) {
  static std::mutex mutex;
  // This is never destroyed, because a program may call MPI from the destructors of its own static objects.
  static auto& handles = *new std::map<std::pair<int, std::vector<int>>, MPI_Datatype>;
  const std::scoped_lock lock(mutex);
  MPI_Datatype& handle = handles[{combiner, arguments}];
  if (handle == 0) {
    Contents contents(combiner);
    contents.add_integers(arguments);
    handle = add_datatype(std::move(contents), type_map_of(basic));
    type_commit(&handle);
  }
  return handle;
}

std::vector<MPI_Datatype> datatypes_in_class(int typeclass) {
  switch (typeclass) {
    case MPI_TYPECLASS_INTEGER:
      return {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16};
    case MPI_TYPECLASS_REAL: return {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16};
    case MPI_TYPECLASS_COMPLEX: return {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32};
    default:
      fail(MPI_ERR_ARG, "typeclass is {}, but must be MPI_TYPECLASS_INTEGER, _REAL or _COMPLEX", typeclass);
  }
}

}  // namespace

void type_create_f90_integer(int range, MPI_Datatype* newtype) {
  const auto* const kind = std::ranges::lower_bound(integer_kinds, range, {}, &IntegerKind::range);
  if (kind == std::end(integer_kinds)) fail(MPI_ERR_ARG, "no integer type has the range {}", range);
  *newtype = kind_datatype(MPI_COMBINER_F90_INTEGER, {range}, kind->integer);
}

void type_create_f90_real(int precision, int range, MPI_Datatype* newtype) {
  *newtype = kind_datatype(MPI_COMBINER_F90_REAL, {precision, range}, real_kind(precision, range).real);
}

void type_create_f90_complex(int precision, int range, MPI_Datatype* newtype) {
  *newtype = kind_datatype(MPI_COMBINER_F90_COMPLEX, {precision, range}, real_kind(precision, range).complex);
}

void type_match_size(int typeclass, int size, MPI_Datatype* datatype) {
  for (const MPI_Datatype candidate : datatypes_in_class(typeclass)) {
    if (type_map_of(candidate).size() != size) continue;
    *datatype = candidate;
    return;
  }
  fail(MPI_ERR_ARG, "size is {}, but no datatype of this class has that size", size);
}

}  // namespace troupe::mpi
