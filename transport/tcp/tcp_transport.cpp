// The TCP transport. The connection on which a link is set up goes on to carry the link's frames.
#include "transport/connector.hpp"
#include "transport/transport.hpp"

namespace troupe {
namespace {

class TcpConnector final : public Connector {
 public:
  explicit TcpConnector(ConnectorContext context) : context_(std::move(context)) {}

  static std::unique_ptr<Connector> make(const ConnectorContext& context) {
    return std::make_unique<TcpConnector>(context);
  }
  static bool recognises(const SetupMessage& first) { return std::holds_alternative<ChannelRequest>(first); }

  Async<std::shared_ptr<Link>> dial(Socket& socket, const Dial& dial) override {
    if (!dial.is_wanted()) co_return nullptr;
    write_message_now(socket, dial.request);
    const bool accepted = co_await await_acceptance(socket);
    if (!accepted) co_return nullptr;
    co_return context_.make_socket_link(std::move(socket), dial.request.geometry, dial.request.key,
                                        dial.job_rank);
  }

  Async<PendingLink> read_request(Socket& /*socket*/, SetupMessage first) override {
    const auto request = expect<ChannelRequest>(std::move(first));
    co_return PendingLink{request, std::bind_front(&TcpConnector::accept, this, request)};
  }

 private:
  std::shared_ptr<Link> accept(const ChannelRequest& request, Socket& socket) const {
    send_acceptance(socket);
    return context_.make_socket_link(std::move(socket), request.geometry.mirrored(), request.key.mirrored(),
                                     request.job_rank);
  }

  ConnectorContext context_;
};

}  // namespace

extern constinit const Transport tcp_transport{
    .name = "tcp",
    .is_default = true,
    .over_socket = {.make_connector = TcpConnector::make, .recognises = TcpConnector::recognises}};

}  // namespace troupe
