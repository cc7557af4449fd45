#include "communicators/leaving.hpp"

#include "communicators/functions.hpp"
#include "requests/freed_requests.hpp"

namespace troupe::mpi {
namespace {

// Requests outlive MPI_Comm_free, so a freed communicator waits here until nothing else refers to it.
struct FreedComms {
  std::mutex mutex;
  std::vector<std::shared_ptr<Comm>> list;
};

// It is never destroyed, since MPI may be called while static objects are.
FreedComms& freed_comms() {
  static auto* const freed = new FreedComms;
  return *freed;
}

// Deletes the attributes, frees the handle, and returns the communicator.
std::shared_ptr<Comm> take_from_program(MPI_Comm* handle) {
  std::shared_ptr<Comm> comm = retain(get_comm(*handle));
  if (comm->is_predefined) fail(MPI_ERR_COMM, "a predefined communicator cannot be freed");
  comm->attributes.clear(*handle);
  Handles<Comm>::free(handle);
  return comm;
}

}  // namespace

void start_leaving(const char* function, Comm& comm, const CallOptions& options) {
  if (!comm.engine || std::exchange(comm.is_leaving, true)) return;
  Operation operation;
  operation.done = comm.engine.barrier(options);
  add_freed_request(function, comm, std::move(operation), AtFinalize::wait);
}

void collect_freed_comms() {
  collect_freed_requests();
  FreedComms& freed = freed_comms();
  const std::scoped_lock lock(freed.mutex);
  std::erase_if(freed.list, [](const std::shared_ptr<Comm>& comm) {
    // Nobody waits for this barrier, so TROUPE_TIMEOUT does not apply to it.
    if (comm.use_count() == 1) start_leaving("MPI_Comm_free", *comm, {.timeout = never});
    return comm->is_leaving;
  });
}

void comm_free(MPI_Comm* comm) {
  std::shared_ptr<Comm> taken = take_from_program(comm);
  {
    const std::scoped_lock lock(freed_comms().mutex);
    freed_comms().list.push_back(std::move(taken));
  }
  collect_freed_comms();
}

// Unlike MPI_Comm_free, this waits for the communicator's pending calls.
void comm_disconnect(MPI_Comm* comm) {
  const std::shared_ptr<Comm> taken = take_from_program(comm);
  start_leaving("MPI_Comm_disconnect", *taken);
  finish_freed_requests(*taken);
}

}  // namespace troupe::mpi
