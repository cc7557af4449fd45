// Running a gateway in this process.
#include <troupe/gateway.hpp>

#include "actors/gateway/runner.hpp"
#include "api/gateway/ends.hpp"
#include "api/origin.hpp"

namespace troupe {
namespace detail {

class Service {
 public:
  static std::shared_ptr<Service> start(const gateway::Config& config, const std::string& source) {
    const Settings settings = adopt_settings({});
    std::shared_ptr<Service> service(new Service{{}, config.name, nullptr}, [](Service* made) {
      if (!made->origin.inherited()) delete made;
    });
    try {
      service->runner = with_own_errors([&] { return gateway::Runner::start(config, settings); });
    } catch (const Error& error) {
      throw Error(error.code(), source + ": " + error.what());
    }
    return service;
  }

  const Origin origin;
  const std::string name;
  std::unique_ptr<gateway::Runner> runner;
};

}  // namespace detail

GatewayServer GatewayServer::from_file(const std::string& path) {
  return GatewayServer(detail::Service::start(gateway::read_config(path), "gateway file " + path));
}

GatewayServer GatewayServer::from_text(const std::string& json) {
  return GatewayServer(detail::Service::start(gateway::parse_config(json), "the gateway cannot start"));
}

const std::string& GatewayServer::name() const { return usable(service_)->name; }
void GatewayServer::stop() { usable(service_)->runner->stop(); }
std::vector<Leftover> GatewayServer::wait() { return usable(service_)->runner->wait(); }

}  // namespace troupe
