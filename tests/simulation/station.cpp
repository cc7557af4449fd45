#include "tests/simulation/station.hpp"

#include "actors/gateway/runtime.hpp"
#include "tests/simulation/scenarios.hpp"
#include "tests/simulation/sim_disk_worker.hpp"
#include "transport/sim/sim_network.hpp"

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

Station::Station(World& world, Host& host)
    : process(world.spawn()),
      host_(host),
      mount_(std::make_shared<DiskMount>(world, host)),
      settings_(some_settings(world, Seconds(1))) {}

Station::~Station() { take_down(); }

bool Station::start(Directory& directory) {
  World& world = process.world;
  world.say("gateway {} starts as process {}", host_.config.name, process.id);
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
  openers.disk = [this](const std::string& /*folder*/) { return mount_; };
  openers.disk_worker = [this](const auto& /*wake*/) { return std::make_unique<SimDiskWorker>(process); };
  // Small files make even a short run roll its segments and replace its journal.
  openers.folder.segment_bytes = world.dice.pick({256, 1024, 65'536});
  openers.folder.journal_bytes = world.dice.pick({1024, 8192, 65'536});
  try {
    runtime_ = std::make_unique<gateway::Runtime>(host_.config, settings_, std::move(openers),
                                                  std::bind_front(&Process::set_timer, &process));
  } catch (const Error& error) {
    world.say("process {} cannot start: {}", process.id, error.what());
    if (!mount_->detached() && !host_.disk_is_full())
      world.fail("gateway {} cannot start: {}", host_.config.name, error.what());
    process.die(false);
    return false;
  }
  process.settle = [this] { work(); };
  process.wake();
  return true;
}

// One turn, so that anything may happen between two. Once it has armed, only a doorbell, a link or a timer
// wakes it.
void Station::work() {
  runtime_->gateway->disarm();
  const bool busy = runtime_->turn() || !runtime_->arm();
  if (!runtime_->gateway->closed()) return busy ? process.wake() : void();
  const std::optional<Error>& failure = runtime_->gateway->failure();
  if (failure && (!doomed_ || failure->code() != ErrorCode::system))
    process.world.fail("the gateway of process {} failed: {}", process.id, failure->what());
  process.world.say("process {} exits", process.id);
  process.die(false);
  exit(!failure);
}

void Station::exit(bool clean) {
  doomed_ = true;
  on_exit(clean);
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
  process.die(true);
  exit(false);
}

// Nobody hears of it: the process is dead, its disk is detached, and its clients have let go of its memory.
void Station::take_down() {
  if (!runtime_) return;
  mount_->detach();
  process.die(false);
  runtime_->loop.settle();
  runtime_->gateway->shut();
  process.unplug();
  runtime_->loop.settle();
  runtime_ = nullptr;
}

}  // namespace troupe::sim
