// MPICH's mpicxx links every program to a library with the `MPI::` classes, which the standard has dropped.
// That library loads only if these symbols exist. It calls them to have callbacks run with C++ arguments,
// which this library cannot do, and they have no way to return an error.
#include "errors/report.hpp"
#include "support/entry_point.hpp"

namespace {

[[noreturn]] void refuse_cxx_callback(const char* function) {
  troupe::mpi::end_process(
      fmt::format("{}: Troupe's MPI library does not implement this function; use the C one", function), 1);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
MPI_EXPORT void MPII_Op_set_cxx() { refuse_cxx_callback("MPI::Op::Init"); }
MPI_EXPORT void MPII_Keyval_set_proxy() { refuse_cxx_callback("MPI::Comm::Create_keyval"); }
MPI_EXPORT void MPII_Errhandler_set_cxx() { refuse_cxx_callback("MPI::Comm::Create_errhandler"); }
// NOLINTEND(readability-identifier-naming)
