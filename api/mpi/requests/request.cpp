#include "requests/request.hpp"

#include "environment/state.hpp"

namespace troupe::mpi {
namespace {

constinit SlotTable<Request> request_table;
constinit std::mutex request_mutex;
constexpr std::uint32_t request_index_mask = SlotTable<Request>::index_mask;
constexpr std::uint32_t request_bits = 1U << 31 | MPI_REQUEST_NULL;

// Another thread may cancel the request while this one waits, which it must not do once a future is being
// consumed.
[[gnu::noinline]] void wait_without_consuming(Request& request) {
  if (request.generalized) request.generalized->is_complete.wait(false);
  while (const std::optional<FutureRef> future = request.operation.pending()) {
    [[maybe_unused]] const bool finished = wait_for_any({&*future, 1}, never);
  }
}

}  // namespace

RequestLock::RequestLock() {
  if (process.thread_level == MPI_THREAD_MULTIPLE) lock_ = std::unique_lock(request_mutex);
}

void Request::wait() {
  if (state == State::finished) return;
  if (process.thread_level == MPI_THREAD_MULTIPLE || generalized) wait_without_consuming(*this);
  {
    const RequestLock lock;
    state = State::finished;
    is_cancelling.store(false, std::memory_order_relaxed);
  }
  status = {};
  try {
    operation.finish(status);
  } catch (const Error& failure) {
    status.cancelled = failure.code() == ErrorCode::cancelled;
    if (!status.cancelled) error = std::current_exception();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  operation.clear();
}

void Request::cancel() {
  const RequestLock lock;
  if (state == State::pending) is_cancelling = operation.cancel();
}

MPI_Request allocate_request() {
  const RequestLock lock;
  const std::uint32_t index = request_table.allocate();
  request_table.find(index)->state = Request::State::pending;
  return static_cast<MPI_Request>(request_bits | index);
}

Request& get_request(MPI_Request handle) {
  const auto bits = static_cast<std::uint32_t>(handle);
  Request* const request =
      (bits & ~request_index_mask) == request_bits ? request_table.find(bits & request_index_mask) : nullptr;
  if (request != nullptr && request->state != Request::State::unused) return *request;
  if (handle == MPI_REQUEST_NULL) fail(MPI_ERR_REQUEST, "the request is the null handle");
  fail(MPI_ERR_REQUEST, "{:#x} is not a valid request; it may have been completed or freed", bits);
}

void release_request(MPI_Request* handle) {
  const std::uint32_t index = std::exchange(*handle, MPI_REQUEST_NULL) & request_index_mask;
  Request& request = *request_table.find(index);
  request.error = nullptr;
  request.is_cancelling.store(false, std::memory_order_relaxed);
  request.persistent.reset();
  request.generalized.reset();
  request.comm.reset();
  const RequestLock lock;
  request.state = Request::State::unused;
  request_table.release(index);
}

std::vector<MPI_Request> all_requests() {
  std::vector<MPI_Request> handles;
  for (std::uint32_t index = 0; index < request_table.size(); ++index) {
    if (request_table.find(index)->state != Request::State::unused)
      handles.push_back(static_cast<MPI_Request>(request_bits | index));
  }
  return handles;
}

[[gnu::flatten]] MPI_Request add_request(MPI_Comm comm, Operation&& operation) {
  const MPI_Request handle = allocate_request();
  Request& request = *request_table.find(handle & request_index_mask);
  request.comm = retain(Handles<Comm>::get(comm));
  request.operation = std::move(operation);
  return handle;
}

MPI_Request add_persistent_transfer(MPI_Comm comm, PersistentCall call) {
  if (!call.comm) call.comm = retain(get_comm(comm));
  auto persistent = std::make_unique<PersistentCall>(std::move(call));
  const MPI_Request handle = add_request(comm, {});
  Request& request = get_request(handle);
  request.state = Request::State::inactive;
  request.persistent = std::move(persistent);
  return handle;
}

MPI_Request add_persistent_collective(MPI_Comm comm, PersistentCall call) {
  call.comm = private_duplicate(get_comm(comm));
  return add_persistent_transfer(comm, std::move(call));
}

}  // namespace troupe::mpi
