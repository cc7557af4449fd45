// The functions of MPI 5.0 that describe the binary interface, and that turn handles into integers.
#include <bit>
#include <cstring>

#include "environment/functions.hpp"
#include "info/info.hpp"

namespace troupe::mpi {
namespace {

[[noreturn]] void refuse_fortran_settings() {
  fail(MPI_ERR_ABI, "the Fortran types are already set, to those of gfortran");
}

}  // namespace

// -1 says that this is not the standard's own binary interface. mpi4py chooses its module by that.
void abi_get_version(int* abi_major, int* abi_minor) { *abi_major = *abi_minor = -1; }

void abi_get_info(MPI_Info* info) {
  *info = add_info();
  set_info_value(*info, "mpi_aint_size", std::to_string(sizeof(MPI_Aint)));
  set_info_value(*info, "mpi_count_size", std::to_string(sizeof(MPI_Count)));
  set_info_value(*info, "mpi_offset_size", std::to_string(sizeof(MPI_Offset)));
}

void abi_get_fortran_info(MPI_Info* info) {
  *info = add_info();
  for (const char* type : {"logical", "integer", "real"})
    set_info_value(*info, fmt::format("mpi_{}_size", type), "4");
  set_info_value(*info, "mpi_double_precision_size", "8");
  for (const char* type : {"logical1", "logical2", "logical4", "logical8", "logical16", "integer1",
                           "integer2", "integer4", "integer8", "integer16", "real2", "real4", "real8",
                           "real16", "complex4", "complex8", "complex16", "complex32", "double_complex"})
    set_info_value(*info, fmt::format("mpi_{}_supported", type), "true");
}

void abi_get_fortran_booleans(int logical_size, void* logical_true, void* logical_false, int* is_set) {
  require_pointer(logical_true, "logical_true");
  require_pointer(logical_false, "logical_false");
  if (logical_size < 1 || logical_size > 16 || !std::has_single_bit(static_cast<unsigned>(logical_size)))
    fail(MPI_ERR_ARG, "logical_size is {}, but must be 1, 2, 4, 8 or 16", logical_size);
  std::memset(logical_false, 0, logical_size);
  std::memset(logical_true, 0, logical_size);
  static_cast<char*>(logical_true)[std::endian::native == std::endian::little ? 0 : logical_size - 1] = 1;
  *is_set = 1;
}

void abi_set_fortran_info(MPI_Info /*info*/) { refuse_fortran_settings(); }
void abi_set_fortran_booleans(int /*logical_size*/, void* /*logical_true*/, void* /*logical_false*/) {
  refuse_fortran_settings();
}

// No file can be opened, so MPI_FILE_NULL is the only handle of its kind. The others are already integers.
int file_toint(MPI_File /*handle*/) { return 0; }
MPI_File file_fromint(int /*value*/) { return MPI_FILE_NULL; }

#define TROUPE_MPI_INTEGER_HANDLE(kind)           \
  int kind##_toint(int handle) { return handle; } \
  int kind##_fromint(int value) { return value; }

TROUPE_MPI_INTEGER_HANDLE(comm)
TROUPE_MPI_INTEGER_HANDLE(errhandler)
TROUPE_MPI_INTEGER_HANDLE(group)
TROUPE_MPI_INTEGER_HANDLE(info)
TROUPE_MPI_INTEGER_HANDLE(message)
TROUPE_MPI_INTEGER_HANDLE(op)
TROUPE_MPI_INTEGER_HANDLE(request)
TROUPE_MPI_INTEGER_HANDLE(session)
TROUPE_MPI_INTEGER_HANDLE(type)
TROUPE_MPI_INTEGER_HANDLE(win)

}  // namespace troupe::mpi
