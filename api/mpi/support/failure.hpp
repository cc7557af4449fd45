// The exception by which the library's code reports an MPI error. An entry point catches it, and calls the
// error handler (errors/report.hpp).
#pragma once

#include <fmt/core.h>
#include <mpi.h>

#include <stdexcept>
#include <string>

namespace troupe::mpi {

class Failure : public std::runtime_error {
 public:
  Failure(int error_code, const std::string& what) : std::runtime_error(what), code(error_code) {}

  /// An error class, or whatever code one of the program's callbacks has returned.
  int code;
};

/// Throws a `Failure`. The message need not name the MPI function, since the entry point adds that. This is
/// kept out of line and formats its own message, so that a call with good arguments pays nothing for error
/// text.
template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void fail(int code, fmt::format_string<Values...> message,
                                                 Values... values) {
  throw Failure(code, fmt::format(message, std::move(values)...));
}

[[noreturn]] inline void throw_unsupported() {
  fail(MPI_ERR_UNSUPPORTED_OPERATION, "Troupe's MPI library does not implement this function");
}

/// Throws unless one of the program's callbacks, which `callback` names, has returned MPI_SUCCESS.
inline void check_callback(int code, const char* callback) {
  if (code != MPI_SUCCESS) fail(code, "the program's {} function returned the error {}", callback, code);
}

}  // namespace troupe::mpi
