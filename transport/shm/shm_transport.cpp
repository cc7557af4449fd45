// The shared-memory transport, for processes on one host. A link is set up over a Unix socket in four steps:
//
//   1. The listener sends its doorbell and its pidfd (see local_peers.hpp).
//   2. The dialler creates the link's memory, and sends its ChannelRequest.
//   3. The dialler sends its own doorbell and pidfd, and the memory's file descriptor.
//   4. The listener maps the memory and accepts.
#include "transport/connector.hpp"
#include "transport/shm/ring.hpp"
#include "transport/shm/shm_link.hpp"
#include "transport/transport.hpp"

namespace troupe::shm {
namespace {

class ShmConnector final : public Connector {
 public:
  explicit ShmConnector(asio::io_context& io) : peers_(io) {}

  static std::unique_ptr<Connector> make(const ConnectorContext& context) {
    return std::make_unique<ShmConnector>(context.io);
  }
  static bool recognises(const SetupMessage& first) { return std::holds_alternative<ChannelRequest>(first); }

  Async<std::shared_ptr<Link>> dial(Socket& socket, const Dial& dial) override {
    Handles handles = co_await receive_handles(socket);
    if (!dial.is_wanted()) co_return nullptr;

    const Geometry geometry = dial.request.geometry;
    const FileDescriptor rings = geometry.has_slots() ? create_rings(geometry) : FileDescriptor();
    Mapping memory = rings ? map_rings(rings, geometry) : Mapping();
    write_message_now(socket, dial.request);
    co_await peers_.send_handles(socket, rings.get());

    const bool accepted = co_await await_acceptance(socket);
    if (!accepted) co_return nullptr;
    co_return make_link(std::move(socket), std::move(memory), geometry, Side::dialler,
                        peers_.peer(dial.job_rank, handles));
  }

  // Sending descriptors may have to wait, which `accept` must not do, so the listener sends its own first.
  Async<> greet(Socket& socket) override { return peers_.send_handles(socket); }

  Async<PendingLink> read_request(Socket& socket, SetupMessage first) override {
    const auto request = expect<ChannelRequest>(std::move(first));
    const auto handles = std::make_shared<Handles>();
    *handles = co_await receive_handles(socket);
    co_return PendingLink{request, std::bind_front(&ShmConnector::accept, this, request, handles)};
  }

 private:
  std::shared_ptr<Link> accept(const ChannelRequest& request, const std::shared_ptr<Handles>& handles,
                               Socket& socket) {
    const Geometry geometry = request.geometry.mirrored();
    Mapping memory = geometry.has_slots() ? map_rings(handles->rings, geometry) : Mapping();
    send_acceptance(socket);
    return make_link(std::move(socket), std::move(memory), geometry, Side::listener,
                     peers_.peer(request.job_rank, *handles));
  }

  LocalPeers peers_;
};

}  // namespace
}  // namespace troupe::shm

namespace troupe {

extern constinit const Transport shm_transport{.name = "shm",
                                               .is_default = true,
                                               .costs = {.shares_memory = true},
                                               .over_socket = {.socket = SocketKind::local,
                                                               .make_connector = shm::ShmConnector::make,
                                                               .recognises = shm::ShmConnector::recognises}};

}  // namespace troupe
