// The functions that wait for requests, or test them.
#include <thread>

#include "errors/report.hpp"
#include "requests/freed_requests.hpp"
#include "requests/functions.hpp"

namespace troupe::mpi {
namespace {

// Returns null for a null or an inactive request, which the functions here treat as finished and empty.
Request* active_request(MPI_Request handle) {
  if (handle == MPI_REQUEST_NULL) return nullptr;
  Request& request = get_request(handle);
  return request.is_active() ? &request : nullptr;
}

void store_empty(MPI_Status* status) {
  Status().store(status);
  if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = MPI_SUCCESS;
}

[[gnu::noinline]] void query_generalized(Request& request, MPI_Status* status, bool frees) {
  const GeneralizedCall& call = *request.generalized;
  MPI_Status own{};
  store_empty(&own);
  const int queried = call.query(call.extra_state, &own);
  Status{own.MPI_SOURCE, own.MPI_TAG, bytes_of(own), is_cancelled(own)}.store(status);
  const int freed = frees ? call.free(call.extra_state) : MPI_SUCCESS;
  try {
    check_callback(queried, "query");
    check_callback(freed, "free");
  } catch (const Failure&) {
    request.error = std::current_exception();
  }
}

// Waits for an active request and gives its status. It then frees the request, or makes a persistent one
// inactive. Sets `failure` if the request has failed.
void consume(Request& request, MPI_Request* handle, MPI_Status* status, RequestFailure& failure) {
  request.wait();
  request.generalized ? query_generalized(request, status, true) : request.status.store(status);
  if (request.error) [[unlikely]]
    failure = {std::exchange(request.error, nullptr), request.comm};
  if (request.persistent) {
    request.state = Request::State::inactive;
  } else {
    release_request(handle);
  }
}

// Consumes requests into an array of statuses. Each status says how its request ended, as in MPICH, though
// the standard asks for that only if one has failed.
class StatusArray {
 public:
  StatusArray(MPI_Status* statuses, int capacity) : statuses_(statuses) {
    checked_array(statuses, capacity, "the array of statuses");
  }

  void add(MPI_Request* handle) {
    MPI_Status* const status = statuses_ != MPI_STATUSES_IGNORE ? &statuses_[size_] : MPI_STATUS_IGNORE;
    Request* const request = active_request(*handle);
    RequestFailure failure;
    request != nullptr ? consume(*request, handle, status, failure) : store_empty(status);
    if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = failure.cause ? code_of(failure.cause) : MPI_SUCCESS;
    if (failure.cause && !first_failure_.cause) first_failure_ = failure;
    ++size_;
  }

  [[nodiscard]] int size() const { return size_; }

  void finish() {
    collect_freed_receives();
    if (first_failure_.cause) throw RequestFailure{first_failure_.cause, first_failure_.comm, true};
  }

