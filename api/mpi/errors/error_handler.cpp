#include "errors/error_handler.hpp"

#include "communicators/comm.hpp"
#include "errors/error_codes.hpp"
#include "errors/functions.hpp"
#include "errors/report.hpp"

namespace troupe::mpi {
namespace {

[[gnu::constructor]] void add_predefined_handlers() {
  for (const MPI_Errhandler handle : {MPI_ERRORS_ARE_FATAL, MPI_ERRORS_RETURN, MPI_ERRORS_ABORT})
    Handles<ErrorHandler>::add_predefined(handle, std::make_unique<ErrorHandler>());
}

MPI_Errhandler share_handler(const ErrorHandlerSlot& slot, MPI_Errhandler by_default) {
  const std::shared_ptr<const ErrorHandler> handler = slot.get();
  return handler ? Handles<ErrorHandler>::share(*handler) : by_default;
}

void require_null_file(MPI_File file) {
  if (file != MPI_FILE_NULL) fail(MPI_ERR_FILE, "the file is not valid");
}

std::string raised_text(int code) {
  return fmt::format("the program raised the error {}: {}", code, error_text(code));
}

}  // namespace

ErrorHandlerSlot& file_error_handler() {
  static auto* const slot = new ErrorHandlerSlot;
  return *slot;
}

void comm_create_errhandler(MPI_Comm_errhandler_function* function, MPI_Errhandler* errhandler) {
  *errhandler = Handles<ErrorHandler>::add(std::make_unique<ErrorHandler>());
  Handles<ErrorHandler>::get(*errhandler).on_comm = function;
}

void file_create_errhandler(MPI_File_errhandler_function* function, MPI_Errhandler* errhandler) {
  *errhandler = Handles<ErrorHandler>::add(std::make_unique<ErrorHandler>());
  Handles<ErrorHandler>::get(*errhandler).on_file = function;
}

void comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler) {
  ErrorHandler& handler = Handles<ErrorHandler>::get(errhandler);
  if (handler.on_file != nullptr) fail(MPI_ERR_ARG, "the error handler is for files");
  // mpi4py sets the handler of a communicator whose MPI_Comm_idup has not finished.
  Handles<Comm>::get(comm).error_handler.set(retain(handler));
}

void file_set_errhandler(MPI_File file, MPI_Errhandler errhandler) {
  require_null_file(file);
  ErrorHandler& handler = Handles<ErrorHandler>::get(errhandler);
  if (handler.on_comm != nullptr) fail(MPI_ERR_ARG, "the error handler is for communicators");
  file_error_handler().set(retain(handler));
}

void comm_get_errhandler(MPI_Comm comm, MPI_Errhandler* errhandler) {
  *errhandler = share_handler(get_comm(comm).error_handler, MPI_ERRORS_ARE_FATAL);
}

void file_get_errhandler(MPI_File file, MPI_Errhandler* errhandler) {
  require_null_file(file);
  *errhandler = share_handler(file_error_handler(), MPI_ERRORS_RETURN);
}

void comm_call_errhandler(MPI_Comm comm, int errorcode) {
  call_handler(get_comm(comm).error_handler.get().get(), comm, errorcode, raised_text(errorcode));
}

void file_call_errhandler(MPI_File file, int errorcode) {
  require_null_file(file);
  if (const auto handler = file_error_handler().get())
    call_handler(handler.get(), MPI_COMM_NULL, errorcode, raised_text(errorcode));
}

void errhandler_free(MPI_Errhandler* errhandler) { Handles<ErrorHandler>::free(errhandler); }

void errhandler_create(MPI_Comm_errhandler_function* function, MPI_Errhandler* errhandler) {
  comm_create_errhandler(function, errhandler);
}
void errhandler_set(MPI_Comm comm, MPI_Errhandler errhandler) { comm_set_errhandler(comm, errhandler); }
void errhandler_get(MPI_Comm comm, MPI_Errhandler* errhandler) { comm_get_errhandler(comm, errhandler); }

}  // namespace troupe::mpi
