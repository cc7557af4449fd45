// Sends and receives.
#include "point_to_point/envelope.hpp"
#include "point_to_point/functions.hpp"
#include "requests/request.hpp"

namespace troupe::mpi {
namespace {

constexpr CallOptions synchronous_options{.synchronous = true, .cancellable = true};

Operation start_send(const Region& region, int dest, int tag, Comm& comm, const CallOptions& options) {
  const Envelope to = envelope_to(comm, dest, tag);
  Operation operation;
  operation.is_cancellable_send = true;
  if (!to.is_null)
    operation.done = comm.engine.send(operation.strided_input(region), to.rank, to.tag, options);
  return operation;
}

void add_receive(Operation& operation, const Region& region, const Envelope& from, Comm& comm) {
  operation.is_from_null = from.is_null;
  if (!from.is_null)
    operation.received =
        comm.engine.recv(operation.strided_output(region), from.rank, from.tag, receive_options);
}

Operation start_receive(void* buf, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                        MPI_Comm handle) {
  Comm& comm = get_comm(handle);
  Operation operation;
  add_receive(operation, region_of(buf, count, datatype), envelope_from(comm, source, tag), comm);
  return operation;
}

// Every argument is checked before either half starts. With `replaces`, the two regions are the same memory.
Operation start_sendrecv(const Region& sent, int dest, int sendtag, const Region& received, int source,
                         int recvtag, MPI_Comm handle, bool replaces) {
  Comm& comm = get_comm(handle);
  const Envelope to = envelope_to(comm, dest, sendtag);
  const Envelope from = envelope_from(comm, source, recvtag);
  Operation operation;
  ConstBuffer in;
  if (!to.is_null)
    in = replaces ? ConstBuffer(operation.staging().pack(sent)) : operation.strided_input(sent);
  add_receive(operation, received, from, comm);
  if (!to.is_null) operation.done = comm.engine.send(in, to.rank, to.tag);
  return operation;
}

}  // namespace

[[gnu::flatten]] Operation send(const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                                MPI_Comm comm) {
  return start_send(region_of(buf, count, datatype), dest, tag, get_comm(comm), send_options);
}

Operation ssend(const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm) {
  return start_send(region_of(buf, count, datatype), dest, tag, get_comm(comm), synchronous_options);
}

// The engine gains nothing from knowing that the receive is posted.
Operation rsend(const void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm) {
  return send(buf, count, datatype, dest, tag, comm);
}

[[gnu::flatten]] void recv(void* buf, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                           MPI_Comm comm, MPI_Status* status) {
  start_receive(buf, count, datatype, source, tag, comm).wait(status);
}

[[gnu::flatten]] void irecv(void* buf, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                            MPI_Comm comm, MPI_Request* request) {
  *request = add_request(comm, start_receive(buf, count, datatype, source, tag, comm));
}

void recv_init(void* buf, MPI_Count count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
               MPI_Request* request) {
  const auto start = [=](MPI_Comm on) { return start_receive(buf, count, datatype, source, tag, on); };
  *request = add_persistent_transfer(comm, {start, {retain_if_valid<Datatype>(datatype)}});
}

void sendrecv(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest, int sendtag,
              void* recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int source, int recvtag,
              MPI_Comm comm, MPI_Status* status) {
  start_sendrecv(region_of(sendbuf, sendcount, sendtype), dest, sendtag,
                 region_of(recvbuf, recvcount, recvtype), source, recvtag, comm, false)
      .wait(status);
}

void isendrecv(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest, int sendtag,
               void* recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int source, int recvtag,
               MPI_Comm comm, MPI_Request* request) {
  *request = add_request(
      comm, start_sendrecv(region_of(sendbuf, sendcount, sendtype), dest, sendtag,
                           region_of(recvbuf, recvcount, recvtype), source, recvtag, comm, false));
}

void sendrecv_replace(void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int sendtag, int source,
                      int recvtag, MPI_Comm comm, MPI_Status* status) {
  const Region region = region_of(buf, count, datatype);
  start_sendrecv(region, dest, sendtag, region, source, recvtag, comm, true).wait(status);
}

void isendrecv_replace(void* buf, MPI_Count count, MPI_Datatype datatype, int dest, int sendtag, int source,
                       int recvtag, MPI_Comm comm, MPI_Request* request) {
  const Region region = region_of(buf, count, datatype);
  *request = add_request(comm, start_sendrecv(region, dest, sendtag, region, source, recvtag, comm, true));
}

}  // namespace troupe::mpi
