// The functions that start, cancel and free requests.
#include "errors/report.hpp"
#include "requests/freed_requests.hpp"
#include "requests/functions.hpp"

namespace troupe::mpi {
namespace {

void free_generalized(MPI_Request handle) {
  const GeneralizedCall& call = *get_request(handle).generalized;
  const int code = call.free(call.extra_state);
  release_request(&handle);
  check_callback(code, "free");
}

}  // namespace

void start(MPI_Request* request) {
  Request& started = get_request(*request);
  if (!started.persistent) fail(MPI_ERR_REQUEST, "the request is not persistent");
  if (started.is_active()) fail(MPI_ERR_REQUEST, "the request has been started, and not yet completed");
  try {
    started.operation = started.persistent->start(started.persistent->comm->handle);
  } catch (const std::exception&) {
    throw RequestFailure{std::current_exception(), started.comm};
  }
  started.state = Request::State::pending;
}

void startall(int count, MPI_Request* requests) {
  for (MPI_Request& request : checked_array(requests, count, "the array of requests")) start(&request);
}

void cancel(MPI_Request* request) {
  Request& cancelled = get_request(*request);
  const GeneralizedCall* const call = cancelled.generalized.get();
  if (call == nullptr) return cancelled.cancel();
  check_callback(call->cancel(call->extra_state, call->is_complete ? 1 : 0), "cancel");
}

void request_free(MPI_Request* request) {
  Request& freed = get_request(*request);
  if (!freed.generalized) {
    if (freed.state == Request::State::pending) {
      if (freed.persistent) freed.operation.staging().keep(freed.persistent->comm);
      add_freed_request("MPI_Request_free", *freed.comm, std::exchange(freed.operation, {}));
    }
    return release_request(request);
  }
  const MPI_Request handle = std::exchange(*request, MPI_REQUEST_NULL);
  {
    const RequestLock lock;
    freed.generalized->is_freed = true;
    if (!freed.generalized->is_complete) return;
  }
  free_generalized(handle);
}

void test_cancelled(const MPI_Status* status, int* flag) {
  *flag = is_cancelled(checked_status(status)) ? 1 : 0;
}

void status_set_cancelled(MPI_Status* status, int flag) {
  set_hidden_fields(*status, bytes_of(checked_status(status)), flag != 0);
}

void grequest_start(MPI_Grequest_query_function* query_fn, MPI_Grequest_free_function* free_fn,
                    MPI_Grequest_cancel_function* cancel_fn, void* extra_state, MPI_Request* request) {
  auto call = std::make_unique<GeneralizedCall>(query_fn, free_fn, cancel_fn, extra_state);
  *request = allocate_request();
  get_request(*request).generalized = std::move(call);
}

void grequest_complete(MPI_Request request) {
  {
    // The lock keeps the waiting thread from destroying the flag before `notify_all` has returned.
    const RequestLock lock;
    GeneralizedCall* const call = get_request(request).generalized.get();
    if (call == nullptr) fail(MPI_ERR_REQUEST, "the request is not from MPI_Grequest_start");
    call->is_complete = true;
    call->is_complete.notify_all();
    if (!call->is_freed) return;
  }
  free_generalized(request);
}

}  // namespace troupe::mpi
