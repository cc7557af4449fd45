#!/usr/bin/env bash
# Compares the binary interface with that of Debian's MPICH, which ./dev unpacks into $TOOLS.
source "$(dirname "$0")/../support/common.sh"

find_mpich() {
  mpich_header=$(find "$TOOLS/libmpich-dev" -type f -name mpi.h -print -quit 2>/dev/null || true)
  mpich_library=$(find "$TOOLS/libmpich12" -name libmpich.so.12 -print -quit 2>/dev/null || true)
  [[ $mpich_header && $mpich_library ]] || skip "./dev test could not download libmpich-dev and libmpich12"
}

preprocess() { "$CXX" -x c++ -E -P -I"$GENERATED_FOLDER" "$@" "$HEADER_FOLDER/mpi.h"; }

# MPICH 4.0 defines the names on the first line as MPI_DATATYPE_NULL, if at all. It leaves out the `const` of the
# arrays that the functions on the last line only read, and it lacks the other names.
without_known_differences() {
  grep -vxE -e 'MPIX_BFLOAT16|MPI_(COMPLEX4|INTEGER16|LOGICAL[0-9]+|REAL2)' \
    -e 'P?MPI(X_Comm_ack_failed|X_Comm_get_failed|_Status_set_elements_c)' \
    -e 'MPI_(BUFFER_AUTOMATIC|COMBINER_VALUE_INDEX|COMM_TYPE_RESOURCE_GUIDED|ERR_ABI|ERR_ERRHANDLER)' \
    -e 'P?MPI_(Abi_.*|.*_(to|from)int|Buffer_i?flush|(Comm|Session)_.*_buffer(_c)?|Get_hw_resource_info)' \
    -e 'P?MPI_(Remove_error_.*|Request_get_status_.*|Status_[gs]et_(source|tag|error)|Type_get_value_index)' \
    -e 'P?MPIX_(Op_create_x|User_function_x|Destructor_function)' \
    -e 'P?MPI_(Pready_list|Type_hindexed|Type_struct)'
}

# The header's guard has no value, and MPICH may be for a later version of the standard.
constants() {
  preprocess -dM | sed -nE 's/^#define (MPIX?_\w+) .*/\1/p' | grep -vxE 'MPI_(INCLUDED|VERSION|SUBVERSION)' | sort
}

# The names that are left after preprocessing are those of types, functions and variables, and a status's fields.
declarations() { preprocess | grep -oE '\bP?MPI[XR]?_\w+' | grep -vxE 'MPI_(SOURCE|TAG|ERROR)' | sort -u; }

exports_of() { nm --dynamic --defined-only "$1" | awk '$3 ~ /^P?MPI[XR]?_/ { print $3 }' | sort; }

# Prints a program that describes each name. A mangled type spells out a prototype in the underlying types.
write_describer() {
  cat <<'PROGRAM'
#include <mpi.h>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <typeinfo>
int MPIR_Dup_fn(int, int, void*, void*, void*, int*) { return 0; }
#define TYPE(id) std::printf("%s %s\n", #id, typeid(__typeof__(id)*).name());
#define VALUE(id) std::printf("%s %s %jd\n", #id, typeid(+(id)).name(), number((std::intptr_t)(id)));
#define FIELD(id) std::printf("%s at %zu of %zu\n", #id, offsetof(MPI_Status, id), sizeof(MPI_Status));
std::intmax_t number(std::intptr_t value) { return value == (std::intptr_t)&MPIR_Dup_fn ? -999 : value; }
int main() {
FIELD(MPI_SOURCE) FIELD(MPI_TAG) FIELD(MPI_ERROR)
PROGRAM
  constants | without_known_differences | sed 's/.*/VALUE(&)/'
  declarations | without_known_differences | sed 's/.*/TYPE(&)/'
  echo '}'
}

describe() {
  expect_status 0 "$CXX" -w -DMPICH_SKIP_MPICXX "$@" describe.cpp -o describe
  ./describe
}

test_every_constant_type_and_prototype_is_as_in_mpich() {
  find_mpich
  write_describer >describe.cpp
  describe -I"$HEADER_FOLDER" -I"$GENERATED_FOLDER" >ours
  describe -I"$(dirname "$mpich_header")" >theirs
  for line in "MPI_COMM_WORLD i 1140850688" "MPI_Aint Pl" "PMPI_Send PFiPKviiiiiE"; do expect_in ours "$line"; done
  diff ours theirs >out || fail "the headers differ"
}

test_every_function_of_mpich_is_exported() {
  find_mpich
  exports_of "$mpich_library" | comm -23 - <(exports_of "$LIBRARY") >out
  [[ ! -s out ]] || fail "$(wc -l <out) names are missing"
}

# A program that MPICH's mpicxx or mpifort has built loads one of these libraries too, which call into MPICH.
test_mpichs_cxx_and_fortran_libraries_find_all_that_they_need() {
  find_mpich
  for bindings in libmpichcxx.so.12 libmpichfort.so.12; do
    expect_status 0 troupe mpi -- ldd -r "$(dirname "$mpich_library")/$bindings"
    expect_in out "$(basename "$(dirname "$LIBRARY")")/libmpi.so.12"
    ! grep -E 'undefined symbol: P?MPI' out err || fail "$bindings lacks names"
  done
}

test_the_header_is_plain_c_and_cxx() {
  local flags=(-fsyntax-only -Wall -Wextra -Wpedantic -Werror -I"$HEADER_FOLDER" -I"$GENERATED_FOLDER")
  expect_status 0 "$CC" -x c -std=c89 "${flags[@]}" - <<<'#include <mpi.h>'
  expect_status 0 "$CXX" -x c++ -std=c++98 "${flags[@]}" - <<<'#include <mpi.h>'
}

run_test "$@"
