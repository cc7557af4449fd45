// The shared-memory transport, for processes on one host. A link is set up over their Unix socket. The
// dialler creates the link's memory, and sends it with its ChannelRequest and its own handles
// (local_peers.hpp). The listener maps the memory, and sends its handles with its acceptance.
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
    const bool accepted = co_await await_acceptance(*channel);
    if (!accepted) co_return nullptr;
    std::shared_ptr<LocalPeer> peer = peer_without_handles(*channel, dial.job_rank);
    if (!peer) peer = peers_.peer(dial.job_rank, channel->take_descriptors());
    co_return make_link(std::move(channel), std::move(memory), geometry, Side::dialler, std::move(peer));
  }

  Async<AcceptLink> prepare(std::shared_ptr<ConnectionLink> channel, ChannelRequest request) override {
    const Geometry geometry = request.geometry.mirrored();
    // An AcceptLink must be copyable, so it cannot hold the mapping itself.
    const auto memory = std::make_shared<Mapping>();
    if (const auto known = peer_without_handles(*channel, request.job_rank); known && !geometry.has_slots())
      co_return std::bind_front(&ShmConnector::accept, channel, memory, geometry, known,
                                peers_.own_handles(true));
    std::vector<FileDescriptor> files = channel->take_descriptors();
    if (geometry.has_slots() && !files.empty()) {
      *memory = map_rings(files.back(), geometry);
      files.pop_back();
    }
    const bool with_pidfd = files.size() > 1;
    co_return std::bind_front(&ShmConnector::accept, channel, memory, geometry,
                              peers_.peer(request.job_rank, std::move(files)),
                              peers_.own_handles(with_pidfd));
  }

 private:
  // A process that is out of descriptors can do without a second copy of a known peer's handles. Its control
  // channels then still open, and carry the cause to every rank if a channel with rings fails.
  std::shared_ptr<LocalPeer> peer_without_handles(const ConnectionLink& channel, int job_rank) {
    return channel.has_lost_descriptors() ? peers_.find(job_rank) : nullptr;
  }

  static std::shared_ptr<Link> accept(const std::shared_ptr<ConnectionLink>& channel,
                                      const std::shared_ptr<Mapping>& memory, Geometry geometry,
                                      const std::shared_ptr<LocalPeer>& peer,
                                      const SharedDescriptors& handles) {
    send_acceptance(*channel, handles);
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
