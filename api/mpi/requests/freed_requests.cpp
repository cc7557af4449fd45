#include "requests/freed_requests.hpp"

#include "errors/report.hpp"

namespace troupe::mpi {
namespace {

struct FreedRequest {
  const char* function;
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

void complete_freed(FreedRequest entry) {
  Request& request = get_request(entry.handle);
  request.wait();
  if (request.error) report_background_error(entry.function, request.error, *request.comm);
  release_request(&entry.handle);
}

// Completes the requests that `is_chosen` returns true for.
template <class Choose>
void complete_freed_if(Choose is_chosen) {
  FreedRequests& freed = freed_requests();
  std::vector<FreedRequest> chosen;
  {
    const std::scoped_lock lock(freed.mutex);
    bool has_staged_output = false;
    std::erase_if(freed.list, [&](const FreedRequest& entry) {
      const Request& request = get_request(entry.handle);
      if (is_chosen(entry, request)) {
        chosen.push_back(entry);
        return true;
      }
      has_staged_output = has_staged_output || request.operation.has_staged_output();
      return false;
    });
    has_freed_staged_receive = has_staged_output;
    freed.collect_at = 2 * freed.list.size();
  }
  // This may wait, or leave a communicator, which takes too long for the lock. The newest goes first, since
  // in MPI_Finalize that is the barrier of MPI_COMM_WORLD, which may have a timeout.
  std::ranges::reverse(chosen);
  for (const FreedRequest& entry : chosen) complete_freed(entry);
}

}  // namespace

void add_freed_request(const char* function, Comm& comm, Operation&& operation, AtFinalize at_finalize) {
  const bool has_staged_output = operation.has_staged_output();
  const MPI_Request handle = add_request(comm.handle, std::move(operation));
  FreedRequests& freed = freed_requests();
  std::unique_lock lock(freed.mutex);
  freed.list.push_back({function, handle, at_finalize});
  if (has_staged_output) has_freed_staged_receive = true;
  if (freed.list.size() < freed.collect_at) return;
  lock.unlock();
  collect_freed_requests();
}

[[gnu::noinline]] void collect_freed_requests() {
  complete_freed_if([](const FreedRequest&, const Request& request) { return request.is_ready(); });
}

void finish_freed_requests(const Comm& comm) {
  complete_freed_if([&](const FreedRequest&, const Request& request) { return request.comm.get() == &comm; });
}

void finish_all_requests() {
  complete_freed_if(
      [](const FreedRequest& entry, const Request&) { return entry.at_finalize == AtFinalize::wait; });
  freed_requests().list.clear();
  has_freed_staged_receive = false;
  const std::vector<MPI_Request> others = all_requests();
  for (const MPI_Request handle : others) get_request(handle).cancel();
  for (MPI_Request handle : others) {
    Request& request = get_request(handle);
    if (request.is_active() && !request.generalized) request.wait();
    release_request(&handle);
  }
}

}  // namespace troupe::mpi
