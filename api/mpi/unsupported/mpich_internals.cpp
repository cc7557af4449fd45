// MPICH's libraries of C++ and Fortran bindings call these functions of MPICH's, and load only if they exist.
// Their callers do not expect an error code, or may ignore one, so each ends the job.
#include "errors/report.hpp"
#include "support/entry_point.hpp"

namespace {

[[noreturn]] void refuse_internal(const char* function, const char* feature) {
  troupe::mpi::end_process(fmt::format("{}: Troupe's MPI library does not implement {}", function, feature),
                           1);
}

}  // namespace

// NOLINTBEGIN
#define TROUPE_MPI_REFUSE(name, feature) \
  MPI_EXPORT void name() { refuse_internal(#name, feature); }

TROUPE_MPI_REFUSE(MPII_Op_set_cxx, "MPI::Op::Init; use the C function")
TROUPE_MPI_REFUSE(MPII_Errhandler_set_cxx, "MPI::Comm::Create_errhandler; use the C function")
TROUPE_MPI_REFUSE(MPII_Keyval_set_proxy, "keyvals in Fortran or in the MPI:: classes; use the C function")
TROUPE_MPI_REFUSE(MPII_Comm_get_attr, "attributes in Fortran")
TROUPE_MPI_REFUSE(MPII_Comm_set_attr, "attributes in Fortran")
TROUPE_MPI_REFUSE(MPII_Type_get_attr, "attributes in Fortran")
TROUPE_MPI_REFUSE(MPII_Type_set_attr, "attributes in Fortran")
TROUPE_MPI_REFUSE(MPII_Win_get_attr, "windows")
TROUPE_MPI_REFUSE(MPII_Win_set_attr, "windows")
TROUPE_MPI_REFUSE(MPII_Grequest_set_lang_f77, "generalized requests in Fortran")

TROUPE_MPI_REFUSE(MPIR_Err_create_code, "MPICH's internal error reports")
TROUPE_MPI_REFUSE(MPIR_Err_return_comm, "MPICH's internal error reports")
TROUPE_MPI_REFUSE(MPIR_Err_return_comm_create_from_group, "MPICH's internal error reports")
TROUPE_MPI_REFUSE(MPIR_Err_return_group, "MPICH's internal error reports")
TROUPE_MPI_REFUSE(MPIR_Err_return_session, "MPICH's internal error reports")
TROUPE_MPI_REFUSE(MPIR_Err_return_session_init, "MPICH's internal error reports")
TROUPE_MPI_REFUSE(MPIR_Err_return_win, "MPICH's internal error reports")

TROUPE_MPI_REFUSE(QMPI_Get_calling_address, "MPICH's QMPI interface for tools")
TROUPE_MPI_REFUSE(QMPI_Get_function, "MPICH's QMPI interface for tools")
TROUPE_MPI_REFUSE(QMPI_Get_tool_storage, "MPICH's QMPI interface for tools")
TROUPE_MPI_REFUSE(QMPI_Register_function, "MPICH's QMPI interface for tools")
TROUPE_MPI_REFUSE(QMPI_Register_tool_name, "MPICH's QMPI interface for tools")
TROUPE_MPI_REFUSE(QMPI_Register_tool_storage, "MPICH's QMPI interface for tools")

// These extensions return a value, for which a program would mistake an error code.
TROUPE_MPI_REFUSE(MPIX_Async_get_state, "this function")
TROUPE_MPI_REFUSE(PMPIX_Async_get_state, "this function")
TROUPE_MPI_REFUSE(MPIX_Request_is_complete, "this function")
TROUPE_MPI_REFUSE(PMPIX_Request_is_complete, "this function")
// NOLINTEND
