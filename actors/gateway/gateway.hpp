// The actor for a gateway as a whole. It admits clients, links and changes, keeps time, and drains.
#pragma once

#include "actors/gateway/client.hpp"
#include "actors/transitions.hpp"

namespace troupe::gateway {

struct Asked {
  std::shared_ptr<Connection> connection;
};

struct Stop {};

/// How a gateway meets its clients and other gateways. A simulation brings its own.
struct Openers {
  std::function<decltype(Listeners::open)> listeners = Listeners::open;
  std::function<decltype(Peers::open)> peers = Peers::open;
};

class Gateway final : public Actor {
 public:
  Gateway(Context& context, Openers openers) : context_(context), openers_(std::move(openers)), graph_(context) {}

  /// Throws if it cannot listen.
  void open(Config config);
  /// Lets go of all that needs the loop.
  void shut();
  [[nodiscard]] bool closed() const { return machine_.state() == State::closed; }
  [[nodiscard]] const std::vector<Leftover>& leftovers() const { return leftovers_; }
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }

  /// Looks once at each client's ring and incoming channel. True if there was something to do.
  bool attend();
  void arm();
  void disarm();

  void handle(const Asked& message);
  void handle(const Offer& offer);
  void handle(const Tick& message);
  void handle(const Stop& message);
  void fault(const Error& cause) override;

  // For the state machine.
  [[nodiscard]] bool holds(fsm::Gateway::Guard guard) const;
  [[nodiscard]] std::string name() const { return "gateway \"" + context_.gateway + '"'; }
  void trace(const fsm::Row<fsm::Gateway>& row) const {
    if (context_.loop.tracing() && row.event != Event::tick) log_transition(*this, row);
  }

 private:
  using State = fsm::Gateway::State;
  using Event = fsm::Gateway::Event;
  using Action = fsm::Gateway::Action;

  void serve(const std::shared_ptr<Connection>& connection, Action action);
  void attach(const std::shared_ptr<Connection>& connection, bool restricted);
  void change(const Edited& next);
  void check(Clock::time_point now);
  void pulse(Seconds elapsed);
  [[nodiscard]] bool also_consumes(const Credentials& caller) const;
  void drain();
  void part();

  Context& context_;
  Openers openers_;
  fsm::GatewayMachine machine_;
  Graph graph_;
  std::unique_ptr<Listeners> listeners_;
  std::unique_ptr<Peers> peers_;
  std::vector<std::shared_ptr<Client>> clients_;
  std::vector<std::weak_ptr<Receiver>> receivers_;
  std::uint64_t last_client_ = 0;
  Clock::time_point last_pulse_ = Clock::now();
  /// Of draining, and then of parting.
  Clock::time_point deadline_;
  std::vector<Leftover> leftovers_;
  std::optional<Error> failure_;
};

}  // namespace troupe::gateway