 private:
  MPI_Status* statuses_;
  int size_ = 0;
  RequestFailure first_failure_;
};

// Moves any data that is ready, and returns whether the request has finished.
bool poll(Request& request) {
  // Programs expect the first test after MPI_Cancel to say how it ended, which may take a round trip. No
  // answer comes for a message that the peer's matched probe has taken, so the wait has a limit.
  constexpr Seconds cancel_limit{2};
  const bool is_cancelling = request.is_cancelling && request.is_cancelling.exchange(false);
  const Seconds limit = is_cancelling ? cancel_limit : Seconds::zero();
  while (const std::optional<FutureRef> future = request.operation.pending()) {
    if (!wait_for_any({&*future, 1}, limit)) return false;
  }
  return request.is_ready();
}

// Returns the index of the first request that has finished, or MPI_UNDEFINED if none is active. Returns
// nothing if none has finished and `blocks` is false.
std::optional<int> find_finished(std::span<const MPI_Request> handles, bool blocks) {
  // No future stands for a generalized request, so one of those is looked at again after this time.
  constexpr Seconds generalized_interval{100e-6};
  std::vector<FutureRef> futures;
  while (true) {
    bool has_generalized = false;
    futures.clear();
    for (int index = 0; index < std::ssize(handles); ++index) {
      const Request* const request = active_request(handles[index]);
      if (request == nullptr) continue;
      if (const std::optional<FutureRef> future = request->operation.pending()) {
        futures.push_back(*future);
      } else if (request->is_ready()) {
        return index;
      } else {
        has_generalized = true;
      }
    }
    if (futures.empty() && !has_generalized) return MPI_UNDEFINED;
    if (futures.empty() && blocks) std::this_thread::sleep_for(generalized_interval);
    const Seconds limit = !blocks ? Seconds::zero() : has_generalized ? generalized_interval : never;
    if (!wait_for_any(futures, limit) && !blocks) return std::nullopt;
  }
}

// Moves any data that is ready for the unfinished requests. Programs expect a message that has already
// arrived to be reported together with the others.
void poll_unfinished(std::span<const MPI_Request> handles) {
  std::vector<FutureRef> futures;
  for (const MPI_Request handle : handles) {
    const Request* const request = active_request(handle);
    if (const auto future = request != nullptr ? request->operation.pending() : std::nullopt)
      futures.push_back(*future);
  }
  [[maybe_unused]] const bool has_finished = wait_for_any(futures, Seconds::zero());
}

void consume_any(MPI_Request* requests, int index, MPI_Status* status) {
  index == MPI_UNDEFINED ? store_empty(status) : wait(&requests[index], status);
}

void consume_some(std::span<MPI_Request> handles, bool blocks, int* outcount, int* indices,
                  MPI_Status* statuses) {
  const int count = static_cast<int>(handles.size());
  checked_array(indices, count, "the array of indices");
  StatusArray results(statuses, count);
  const std::optional<int> first = find_finished(handles, blocks);
  *outcount = first == MPI_UNDEFINED ? MPI_UNDEFINED : 0;
  if (!first || first == MPI_UNDEFINED) return;
  poll_unfinished(handles);
  for (int index = 0; index < count; ++index) {
    const Request* const request = active_request(handles[index]);
    if (request == nullptr || !request->is_ready()) continue;
    indices[results.size()] = index;
    results.add(&handles[index]);
  }
  *outcount = results.size();
  results.finish();
}

}  // namespace

[[gnu::flatten]] void wait(MPI_Request* request, MPI_Status* status) {
  Request* const active = active_request(*request);
  if (active == nullptr) return store_empty(status);
  RequestFailure failure;
  consume(*active, request, status, failure);
  collect_freed_receives();
  if (failure.cause) throw RequestFailure(failure);
}

[[gnu::flatten]] void waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
  const std::span<MPI_Request> handles = request_array(requests, count);
  StatusArray results(statuses, count);
  for (MPI_Request& handle : handles) results.add(&handle);
  results.finish();
}

void waitany(int count, MPI_Request* requests, int* indx, MPI_Status* status) {
  *indx = *find_finished(request_array(requests, count), true);
  consume_any(requests, *indx, status);
}

void waitsome(int incount, MPI_Request* requests, int* outcount, int* indices, MPI_Status* statuses) {
  consume_some(request_array(requests, incount), true, outcount, indices, statuses);
}

void test(MPI_Request* request, int* flag, MPI_Status* status) {
  Request* const active = active_request(*request);
  *flag = static_cast<int>(active == nullptr || poll(*active));
  if (*flag != 0) wait(request, status);
}

void testall(int count, MPI_Request* requests, int* flag, MPI_Status* statuses) {
  *flag = static_cast<int>(std::ranges::all_of(request_array(requests, count), [](MPI_Request handle) {
    Request* const active = active_request(handle);
    return active == nullptr || poll(*active);
  }));
  if (*flag != 0) waitall(count, requests, statuses);
}

void testany(int count, MPI_Request* requests, int* indx, int* flag, MPI_Status* status) {
  const std::optional<int> index = find_finished(request_array(requests, count), false);
  *flag = static_cast<int>(index.has_value());
  *indx = index.value_or(MPI_UNDEFINED);
  if (index) consume_any(requests, *index, status);
}

void testsome(int incount, MPI_Request* requests, int* outcount, int* indices, MPI_Status* statuses) {
  consume_some(request_array(requests, incount), false, outcount, indices, statuses);
}

void request_get_status(MPI_Request request, int* flag, MPI_Status* status) {
  Request* const active = active_request(request);
  *flag = static_cast<int>(active == nullptr || poll(*active));
  if (active == nullptr) return store_empty(status);
  if (*flag == 0) return;
  active->wait();
  active->generalized ? query_generalized(*active, status, false) : active->status.store(status);
  if (active->error) throw RequestFailure{active->error, active->comm};
}

}  // namespace troupe::mpi
