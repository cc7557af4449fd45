#include "point_to_point/attached_buffer.hpp"

#include <chrono>
#include <thread>

#include "requests/freed_requests.hpp"

namespace troupe::mpi {
namespace {

// Returns false if the time passes before `holds()` is true.
template <class Condition>
bool wait_for_buffered_sends(Seconds limit, Condition holds) {
  const auto start = std::chrono::steady_clock::now();
  for (bool is_first = true; !holds(); is_first = false) {
    if (std::chrono::steady_clock::now() - start > limit) return false;
    if (!is_first) std::this_thread::sleep_for(std::chrono::microseconds(100));
    collect_freed_requests();
  }
  return true;
}

}  // namespace

void AttachedBuffer::attach(void* address, MPI_Count size) {
  const std::scoped_lock lock(mutex_);
  if (used_) fail(MPI_ERR_BUFFER, "a buffer is already attached");
  size_ = address == MPI_BUFFER_AUTOMATIC ? 0 : checked_count(size, "size");
  address_ = address;
  used_ = std::make_shared<Usage::element_type>(0);
}

void AttachedBuffer::detach(void* address, CountResult size) {
  require_pointer(address, "buffer_addr");
  flush();
  const std::scoped_lock lock(mutex_);
  used_ = nullptr;
  *static_cast<void**>(address) = std::exchange(address_, nullptr);
  size.set(static_cast<MPI_Count>(std::exchange(size_, 0)));
}

std::optional<std::shared_ptr<const void>> AttachedBuffer::reserve(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (!used_) return std::nullopt;
  const std::size_t cost = bytes + 1;
  const std::size_t limit = address_ == MPI_BUFFER_AUTOMATIC ? SIZE_MAX : size_;
  // Earlier messages may only be waiting for their connection to open, or for the network.
  constexpr Seconds patience{2};
  if (cost > limit || !wait_for_buffered_sends(patience, [&] { return *used_ + cost <= limit; })) {
    fail(MPI_ERR_BUFFER,
         "a message of {} bytes does not fit the attached buffer, which has {} bytes with {} in use", bytes,
         size_, used_->load());
  }
  *used_ += cost;
  return std::shared_ptr<const void>(nullptr, [used = used_, cost](const void*) { *used -= cost; });
}

void AttachedBuffer::flush() {
  if (const Usage used = take_usage()) wait_for_buffered_sends(never, [&] { return *used == 0; });
}

void AttachedBuffer::release() { take_usage(); }

// Later messages get a counter of their own, so a flush neither waits for them nor holds them up.
AttachedBuffer::Usage AttachedBuffer::take_usage() {
  const std::scoped_lock lock(mutex_);
  return used_ ? std::exchange(used_, std::make_shared<Usage::element_type>(0)) : nullptr;
}

}  // namespace troupe::mpi
