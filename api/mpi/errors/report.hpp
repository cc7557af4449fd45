// Turns the exception that an MPI function has thrown into a call of an error handler, and an error code.
#pragma once

#include <mpi.h>

namespace troupe::mpi {

/// Call this while handling the exception. `comm` may be invalid or null. Returns the code for `function` to
/// return, unless the handler ends the job.
[[gnu::cold]] int report_error(const char* function, MPI_Comm comm);
/// The same for the functions on files, whose errors are not fatal by default.
[[gnu::cold]] int report_file_error(const char* function);

}  // namespace troupe::mpi
