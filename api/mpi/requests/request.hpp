// The object behind an MPI_Request. Programs make many, so they have a table of their own, which allocates
// nothing for each, and takes no lock unless the program has asked for MPI_THREAD_MULTIPLE.
#pragma once

#include <atomic>
#include <exception>

#include "communicators/comm.hpp"
#include "requests/operation.hpp"

namespace troupe::mpi {

struct PersistentCall {
  /// Starts the operation on the given communicator.
  std::function<Operation(MPI_Comm)> start;
  /// The objects whose handles `start` uses.
  std::vector<std::shared_ptr<const void>> arguments;
  std::shared_ptr<Comm> comm{};
};

/// The state of a request that the program itself completes, which MPI calls generalized.
struct GeneralizedCall {
  MPI_Grequest_query_function* query;
  MPI_Grequest_free_function* free;
  MPI_Grequest_cancel_function* cancel;
  void* extra_state;
  std::atomic<bool> is_complete = false;
  /// The program has freed the request before completing it.
  bool is_freed = false;
};

class Request {
 public:
  enum class State : std::uint8_t {
    unused,    // the table's slot is free
    inactive,  // a persistent request that has not been started
    pending,
    finished,  // it has its result, which the program has not consumed
  };

  [[nodiscard]] bool is_active() const { return state >= State::pending; }
  /// Whether `wait` would return at once. It does not move any data.
  [[nodiscard]] bool is_ready() const {
    return generalized ? generalized->is_complete.load() : !operation.pending();
  }
  /// Waits for an active request, and stores its result in `status` and `error`.
  void wait();
  void cancel();

  State state = State::unused;
  /// The program has cancelled the operation, and has not tested it since.
  std::atomic<bool> is_cancelling = false;
  /// Null in a generalized request.
  std::shared_ptr<Comm> comm;
  Operation operation;
  Status status;
  std::exception_ptr error;
  std::unique_ptr<PersistentCall> persistent;
  std::unique_ptr<GeneralizedCall> generalized;
};

/// Held while the table changes, and while a request's state does so that another thread may cancel or
/// complete it.
class RequestLock {
 public:
  RequestLock();

 private:
  std::unique_lock<std::mutex> lock_;
};

/// Checks the program's array of requests. `Handle` is `MPI_Request`, perhaps const.
template <class Handle>
std::span<Handle> request_array(Handle* requests, int count) {
  return checked_array(requests, static_cast<MPI_Count>(checked_count(count)), "the array of requests");
}

/// Returns the handle of a new, pending request with no operation.
MPI_Request allocate_request();
/// Throws if the handle is null or invalid.
Request& get_request(MPI_Request handle);
/// Destroys the request, whose operation must have finished, and sets the handle to null.
void release_request(MPI_Request* handle);
/// Returns the handles of all requests. No other thread may be using the table.
std::vector<MPI_Request> all_requests();

MPI_Request add_request(MPI_Comm comm, Operation&& operation);
MPI_Request add_persistent_transfer(MPI_Comm comm, PersistentCall call);
/// Ranks may start their persistent collectives in different orders, but the engine matches collectives by
/// their order. So each gets a communicator of its own, which makes this a collective call.
MPI_Request add_persistent_collective(MPI_Comm comm, PersistentCall call);

}  // namespace troupe::mpi
