// The TCP transport. The channel on which a link is set up goes on to carry the link's frames.
#include "transport/connector.hpp"
#include "transport/transport.hpp"

namespace troupe {
namespace {

class TcpConnector final : public Connector {
 public:
  static std::unique_ptr<Connector> make(const ConnectorContext& /*context*/) {
    return std::make_unique<TcpConnector>();
  }

  Async<std::shared_ptr<Link>> dial(std::shared_ptr<ConnectionLink> channel, const Dial& dial) override {
    channel->use_slots(dial.request.geometry);
    channel->write_message(dial.request);
    const bool accepted = co_await await_acceptance(*channel);
    co_return accepted ? channel : nullptr;
  }

  Async<AcceptLink> prepare(std::shared_ptr<ConnectionLink> channel, ChannelRequest request) override {
    channel->use_slots(request.geometry.mirrored());
    co_return std::bind_front(&TcpConnector::accept, channel);
  }

 private:
  static std::shared_ptr<Link> accept(const std::shared_ptr<ConnectionLink>& channel) {
    send_acceptance(*channel);
    return channel;
  }
};

}  // namespace

extern constinit const Transport tcp_transport{
    .name = "tcp", .is_default = true, .over_socket = {.make_connector = TcpConnector::make}};

}  // namespace troupe
