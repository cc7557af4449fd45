#include "errors/report.hpp"

#include <cstdio>
#include <cstdlib>
#include <thread>

#include "communicators/comm.hpp"
#include "environment/state.hpp"
#include "errors/error_codes.hpp"

namespace troupe::mpi {
namespace {

struct Diagnosis {
  int code = MPI_ERR_OTHER;
  std::string message;
  std::vector<int> failed_ranks{};
};

int class_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument: return MPI_ERR_ARG;
    case ErrorCode::mismatch: return MPI_ERR_NOT_SAME;
    case ErrorCode::peer_lost:
    case ErrorCode::peer_silent: return MPIX_ERR_PROC_FAILED;
    case ErrorCode::aborted: return MPIX_ERR_REVOKED;
    case ErrorCode::internal: return MPI_ERR_INTERN;
    default: return MPI_ERR_OTHER;
  }
}

// The engine numbers ranks as `comm` does, but the launcher's output numbers them as MPI_COMM_WORLD does.
std::string world_ranks_note(const Comm* comm, const std::vector<int>& ranks) {
  std::string note;
  if (comm == nullptr || !comm->engine) return note;
  for (const int rank : ranks) {
    if (rank < comm->size && comm->members()[rank] != rank)
      note += fmt::format(". Rank {} of this communicator is rank {} of MPI_COMM_WORLD", rank,
                          comm->members()[rank]);
  }
  return note;
}

Diagnosis diagnose(const std::exception_ptr& thrown, const Comm* comm) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure& failure) {
    return {failure.code, failure.what()};
  } catch (const Error& error) {
    const int code = class_of(error.code());
    return {code, error.what() + world_ranks_note(comm, error.culprits()),
            code == MPIX_ERR_PROC_FAILED ? error.culprits() : std::vector<int>()};
  } catch (const std::bad_alloc&) {
    return {MPI_ERR_NO_MEM, "out of memory"};
  } catch (const std::length_error&) {
    return {MPI_ERR_NO_MEM, "out of memory"};
  }
  // Any other exception comes from one of the program's callbacks, and goes on to the program.
}

// An error without a communicator belongs to MPI_COMM_SELF since MPI 4.0, and to MPI_COMM_WORLD before that.
// Programs of both kinds get the handler that they have set.
Comm* default_comm() {
  Comm* const self = Handles<Comm>::find(MPI_COMM_SELF);
  return self != nullptr && self->error_handler.get() ? self : Handles<Comm>::find(MPI_COMM_WORLD);
}

void print(const std::string& message) {
  const std::string rank = process.rank >= 0 ? fmt::format("rank {}: ", process.rank) : "";
  std::fputs(fmt::format("troupe: {}{}\n", rank, message).c_str(), stderr);
}

// `exit` flushes the buffered output of C, C++ and Fortran, in which programs say why they abort. But it also
// runs their destructors, which may wait for ever, so another thread ends the process if that takes long.
[[noreturn]] void exit_soon(int status) {
  const auto exit_later = [status] {
    std::this_thread::sleep_for(std::chrono::seconds(2));
    std::_Exit(status);
  };
  if (process.is_aborting.exchange(true)) exit_later();
  std::thread(exit_later).detach();
  std::exit(status);
}

[[noreturn]] void end_after_error(int code, const std::string& message) {
  std::fflush(stdout);
  print(message);
  // When the first rank exits, a launcher ends the rest and blames that rank. So a rank that only noticed
  // another's fault lets that one exit first, and gives its own report of the fault time to reach the others.
  if (code == MPIX_ERR_PROC_FAILED || code == MPIX_ERR_REVOKED || code == MPI_ERR_NOT_SAME)
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  exit_soon(1);
}

}  // namespace

void end_process(const std::string& message, int status) {
  std::fflush(stdout);
  print(message);
  exit_soon(status);
}

void call_handler(const ErrorHandler* handler, MPI_Comm comm, int code, const std::string& message) {
  if (handler == nullptr || handler->is_fatal()) end_after_error(code, message);
  MPI_File file = MPI_FILE_NULL;
  if (handler->on_comm != nullptr) handler->on_comm(&comm, &code);
  if (handler->on_file != nullptr) handler->on_file(&file, &code);
}

int code_of(const std::exception_ptr& error) {
  const Diagnosis diagnosis = diagnose(error, nullptr);
  remember_error(diagnosis.code, diagnosis.message);
  return diagnosis.code;
}

int report_error(const char* function, MPI_Comm comm) {
  RequestFailure failure{std::current_exception(), nullptr};
  try {
    throw;
  } catch (const RequestFailure& of_request) {
    failure = of_request;
  } catch (const std::exception&) {
    if (Comm* const named = Handles<Comm>::find(comm)) failure.comm = retain(*named);
  }
  const Diagnosis diagnosis = diagnose(failure.cause, failure.comm.get());
  if (failure.comm) failure.comm->failed_ranks.add(diagnosis.failed_ranks);
  const std::string message = fmt::format("{}: {}", function, diagnosis.message);
  remember_error(diagnosis.code, message);
  if (failure.is_in_status) remember_error(MPI_ERR_IN_STATUS, message);

  const Comm* const owner = failure.comm ? failure.comm.get() : default_comm();
  if (owner == nullptr) end_after_error(diagnosis.code, message);
  call_handler(owner->error_handler.get().get(), owner->handle, diagnosis.code, message);
  return failure.is_in_status ? MPI_ERR_IN_STATUS : diagnosis.code;
}

int return_error(const char* function) {
  const Diagnosis diagnosis = diagnose(std::current_exception(), nullptr);
  remember_error(diagnosis.code, fmt::format("{}: {}", function, diagnosis.message));
  return diagnosis.code;
}

int report_file_error(const char* function) {
  const int code = return_error(function);
  if (const auto handler = file_error_handler().get()) {
    call_handler(handler.get(), MPI_COMM_NULL, code, error_text(code));
  } else if (static std::atomic_flag has_warned; !has_warned.test_and_set()) {
    // Many programs ignore the code, and would otherwise finish without their file and without a word.
    print(error_text(code));
  }
  return code;
}

void report_background_error(const char* function, const std::exception_ptr& error, Comm& comm) {
  const Diagnosis diagnosis = diagnose(error, &comm);
  if (diagnosis.code == MPIX_ERR_REVOKED || (diagnosis.code == MPIX_ERR_PROC_FAILED && process.has_recovered))
    return;
  const std::string message = fmt::format("{}: {}", function, diagnosis.message);
  const auto handler = comm.error_handler.get();
  if (!handler || handler->is_fatal()) end_after_error(diagnosis.code, message);
  // The program may make no further call on the communicator, and would then never learn that data went
  // astray.
  if (diagnosis.code != MPIX_ERR_PROC_FAILED) print(message);
}

}  // namespace troupe::mpi
