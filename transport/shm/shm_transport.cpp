// The shared-memory transport, for processes on one host. A link is set up over their Unix socket:
//
//   1. The dialler creates the link's memory, and sends it with its ChannelRequest and its own handles
//      (local_peers.hpp).
//   2. The listener maps the memory, and sends its handles.
//   3. The dialler confirms that it has them, which it can do in advance if it has had them before.
//   4. The listener accepts. Neither end can run out of descriptors after that, when the other uses the link.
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

  Async<std::shared_ptr<Link>> dial(std::shared_ptr<ConnectionLink> channel, const Dial& dial) override {
    const Geometry geometry = dial.request.geometry;
    // A rank needs a pidfd only for the few neighbours with which it has a control channel, since they pass
    // the news of a death on. That saves a descriptor for each other peer. A gateway has no such channels.
    SharedDescriptors files = peers_.own_handles(!geometry.has_slots() || dial.address.has_value());
    Mapping memory;
    if (geometry.has_slots()) {
      files.push_back(std::make_shared<FileDescriptor>(create_rings(geometry)));
      memory = map_rings(*files.back(), geometry);
    }
    channel->write_message(dial.request, std::move(files));
    const std::shared_ptr<LocalPeer> known = peers_.find(dial.job_rank);
    if (known) send_acceptance(*channel);
    co_await await_acceptance(*channel);
    std::shared_ptr<LocalPeer> peer = take_peer(*channel, dial.job_rank);
    if (!known) send_acceptance(*channel);
    const bool accepted = co_await await_acceptance(*channel);
    if (!accepted) co_return nullptr;
    co_return make_link(std::move(channel), std::move(memory), geometry, Side::dialler, std::move(peer));
  }

  Async<AcceptLink> prepare(std::shared_ptr<ConnectionLink> channel, ChannelRequest request) override {
    const Geometry geometry = request.geometry.mirrored();
    // An AcceptLink must be copyable, so it cannot hold the mapping itself.
    const auto memory = std::make_shared<Mapping>();
    std::shared_ptr<LocalPeer> peer;
    bool with_pidfd = true;
    if (geometry.has_slots()) {
      std::vector<FileDescriptor> files = channel->take_descriptors();
      if (files.empty()) throw Error(ErrorCode::protocol, "a link came without its memory");
      *memory = map_rings(files.back(), geometry);
      files.pop_back();
      with_pidfd = files.size() > 1;
      peer = peers_.peer(request.job_rank, std::move(files));
    } else {
      peer = take_peer(*channel, request.job_rank);
    }
    send_acceptance(*channel, peers_.own_handles(with_pidfd));
    co_await await_acceptance(*channel);
    co_return std::bind_front(&ShmConnector::accept, channel, memory, geometry, peer);
  }

 private:
  // A process that is out of descriptors can do without a second copy of a known peer's handles. Its control
  // channels then still open, and carry the cause to every rank if a channel with rings fails.
  std::shared_ptr<LocalPeer> take_peer(ConnectionLink& channel, int job_rank) {
    const std::shared_ptr<LocalPeer> known = channel.has_lost_descriptors() ? peers_.find(job_rank) : nullptr;
    return known ? known : peers_.peer(job_rank, channel.take_descriptors());
  }

  static std::shared_ptr<Link> accept(const std::shared_ptr<ConnectionLink>& channel,
                                      const std::shared_ptr<Mapping>& memory, Geometry geometry,
                                      const std::shared_ptr<LocalPeer>& peer) {
    send_acceptance(*channel);
    return make_link(channel, std::move(*memory), geometry, Side::listener, peer);
  }

  LocalPeers peers_;
};

}  // namespace
}  // namespace troupe::shm

namespace troupe {

extern constinit const Transport shm_transport{
    .name = "shm",
    .is_default = true,
    .costs = {.shares_memory = true},
    .over_socket = {.socket = SocketKind::local, .make_connector = shm::ShmConnector::make}};

}  // namespace troupe
