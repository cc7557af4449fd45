// MPI_Bsend, which never waits for the receiver, and the functions on its buffers.
#include "point_to_point/envelope.hpp"
#include "point_to_point/functions.hpp"
#include "requests/freed_requests.hpp"

namespace troupe::mpi {
namespace {

// It is never destroyed, since MPI may be called while static objects are.
AttachedBuffer& process_buffer() {
  static auto* const buffer = new AttachedBuffer;
  return *buffer;
}

std::shared_ptr<const void> reserve_buffer_space(Comm& comm, std::size_t bytes) {
  for (AttachedBuffer* const buffer : {&comm.attached_buffer, &process_buffer()}) {
    if (auto space = buffer->reserve(bytes)) return *std::move(space);
  }
  fail(MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
}

}  // namespace

Operation bsend(const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const Region region = region_of(buf, count, datatype);
  const Envelope to = envelope_to(group, dest, tag);
  if (to.is_null) return {};
  Operation operation;
  operation.is_cancellable_send = true;
  operation.staging().keep(reserve_buffer_space(group, region.bytes()));
  operation.done = group.engine.send(operation.staging().pack(region), to.rank, to.tag, send_options);
  // A send on a failed communicator has already ended, and the program should get its error now.
  operation.pending() ? add_freed_request("MPI_Bsend", group, std::move(operation)) : operation.wait();
  return {};
}

void buffer_attach(void* buffer, MPI_Count size) { process_buffer().attach(buffer, size); }
void buffer_detach(void* buffer_addr, CountResult size) { process_buffer().detach(buffer_addr, size); }
void buffer_flush() { process_buffer().flush(); }

void buffer_iflush(MPI_Request* request) {
  process_buffer().release();
  *request = add_request(MPI_COMM_SELF, {});
}

void comm_attach_buffer(MPI_Comm comm, void* buffer, MPI_Count size) {
  get_comm(comm).attached_buffer.attach(buffer, size);
}

void comm_detach_buffer(MPI_Comm comm, void* buffer_addr, CountResult size) {
  get_comm(comm).attached_buffer.detach(buffer_addr, size);
}

void comm_flush_buffer(MPI_Comm comm) { get_comm(comm).attached_buffer.flush(); }

void comm_iflush_buffer(MPI_Comm comm, MPI_Request* request) {
  get_comm(comm).attached_buffer.release();
  *request = add_request(comm, {});
}

}  // namespace troupe::mpi
