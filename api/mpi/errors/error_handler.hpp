// An error handler says what happens when an MPI function fails.
#pragma once

#include <memory>
#include <mutex>

#include "support/handles.hpp"

namespace troupe::mpi {

class ErrorHandler : public Object {
 public:
  static constexpr HandleKind kind{MPI_ERRHANDLER_NULL, MPI_ERR_ARG, "error handler"};

  [[nodiscard]] bool is_fatal() const { return handle == MPI_ERRORS_ARE_FATAL || handle == MPI_ERRORS_ABORT; }

  /// One of these is set, except in the predefined handlers.
  MPI_Comm_errhandler_function* on_comm = nullptr;
  MPI_File_errhandler_function* on_file = nullptr;
};

/// The handler that a communicator has. One thread may set it while another's call fails.
class ErrorHandlerSlot {
 public:
  /// Null until a handler has been set, which stands for the default.
  [[nodiscard]] std::shared_ptr<const ErrorHandler> get() const {
    const std::scoped_lock lock(mutex_);
    return handler_;
  }
  void set(std::shared_ptr<const ErrorHandler> handler) {
    const std::scoped_lock lock(mutex_);
    handler_.swap(handler);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const ErrorHandler> handler_;
};

/// The handler of MPI_FILE_NULL, which gets every error of the functions on files.
ErrorHandlerSlot& file_error_handler();

}  // namespace troupe::mpi
