// The library's error codes and their texts. A code is its own class, so that a program may compare it with a
// constant.
#pragma once

#include <string>

namespace troupe::mpi {

/// Makes `message` the text that MPI_Error_string gives this thread for the code, until the thread's next
/// such error.
void remember_error(int code, const std::string& message);
std::string error_text(int code);

/// Points to the value of the attribute MPI_LASTUSEDCODE.
const int* last_used_code();

}  // namespace troupe::mpi
