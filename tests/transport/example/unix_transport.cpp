// Sends frames over a Unix socket, for hosts that forbid shared memory. TROUPE_UNIX_TIMEOUT is the number of
// seconds for which a peer may leave a request for a link unanswered.
#include <array>

#include "transport/connector.hpp"
#include "transport/transport.hpp"

namespace troupe::unix_socket {
namespace {

constexpr std::array variables{"TROUPE_UNIX_TIMEOUT"};

Seconds timeout(const Settings& settings) {
  return Seconds(parse_int(variables[0], settings.variable(variables[0]).value_or("3600"), 1, 86400));
}

std::shared_ptr<Link> accept(const std::shared_ptr<ConnectionLink>& channel) {
  send_acceptance(*channel);
  return channel;
}

class UnixConnector final : public Connector {
 public:
  explicit UnixConnector(const Settings& settings) : timeout_(timeout(settings)) {}

  Async<std::shared_ptr<Link>> dial(std::shared_ptr<ConnectionLink> channel, const Dial& dial) override {
    channel->reply_timeout = std::min(dial.reply_timeout, timeout_);
    channel->use_slots(dial.request.geometry);
    channel->write_message(dial.request);
    const bool accepted = co_await await_acceptance(*channel);
    co_return accepted ? channel : nullptr;
  }

  Async<AcceptLink> prepare(std::shared_ptr<ConnectionLink> channel, ChannelRequest request) override {
    channel->use_slots(request.geometry.mirrored());
    co_return std::bind_front(accept, channel);
  }

 private:
  Seconds timeout_;
};

void check_settings(const Settings& settings) { timeout(settings); }

std::unique_ptr<Connector> make_connector(const ConnectorContext& context) {
  return std::make_unique<UnixConnector>(context.settings);
}

}  // namespace
}  // namespace troupe::unix_socket

namespace troupe {

extern constinit const Transport unix_transport{
    .name = "unix",
    .variables = unix_socket::variables,
    .check_settings = unix_socket::check_settings,
    .over_socket = {.socket = SocketKind::local, .make_connector = unix_socket::make_connector}};

}  // namespace troupe
