// The actor that moves messages in a gateway (Troupe's message broker). Each producer, queue, group of queues
// and channel from another gateway has one.
//
// A source reads entries (references to messages, or markers) from an Inlet. For each of its routes, a Router
// chooses where the entry goes: to one or more Destination actors, each in front of a queue, a consumer or an
// outgoing channel. With several routes, each gets a copy of the reference.
#pragma once

#include "actors/gateway/routing/router.hpp"
#include "actors/runtime/transition_log.hpp"

namespace troupe::gateway {

/// Lets a source move entries. The gateway's loop sends one to each source in its run queue.
struct Turn {};

/// Moves entries from one Inlet along its routes. It removes an entry only when every chosen Destination has
/// room, so no message is ever between two queues. When a destination is full, the source waits to be woken.
/// Its states are in `fsm::source_table`.
class Source final : public Actor {
 public:
  using State = fsm::Source::State;
  /// Limits one turn, so that a busy source cannot starve the others.
  static constexpr int max_moves_per_turn = 256;

  /// Use this instead of the constructor, since `wake` needs the source's reference to itself. `name` is for
  /// logs.
  static ActorRef<Source> make(GatewayContext& context, std::string name, std::shared_ptr<Inlet> inlet);
  Source(GatewayContext& context, std::string name, std::shared_ptr<Inlet> inlet)
      : context_(context), name_(std::move(name)), inlet_(std::move(inlet)) {}

  [[nodiscard]] State state() const { return machine_.state(); }
  /// Replaces the source's routes. This is a direct call and not a message, so that nothing more goes along a
  /// route that has been removed.
  void route(const std::vector<std::shared_ptr<Router>>& routers);
  /// Gives the source a single route, to one destination.
  void route(const ActorRef<Destination>& destination);
  /// Puts the source on the run queue, unless it is there already.
  void wake() {
    if (!self_.expired() && !std::exchange(ready_, true)) context_.ready.push_back(self_.lock());
  }

  [[nodiscard]] BlockedBy blocked_by() const;
  /// The router that refused the next entry, or null if the source is not blocked.
  [[nodiscard]] const Router* refusing_router() const {
    return state() == State::try_push ? refusing_router_.get() : nullptr;
  }

  /// The name of the queue, group or channel that the source reads. Destinations use it to record which
  /// routes have ended their stream of messages. Empty for a producer.
  std::string route_name;

  void handle(const Turn& message);
  /// The inlet's `next_deadline` has come, so it may have an entry now.
  void handle(const Alarm& message);
  void handle(const Fail& /*message*/) { machine_.fire(Event::fault, *this); }
  void handle(const Recover& message);
  void handle(const Close& message);
  void on_fault(const Error& cause) override;

  // For the state machine.
  [[nodiscard]] bool holds(fsm::Source::Guard /*quota_spent*/) const { return moved_ >= max_moves_per_turn; }
  [[nodiscard]] std::string name() const { return "the source for " + name_; }
  void trace(const fsm::Row<fsm::Source>& row) const {
    if (context_.loop.tracing()) [[unlikely]]
      log_transition(*this, row);
  }

 private:
  using Event = fsm::Source::Event;
  using Action = fsm::Source::Action;

  /// One of the source's routes.
  struct Branch {
    std::shared_ptr<Router> router;
    /// Where the previous entry went. It may have been removed since, so check that the router still has it.
    Destination* last = nullptr;
    /// Where the current entry goes.
    Destination* picked = nullptr;
  };

  /// Tries to move the next entry, and returns the outcome as an event for the state machine.
  Event route_message(const Entry& entry);
  /// A fast path: if the router has only one destination, moves the following messages in bulk.
  void move_run(Router& router);
  /// As `route_message`, for an end-of-stream marker. `incomplete` says that messages are missing.
  Event pass_end(bool incomplete);
  /// As `route_message`, for a "no result" marker (a numbered message will never come) at a queue with
  /// consumers. They must not see it, so the router takes it itself.
  Event absorb(Router& router);
  void deliver_to(Destination& destination, Entry entry);
  /// Ends a turn: notifies the destinations that got entries, and the inlet.
  void publish();
  /// Asks the destinations that refused the entry to wake this source.
  void wait_for_room();
  void go_idle();

  GatewayContext& context_;
  std::string name_;
  std::shared_ptr<Inlet> inlet_;
  std::weak_ptr<Source> self_;
  fsm::SourceMachine machine_;
  std::vector<Branch> branches_;
  /// The source is on the run queue.
  bool ready_ = false;
  /// The next entry belongs to the same batch (messages that a queue delivers together) as the previous one,
  /// so it must go to the same place.
  bool within_batch_ = false;
  /// When the pending Alarm is due, or the maximum if there is none.
  Clock::time_point alarm_ = Clock::time_point::max();

  /// The entries moved in this turn.
  int moved_ = 0;
  RouteSelection selection_;
  /// The payload size of the entry that found no room.
  std::size_t refused_bytes_ = 0;
  std::shared_ptr<Router> refusing_router_;
  /// The destinations that got entries in this turn, and are told so at its end.
  std::vector<Destination*> touched_;
};

inline void wake(const std::weak_ptr<Source>& source) {
  if (const auto alive = source.lock()) alive->wake();
}

}  // namespace troupe::gateway
