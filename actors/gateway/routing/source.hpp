// The actor that moves messages out of a producer's ring, a queue, a merge or an incoming channel.
#pragma once

#include "actors/gateway/routing/router.hpp"
#include "actors/runtime/transition_log.hpp"

namespace troupe::gateway {

struct Turn {};

class Source final : public Actor {
 public:
  using State = fsm::Source::State;
  /// The most that it moves before the other sources have had their turns.
  static constexpr int quota = 256;

  static ActorRef<Source> make(GatewayContext& context, std::string name, std::shared_ptr<Inlet> inlet);
  Source(GatewayContext& context, std::string name, std::shared_ptr<Inlet> inlet)
      : context_(context), name_(std::move(name)), inlet_(std::move(inlet)) {}

  [[nodiscard]] State state() const { return machine_.state(); }
  /// Takes effect at once, so that nothing goes along a route that has been removed.
  void route(const std::vector<std::shared_ptr<Router>>& routers);
  /// For a route to one destination alone.
  void route(const ActorRef<Destination>& destination);
  void wake() {
    if (!self_.expired() && !std::exchange(ready_, true)) context_.ready.push_back(self_.lock());
  }

  [[nodiscard]] BlockedBy blame() const;
  /// The route that refused its message, or null.
  [[nodiscard]] const Router* refuser() const {
    return state() == State::try_push ? refuser_.get() : nullptr;
  }

  /// The queue, group or channel that its routes start from. Empty for a producer.
  std::string route_name;

  void handle(const Turn& message);
  void handle(const Alarm& message);
  void handle(const Fail& /*message*/) { machine_.fire(Event::fault, *this); }
  void handle(const Recover& message);
  void handle(const Close& message);
  void on_fault(const Error& cause) override;

  // For the state machine.
  [[nodiscard]] bool holds(fsm::Source::Guard /*quota_spent*/) const { return moved_ >= quota; }
  [[nodiscard]] std::string name() const { return "the source for " + name_; }
  void trace(const fsm::Row<fsm::Source>& row) const {
    if (context_.loop.tracing()) [[unlikely]]
      log_transition(*this, row);
  }

 private:
  using Event = fsm::Source::Event;
  using Action = fsm::Source::Action;

  struct Branch {
    std::shared_ptr<Router> router;
    /// Only compared, unless the router still has it.
    Destination* last = nullptr;
    Destination* picked = nullptr;
  };

  Event route_message(const Entry& entry);
  void follow_with_run(Router& router);
  Event pass_end(bool incomplete);
  Event absorb(Router& router);
  void give(Destination& destination, Entry entry);
  void publish();
  void wait();
  void rest();

  GatewayContext& context_;
  std::string name_;
  std::shared_ptr<Inlet> inlet_;
  std::weak_ptr<Source> self_;
  fsm::SourceMachine machine_;
  std::vector<Branch> branches_;
  bool ready_ = false;
  bool within_batch_ = false;
  Clock::time_point alarm_ = Clock::time_point::max();

  int moved_ = 0;
  RouteSelection selection_;
  std::size_t refused_bytes_ = 0;
  std::shared_ptr<Router> refuser_;
  std::vector<Destination*> touched_;
};

inline void wake(const std::weak_ptr<Source>& source) {
  if (const auto alive = source.lock()) alive->wake();
}

}  // namespace troupe::gateway
