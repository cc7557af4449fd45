// Probes, and receives of the messages that matched probes have set aside.
#include "point_to_point/envelope.hpp"
#include "point_to_point/functions.hpp"
#include "requests/freed_requests.hpp"
#include "requests/functions.hpp"

namespace troupe::mpi {
namespace {

class Message : public Object {
 public:
  static constexpr HandleKind kind{MPI_MESSAGE_NULL, MPI_ERR_REQUEST, "message"};

  std::shared_ptr<Comm> comm;
  MatchedMessage matched;
};

constexpr Probed from_null{.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG};

void store_probed(const Probed& probed, MPI_Status* status) {
  Status{probed.source, probed.tag, probed.bytes}.store(status);
  collect_freed_receives();
}

MPI_Message add_message(Comm& comm, MatchedMessage matched, MPI_Status* status) {
  store_probed(matched, status);
  auto message = std::make_unique<Message>();
  message->comm = retain(comm);
  message->matched = std::move(matched);
  return Handles<Message>::add(std::move(message));
}

MPI_Message null_message(MPI_Status* status) {
  store_probed(from_null, status);
  return MPI_MESSAGE_NO_PROC;
}

}  // namespace

void probe(int source, int tag, MPI_Comm comm, MPI_Status* status) {
  Comm& group = get_comm(comm);
  const Envelope from = envelope_from(group, source, tag);
  store_probed(from.is_null ? from_null : group.engine.probe(from.rank, from.tag).get(), status);
}

void iprobe(int source, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
  Comm& group = get_comm(comm);
  const Envelope from = envelope_from(group, source, tag);
  const std::optional<Probed> probed = from.is_null ? from_null : group.engine.try_probe(from.rank, from.tag);
  *flag = static_cast<int>(probed.has_value());
  if (probed) store_probed(*probed, status);
}

void mprobe(int source, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* status) {
  Comm& group = get_comm(comm);
  const Envelope from = envelope_from(group, source, tag);
  *message = from.is_null ? null_message(status)
                          : add_message(group, group.engine.matched_probe(from.rank, from.tag).get(), status);
}

void improbe(int source, int tag, MPI_Comm comm, int* flag, MPI_Message* message, MPI_Status* status) {
  Comm& group = get_comm(comm);
  const Envelope from = envelope_from(group, source, tag);
  *message = MPI_MESSAGE_NULL;
  if (from.is_null) {
    *message = null_message(status);
  } else if (std::optional<MatchedMessage> matched = group.engine.try_matched_probe(from.rank, from.tag)) {
    *message = add_message(group, std::move(*matched), status);
  }
  *flag = static_cast<int>(*message != MPI_MESSAGE_NULL);
}

void imrecv(void* buf, MPI_Count count, MPI_Datatype datatype, MPI_Message* message, MPI_Request* request) {
  const Region region = region_of(buf, count, datatype);
  if (*message == MPI_MESSAGE_NO_PROC) {
    *message = MPI_MESSAGE_NULL;
    return irecv(buf, count, datatype, MPI_PROC_NULL, MPI_ANY_TAG, MPI_COMM_SELF, request);
  }
  Message& taken = Handles<Message>::get(*message);
  Operation operation;
  const Buffer out = operation.strided_output(region);
  operation.received = taken.comm->engine.recv(out, std::move(taken.matched), receive_options);
  *request = add_request(taken.comm->handle, std::move(operation));
  Handles<Message>::free(message);
}

void mrecv(void* buf, MPI_Count count, MPI_Datatype datatype, MPI_Message* message, MPI_Status* status) {
  MPI_Request request = MPI_REQUEST_NULL;
  imrecv(buf, count, datatype, message, &request);
  wait(&request, status);
}

}  // namespace troupe::mpi
