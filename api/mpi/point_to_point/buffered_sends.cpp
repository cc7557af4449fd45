// MPI_Bsend, which never waits for the receiver. Messages are copied to the heap, and the buffer that the
// program has attached only limits how much they may take together. So that limit holds exactly, with no
// fragmentation.
#include <chrono>
#include <thread>

#include "point_to_point/envelope.hpp"
#include "point_to_point/functions.hpp"
#include "requests/freed_requests.hpp"

namespace troupe::mpi {
namespace {

struct AttachedBuffer {
  std::mutex mutex;
  bool is_attached = false;
  void* address = nullptr;
  std::size_t size = 0;
  // The sizes of the unfinished messages, each with one byte more so that empty ones count.
  std::atomic<std::size_t> used = 0;
};
constinit AttachedBuffer attached;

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

// Returns an object that gives the space back when it is destroyed.
std::shared_ptr<const void> reserve_buffer_space(std::size_t bytes) {
  const std::scoped_lock lock(attached.mutex);
  if (!attached.is_attached) fail(MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
  const std::size_t cost = bytes + 1;
  // Earlier messages may only be waiting for their connection to open, or for the network.
  constexpr Seconds patience{2};
  if (cost > attached.size ||
      !wait_for_buffered_sends(patience, [&] { return attached.used + cost <= attached.size; })) {
    fail(MPI_ERR_BUFFER,
         "a message of {} bytes does not fit the attached buffer, which has {} bytes with {} in use", bytes,
         attached.size, attached.used.load());
  }
  attached.used += cost;
  return {nullptr, [cost](const void*) { attached.used -= cost; }};
}

}  // namespace

Operation bsend(const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const Region region = region_of(buf, count, datatype);
  const Envelope to = envelope_to(group, dest, tag);
  if (to.is_null) return {};
  Operation operation;
  operation.is_cancellable_send = true;
  operation.staging().keep(reserve_buffer_space(region.bytes()));
  operation.done = group.engine.send(operation.staging().pack(region), to.rank, to.tag, send_options);
  // A send on a failed communicator has already ended, and the program should get its error now.
  operation.pending() ? add_freed_request("MPI_Bsend", group, std::move(operation)) : operation.wait();
  return {};
}

void buffer_attach(void* buffer, MPI_Count size) {
  const std::scoped_lock lock(attached.mutex);
  if (attached.is_attached) fail(MPI_ERR_BUFFER, "a buffer is already attached");
  attached.size = checked_count(size, "size");
  attached.address = buffer;
  attached.is_attached = true;
}

void buffer_detach(void* buffer_addr, CountResult size) {
  require_pointer(buffer_addr, "buffer_addr");
  const std::scoped_lock lock(attached.mutex);
  wait_for_buffered_sends(never, [] { return attached.used == 0; });
  attached.is_attached = false;
  *static_cast<void**>(buffer_addr) = std::exchange(attached.address, nullptr);
  size.set(static_cast<MPI_Count>(std::exchange(attached.size, 0)));
}

}  // namespace troupe::mpi
