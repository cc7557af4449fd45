#include "requests/operation.hpp"

#include "requests/freed_requests.hpp"

namespace troupe::mpi {
namespace {

// True if each axis steps over all the axes with shorter strides, so that no byte is reached twice.
bool are_nested(std::vector<Axis> axes) {
  std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(axis.stride); });
  std::size_t reach = 1;
  for (const Axis& axis : axes) {
    const std::size_t stride = std::abs(axis.stride);
    if (axis.count > 1 && stride < reach) return false;
    reach += (axis.count - 1) * stride;
  }
  return true;
}

}  // namespace

Staging& Operation::create_staging() { return *(staging_ = std::make_unique<Staging>()); }

std::span<std::byte> Operation::staged_output(const Region& region) {
  const std::span<std::byte> packed = staging().allocate(region.bytes());
  staging().unpack_later(packed, region);
  return packed;
}

Buffer Operation::not_dense(const Region& region, bool is_output) {
  const Datatype& type = *region.type;
  if (!type.axes.empty() && region.bytes() > 0) {
    std::vector<Axis> axes{{region.count, type.extent}};
    axes.insert(axes.end(), type.axes.begin(), type.axes.end());
    if (!is_output || are_nested(axes))
      return {offset_address(region.address, type.first_byte), ItemType{}, axes};
  }
  return is_output ? output(region) : input(region);
}

bool Operation::cancel() {
  if (received.valid()) received.cancel();
  if (done.valid() && is_cancellable_send) done.cancel();
  return !done.valid() || is_cancellable_send;
}

void Operation::finish_receive(Status& status) {
  // In MPI_Sendrecv, the send goes first. Dropping it after a failed receive would abort the communicator.
  if (done.valid()) done.get();
  const Received message = received.get();
  status = {message.source, message.tag, message.count};
  if (staging_) staging_->finish(message.count);
  if (message.truncated) {
    fail(MPI_ERR_TRUNCATE,
         "the message from rank {} with tag {} is larger than the buffer, which has {} bytes", message.source,
         message.tag, message.count);
  }
}

[[gnu::flatten]] void Operation::wait(MPI_Status* status) {
  Status result;
  try {
    finish(result);
  } catch (...) {
    result.store(status);
    throw;
  }
  result.store(status);
  collect_freed_receives();
}

}  // namespace troupe::mpi
