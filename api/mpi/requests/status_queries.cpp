// The functions that read the statuses of several requests without consuming them, and a status's fields.
#include "errors/report.hpp"
#include "requests/functions.hpp"
#include "requests/request.hpp"

namespace troupe::mpi {
namespace {

bool is_active_handle(MPI_Request handle) {
  return handle != MPI_REQUEST_NULL && get_request(handle).is_active();
}

// Collects the statuses of finished requests. Each says how its request ended.
class FinishedStatuses {
 public:
  // Returns false, and adds nothing, if the request has not finished.
  bool add(MPI_Request handle) {
    MPI_Status status{};
    int has_finished = 0;
    try {
      request_get_status(handle, &has_finished, &status);
    } catch (const RequestFailure& failure) {
      status.MPI_ERROR = code_of(failure.cause);
      if (!first_failure_.cause) first_failure_ = failure;
    }
    if (has_finished != 0) statuses_.push_back(status);
    return has_finished != 0;
  }

  // Throws if a request has failed.
  void store(MPI_Status* statuses) const {
    if (statuses != MPI_STATUSES_IGNORE)
      std::ranges::copy(statuses_,
                        checked_array(statuses, std::ssize(statuses_), "the array of statuses").begin());
    if (first_failure_.cause) throw RequestFailure{first_failure_.cause, first_failure_.comm, true};
  }

 private:
  std::vector<MPI_Status> statuses_;
  RequestFailure first_failure_;
};

}  // namespace

void request_get_status_all(int count, const MPI_Request* requests, int* flag, MPI_Status* statuses) {
  FinishedStatuses finished;
  *flag = static_cast<int>(std::ranges::all_of(request_array(requests, count),
                                               [&](MPI_Request handle) { return finished.add(handle); }));
  if (*flag != 0) finished.store(statuses);
}

void request_get_status_any(int count, const MPI_Request* requests, int* indx, int* flag,
                            MPI_Status* status) {
  const bool has_active = std::ranges::any_of(request_array(requests, count), is_active_handle);
  for (*indx = 0; *indx < count; ++*indx) {
    if (!is_active_handle(requests[*indx])) continue;
    request_get_status(requests[*indx], flag, status);
    if (*flag != 0) return;
  }
  *indx = MPI_UNDEFINED;
  if (!has_active) request_get_status(MPI_REQUEST_NULL, flag, status);
}

void request_get_status_some(int incount, const MPI_Request* requests, int* outcount, int* indices,
                             MPI_Status* statuses) {
  const bool has_active = std::ranges::any_of(request_array(requests, incount), is_active_handle);
  checked_array(indices, incount, "the array of indices");
  *outcount = has_active ? 0 : MPI_UNDEFINED;
  FinishedStatuses finished;
  for (int index = 0; index < incount; ++index) {
    if (is_active_handle(requests[index]) && finished.add(requests[index])) indices[(*outcount)++] = index;
  }
  finished.store(statuses);
}

void status_get_source(const MPI_Status* status, int* source) { *source = checked_status(status).MPI_SOURCE; }
void status_get_tag(const MPI_Status* status, int* tag) { *tag = checked_status(status).MPI_TAG; }
void status_get_error(const MPI_Status* status, int* error) { *error = checked_status(status).MPI_ERROR; }
void status_set_source(MPI_Status* status, int source) { checked_status(status).MPI_SOURCE = source; }
void status_set_tag(MPI_Status* status, int tag) { checked_status(status).MPI_TAG = tag; }
void status_set_error(MPI_Status* status, int error) { checked_status(status).MPI_ERROR = error; }

}  // namespace troupe::mpi
