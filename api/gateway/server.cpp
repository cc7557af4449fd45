// The public `GatewayServer`, which runs a gateway on a thread of this process.
#include <troupe/gateway.hpp>

#include "actors/gateway/runner.hpp"
#include "api/futures/fork_guard.hpp"
#include "api/gateway/handles.hpp"
#include "transport/settings.hpp"

namespace troupe {
namespace detail {

class ServerState {
 public:
  static std::shared_ptr<ServerState> start(const gateway::Config& config, const std::string& source) {
    const Settings settings = apply_settings({});
    std::shared_ptr<ServerState> state(new ServerState{{}, config.name, nullptr}, [](ServerState* created) {
      if (!created->fork_guard.inherited()) delete created;
    });
    try {
      state->runner = with_troupe_errors([&] { return gateway::Runner::start(config, settings); });
    } catch (const Error& error) {
      throw Error(error.code(), source + ": " + error.what());
    }
    return state;
  }

  const ForkGuard fork_guard;
  const std::string name;
  std::unique_ptr<gateway::Runner> runner;
};

}  // namespace detail

GatewayServer GatewayServer::from_file(const std::string& path) {
  return GatewayServer(detail::ServerState::start(gateway::read_config(path), "gateway file " + path));
}

GatewayServer GatewayServer::from_text(const std::string& json) {
  return GatewayServer(detail::ServerState::start(gateway::parse_config(json), "the gateway cannot start"));
}

const std::string& GatewayServer::name() const { return checked_handle(state_)->name; }
void GatewayServer::stop() { checked_handle(state_)->runner->stop(); }
std::vector<Leftover> GatewayServer::wait() { return checked_handle(state_)->runner->wait(); }

}  // namespace troupe
