// Finding a gateway and asking it things, and running one.
#include <thread>
#include <troupe/gateway.hpp>

#include "actors/gateway/runner.hpp"
#include "api/gateway/call.hpp"
#include "api/gateway/ends.hpp"
#include "api/origin.hpp"

namespace troupe {
namespace detail {

class Service {
 public:
  static std::shared_ptr<Service> start(gateway::Config config, const std::string& source) {
    const Settings settings = read_settings({});
    set_log_level(settings.log_level);
    std::shared_ptr<Service> service(new Service{{}, config.name, nullptr}, [](Service* made) {
      if (!made->origin.inherited()) delete made;
    });
    try {
      service->runner = with_own_errors([&] { return gateway::Runner::start(std::move(config), settings); });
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

namespace {

using Kind = gateway::Request::Kind;

std::string ask(const std::string& name, const gateway::Request& request) {
  return detail::expect_word<gateway::Answer>(detail::GatewayCall(name).ask(request).word).text;
}

}  // namespace

Gateway Gateway::connect(const std::string& name, Seconds patience) {
  for (const auto deadline = deadline_after(patience);;
       std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    try {
      ask(name, {Kind::greet});
      return Gateway(name);
    } catch (const Error& error) {
      const bool may_come = error.code() == ErrorCode::peer_lost || error.code() == ErrorCode::closed;
      if (!may_come || std::chrono::steady_clock::now() >= deadline) throw;
    }
  }
}

Producer Gateway::producer(const std::string& queue, const ProducerOptions& options) const {
  Producer producer;
  producer.end_ = with_own_errors([&] { return detail::open_producer(name_, queue, options); });
  return producer;
}

Consumer Gateway::consumer(const std::string& queue, const ConsumerOptions& options) const {
  Consumer consumer;
  consumer.end_ = with_own_errors([&] { return detail::open_consumer(name_, queue, options); });
  return consumer;
}

void Gateway::change(const std::string& edits) const { ask(name_, {Kind::change, edits}); }
std::string Gateway::configuration() const { return ask(name_, {Kind::configuration}); }
std::string Gateway::status() const { return ask(name_, {Kind::status}); }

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
