#include "requests/freed_requests.hpp"

#include "errors/report.hpp"

namespace troupe::mpi {
namespace {

struct FreedRequest {
  MPI_Request handle;
  AtFinalize at_finalize;
};

struct FreedRequests {
  std::mutex mutex;
  std::vector<FreedRequest> list;
  // Looking only when the list has doubled keeps the cost for each request constant.
  std::size_t collect_at = 0;
};

// It is never destroyed, since MPI may be called while static objects are.
FreedRequests& freed_requests() {
  static auto* const freed = new FreedRequests;
  return *freed;
}

void complete_freed(MPI_Request handle) {
  Request& request = get_request(handle);
  request.wait();
  if (request.error) report_background_error(request.error, *request.comm);
  release_request(&handle);
}

}  // namespace

void add_freed_request(Comm& comm, Operation&& operation, AtFinalize at_finalize) {
  const bool has_staged_output = operation.has_staged_output();
  const MPI_Request handle = add_request(comm.handle, std::move(operation));
  FreedRequests& freed = freed_requests();
  std::unique_lock lock(freed.mutex);
  freed.list.push_back({handle, at_finalize});
  if (has_staged_output) has_freed_staged_receive = true;
  if (freed.list.size() < freed.collect_at) return;
  lock.unlock();
  collect_freed_requests();
}

[[gnu::noinline]] void collect_freed_requests() {
  FreedRequests& freed = freed_requests();
  std::vector<MPI_Request> finished;
  {
    const std::scoped_lock lock(freed.mutex);
    bool has_staged_output = false;
    std::erase_if(freed.list, [&](const FreedRequest& entry) {
      const Request& request = get_request(entry.handle);
      const bool is_ready = request.is_ready();
      if (is_ready) finished.push_back(entry.handle);
      has_staged_output = has_staged_output || (!is_ready && request.operation.has_staged_output());
      return is_ready;
    });
    has_freed_staged_receive = has_staged_output;
    freed.collect_at = 2 * freed.list.size();
  }
  // This may leave a communicator, which takes too long for the lock.
  for (const MPI_Request handle : finished) complete_freed(handle);
}

void finish_all_requests() {
  for (const FreedRequest& entry : std::exchange(freed_requests().list, {})) {
    if (entry.at_finalize == AtFinalize::wait) complete_freed(entry.handle);
  }
  const std::vector<MPI_Request> others = all_requests();
  for (const MPI_Request handle : others) get_request(handle).cancel();
  for (MPI_Request handle : others) {
    Request& request = get_request(handle);
    if (request.is_active() && !request.generalized) request.wait();
    release_request(&handle);
  }
}

}  // namespace troupe::mpi
