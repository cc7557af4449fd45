// The library has no Fortran bindings, but C libraries that have their own call these conversions.
#include <cstring>

#include "support/entry_point.hpp"
#include "unsupported/functions.hpp"

namespace troupe::mpi {
namespace {

static_assert(sizeof(MPI_Status) == MPI_F_STATUS_SIZE * sizeof(MPI_Fint));

void check_convertible(const MPI_Status* c_status, const MPI_Fint* f_status) {
  if (c_status == MPI_STATUS_IGNORE) fail(MPI_ERR_ARG, "c_status is MPI_STATUS_IGNORE");
  if (f_status == MPI_F_STATUS_IGNORE || f_status == MPI_F_STATUSES_IGNORE)
    fail(MPI_ERR_ARG, "f_status is MPI_F_STATUS_IGNORE or MPI_F_STATUSES_IGNORE");
}

}  // namespace

// No file can be opened, so MPI_FILE_NULL is the only handle to convert.
MPI_Fint file_c2f(MPI_File /*file*/) { return 0; }
MPI_File file_f2c(MPI_Fint /*file*/) { return MPI_FILE_NULL; }

void status_c2f(const MPI_Status* c_status, MPI_Fint* f_status) {
  check_convertible(c_status, f_status);
  std::memcpy(f_status, c_status, sizeof *c_status);
}

void status_f2c(const MPI_Fint* f_status, MPI_Status* c_status) {
  check_convertible(c_status, f_status);
  std::memcpy(c_status, f_status, sizeof *c_status);
}

}  // namespace troupe::mpi

// The other conversions are macros in mpi.h. MPICH 5 also has them as functions, which a program may call.
// The parentheses around a name keep its macro from expanding.
// NOLINTBEGIN
#define TROUPE_MPI_IDENTITY(name)                        \
  MPI_EXPORT int(P##name)(int handle) { return handle; } \
  MPI_EXPORT [[gnu::weak, gnu::alias("P" #name)]] int(name)(int handle);
#define TROUPE_MPI_CONVERSIONS(kind) \
  TROUPE_MPI_IDENTITY(MPI_##kind##_c2f) TROUPE_MPI_IDENTITY(MPI_##kind##_f2c)

TROUPE_MPI_CONVERSIONS(Comm)
TROUPE_MPI_CONVERSIONS(Errhandler)
TROUPE_MPI_CONVERSIONS(Group)
TROUPE_MPI_CONVERSIONS(Info)
TROUPE_MPI_CONVERSIONS(Message)
TROUPE_MPI_CONVERSIONS(Op)
TROUPE_MPI_CONVERSIONS(Request)
TROUPE_MPI_CONVERSIONS(Session)
TROUPE_MPI_CONVERSIONS(Type)
TROUPE_MPI_CONVERSIONS(Win)
// NOLINTEND
