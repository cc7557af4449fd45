// TCP with a limit on the rate at which each link sends: TROUPE_PACED_RATE, in bytes a second.
#include <sys/socket.h>

#include <array>
#include <climits>

#include "transport/connector.hpp"
#include "transport/transport.hpp"

namespace troupe::paced {
namespace {

constexpr std::array variables{"TROUPE_PACED_RATE"};

int rate(const Settings& settings) {
  return parse_int(variables[0], settings.variable(variables[0]).value_or("100000000"), 1, INT_MAX);
}

std::shared_ptr<Link> make_link(Socket& socket, Geometry geometry, int rate) {
  checked(setsockopt(socket.native_handle(), SOL_SOCKET, SO_MAX_PACING_RATE, &rate, sizeof rate),
          "limit a connection's rate");
  return std::make_shared<SocketLink>(std::move(socket), geometry, "paced");
}

class PacedConnector final : public Connector {
 public:
  explicit PacedConnector(const Settings& settings) : rate_(rate(settings)) {}

  Async<std::shared_ptr<Link>> dial(Socket& socket, const Dial& dial) override {
    if (!dial.is_wanted()) co_return nullptr;
    write_message_now(socket, dial.request);
    const bool accepted = co_await await_acceptance(socket);
    if (!accepted) co_return nullptr;
    co_return make_link(socket, dial.request.geometry, rate_);
  }

  Async<PendingLink> read_request(Socket& /*socket*/, SetupMessage first) override {
    const auto request = expect<ChannelRequest>(std::move(first));
    const auto accept = [this, request](Socket& socket) {
      send_acceptance(socket);
      return make_link(socket, request.geometry.mirrored(), rate_);
    };
    co_return PendingLink{request, accept};
  }

 private:
  int rate_;
};

void check_settings(const Settings& settings) { rate(settings); }

std::unique_ptr<Connector> make_connector(const ConnectorContext& context) {
  return std::make_unique<PacedConnector>(context.settings);
}

}  // namespace
}  // namespace troupe::paced

namespace troupe {

extern constinit const Transport paced_transport{.name = "paced",
                                                 .variables = paced::variables,
                                                 .check_settings = paced::check_settings,
                                                 .over_socket = {.make_connector = paced::make_connector}};

}  // namespace troupe
