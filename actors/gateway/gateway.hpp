// The actor for a gateway as a whole. It admits clients, links and changes, keeps time, and drains.
#pragma once

#include "actors/gateway/clients/client.hpp"
#include "actors/gateway/storage/checkpointer.hpp"
#include "actors/runtime/transition_log.hpp"

namespace troupe::gateway {

struct ClientRequested {
  std::shared_ptr<Connection> connection;
};

struct StopGateway {};

struct GatewayFailed {
  Error cause;
};

/// How a gateway meets its clients, other gateways and its disk. A simulation brings its own.
struct GatewayBackends {
  std::function<decltype(Listeners::open)> listeners = Listeners::open;
  std::function<decltype(PeerNetwork::open)> peers = PeerNetwork::open;
  std::function<decltype(storage::open_disk)> disk = storage::open_disk;
  std::function<decltype(DiskWorker::start)> disk_worker = DiskWorker::start;
  storage::StateFolder::Options folder{};
};

class Gateway final : public Actor {
 public:
  Gateway(GatewayContext& context, GatewayBackends backends)
      : context_(context), backends_(std::move(backends)), graph_(context) {}

  /// Recovers its state. Throws if it cannot, or cannot listen.
  void open(const Config& file);
  /// Lets go of all that needs the loop.
  void shutdown();
  [[nodiscard]] bool closed() const { return context_.life_cycle.state() == State::closed; }
  [[nodiscard]] const std::vector<Leftover>& leftovers() const { return leftovers_; }
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }

  /// Looks once at each client's ring and incoming channel. True if there was something to do.
  bool poll();
  /// At the end of each turn.
  void checkpoint();
  void arm();
  void disarm();

  void handle(const ClientRequested& message);
  void handle(const ChannelOffer& offer);
  void handle(const Tick& message);
  void handle(const StopGateway& message);
  void handle(const GatewayFailed& message) { on_fault(message.cause); }
  void on_fault(const Error& cause) override;

  // For the state machine.
  [[nodiscard]] bool holds(fsm::Gateway::Guard guard);
  [[nodiscard]] std::string name() const { return "gateway \"" + context_.gateway + '"'; }
  void trace(const fsm::Row<fsm::Gateway>& row) const {
    if (context_.loop.tracing() && row.event != Event::tick) log_transition(*this, row);
  }

 private:
  using State = fsm::Gateway::State;
  using Event = fsm::Gateway::Event;
  using Action = fsm::Gateway::Action;

  /// Gives the configuration to run: the file's, or what edits have made of the same file.
  Config recover(const Config& file);
  void edit(const std::shared_ptr<Connection>& connection);
  void answer_after_sync();
  void stop_awaiting_clients();
  void answer(const std::shared_ptr<Connection>& connection);
  void admit_promised();
  void serve(const std::shared_ptr<Connection>& connection, Action action);
  void attach(const std::shared_ptr<Connection>& connection, bool restricted);
  void change(const EditResult& next);
  void check(Clock::time_point now);
  void pulse(Seconds elapsed);
  void drain();
  void part();

  GatewayContext& context_;
  GatewayBackends backends_;
  Graph graph_;
  std::unique_ptr<Listeners> listeners_;
  std::unique_ptr<PeerNetwork> peers_;
  std::vector<std::shared_ptr<Client>> clients_;
  std::vector<std::weak_ptr<ChannelReceiver>> receivers_;
  ActorRef<Checkpointer> checkpointer_;
  /// What is to be said once the checkpoint of that number is synced.
  std::deque<std::pair<std::uint64_t, std::function<void()>>> after_sync_;
  /// New producers that came while it awaited the clients of its last run.
  std::vector<std::shared_ptr<Connection>> deferred_;
  std::string folder_;
  /// The configuration that its file gave.
  std::string file_;
  Clock::time_point started_;
  bool expects_producers_ = false;
  bool reports_losses_ = false;
  std::uint64_t routed_at_last_tick_ = 0;
  std::uint64_t last_client_ = 0;
  Clock::time_point last_pulse_ = Clock::now();
  /// Of draining, and then of parting.
  Clock::time_point deadline_;
  std::vector<Leftover> leftovers_;
  std::optional<Error> failure_;
};

}  // namespace troupe::gateway
