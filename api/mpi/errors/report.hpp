// Turns the exception that an MPI function has thrown into a call of an error handler, and an error code.
#pragma once

#include <mpi.h>

#include <exception>
#include <memory>
#include <string>

namespace troupe::mpi {

class Comm;
class ErrorHandler;

/// Thrown by a function that completes requests, since the error belongs to the request's communicator.
struct RequestFailure {
  std::exception_ptr cause;
  /// Null for a generalized request.
  std::shared_ptr<Comm> comm;
  /// The function completes several requests, and so returns MPI_ERR_IN_STATUS.
  bool is_in_status = false;
};

/// Call this while handling the exception. `comm` may be invalid or null. Returns the code for `function` to
/// return, unless the handler ends the job.
[[gnu::cold]] int report_error(const char* function, MPI_Comm comm);
/// The same for the functions on files, whose errors are not fatal by default.
[[gnu::cold]] int report_file_error(const char* function);
/// The same for the tools interface, whose functions never call a handler.
[[gnu::cold]] int return_error(const char* function);
/// Reports the error of a call whose request the program no longer has. No function can return that error, so
/// it ends the job if the communicator's errors are fatal, and is otherwise left to the communicator's next
/// call.
void report_background_error(const char* function, const std::exception_ptr& error, Comm& comm);

/// Returns the error's code, and makes its message the code's text.
int code_of(const std::exception_ptr& error);

/// A null `handler` is the default, which is fatal.
void call_handler(const ErrorHandler* handler, MPI_Comm comm, int code, const std::string& message);

/// Prints the message and exits. The launcher then ends the other ranks. If it does not, their next call
/// fails.
[[noreturn]] void end_process(const std::string& message, int status);

}  // namespace troupe::mpi
