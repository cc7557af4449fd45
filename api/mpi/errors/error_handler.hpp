// An error handler says what happens when an MPI function fails.
#pragma once

#include <memory>
#include <mutex>

#include "support/handles.hpp"

namespace troupe::mpi {

class ErrorHandler : public Object {
 public:
  static constexpr HandleKind kind{MPI_ERRHANDLER_NULL, MPI_ERR_ARG, "error handler"};

  /// Null in the predefined handlers.
  MPI_Comm_errhandler_function* function = nullptr;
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

}  // namespace troupe::mpi
