#include "tests/simulation/station.hpp"

#include "tests/simulation/scenarios.hpp"

namespace troupe::sim {
namespace {

class SimPeers final : public gateway::Peers {
 public:
  SimPeers(Process& process, Directory& directory, int rank, std::function<void(Offer)> on_offer)
      : network_(process, directory, rank) {
    network_.accept(std::move(on_offer), nullptr);
  }

  void dial(const gateway::HostPort& /*peer*/, Dial dial) override { network_.dial(std::move(dial)); }

 private:
  SimNetwork network_;
};

}  // namespace

Station::Station(World& world, Directory& directory, const gateway::Config& config)
    : process(world.spawn()), settings_(some_settings(world, Seconds(1))) {
  world.say("gateway {} starts as process {}", config.name, process.id);
  gateway::Openers openers;
  openers.listeners = [this](auto& /*io*/, const auto& /*name*/, const auto& /*path*/, const auto& /*allows*/,
                             gateway::OnRequest on_request) {
    on_request_ = std::move(on_request);
    return std::make_unique<gateway::Listeners>();
  };
  openers.peers = [this, &directory](auto& /*io*/, const gateway::Config& own, const auto& /*settings*/,
                                     std::function<void(Offer)> on_offer) {
    return std::make_unique<SimPeers>(process, directory, own.rank, std::move(on_offer));
  };
  runtime_ = std::make_unique<gateway::Runtime>(config, settings_, std::move(openers),
                                                std::bind_front(&Process::set_timer, &process));
  process.settle = [this] { work(); };
  process.wake();
}

// One turn, so that anything may happen between two. Once it has armed, only a doorbell, a link or a timer
// wakes it.
void Station::work() {
  runtime_->gateway->disarm();
  const bool busy = runtime_->turn() || !runtime_->arm();
  if (!runtime_->gateway->closed()) return busy ? process.wake() : void();
  if (const auto& failure = runtime_->gateway->failure(); failure && failure->code() != ErrorCode::system)
    process.world.fail("the gateway of process {} failed: {}", process.id, failure->what());
  process.world.say("process {} exits", process.id);
  process.die(false);
  on_exit();
  take_down();
}

void Station::ask(const std::shared_ptr<gateway::Connection>& connection) {
  process.after(process.world.latency(), [this, connection] { on_request_(connection); });
}

void Station::stop(bool by_fault) {
  doomed_ = true;
  process.after({}, [this, by_fault] {
    if (by_fault) return runtime_->gateway->fault({ErrorCode::system, "out of memory"});
    Loop::mail(*runtime_->gateway, gateway::Stop{});
  });
}

void Station::kill() {
  doomed_ = true;
  process.die(true);
  on_exit();
  take_down();
}

// Nobody hears of it: the process is dead, and its clients have let go of its memory.
void Station::take_down() {
  if (!runtime_) return;
  process.die(false);
  runtime_->loop.settle();
  runtime_->gateway->shut();
  process.unplug();
  runtime_->loop.settle();
  runtime_ = nullptr;
}

}  // namespace troupe::sim
