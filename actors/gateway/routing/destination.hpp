// The receiving side of a route, the rule by which a gateway (Troupe's message broker) moves messages.
//
// A Source actor takes entries (references to messages) from a producer or a queue, a limited number in each
// of its turns. It puts them into an Outlet: a queue, a consumer, or a channel to another gateway. A stream
// is a series of messages up to an end marker.
#pragma once

#include <array>
#include <map>
#include <set>

#include "actors/gateway/routing/inlet_outlet.hpp"
#include "actors/gateway/routing/stream_tracker.hpp"
#include "actors/runtime/transition_log.hpp"
#include "fsm/gateway_tables.hpp"

namespace troupe::gateway {

/// Entries have been put into the destination's outlet, and should be published to its reader.
struct Pushed {};
/// The outlet may have room again.
struct RoomFreed {};

/// A source could not give the destination a message, and asks to be woken when it should try again.
struct Refused {
  std::weak_ptr<Source> source;
  /// The size of the refused payload.
  std::size_t bytes = 0;
  /// The source is balancing load, so room is not enough: somebody must also be reading the outlet.
  bool wants_live = false;
  /// The source moved at least one entry in this turn, so it is woken after the sources that moved none.
  bool served = false;
  /// The name of the queue, group or channel that the source reads, which also names its route.
  std::string route;
};

/// The actor that applies back-pressure for one Outlet. Sources write straight into the outlet while it has
/// room. The destination keeps a list of the sources that it refused, and wakes them in a fair order. Its
/// states are in `fsm::destination_table`.
class Destination final : public Actor {
 public:
  using State = fsm::Destination::State;

  Destination(GatewayContext& context, std::string name, std::shared_ptr<Outlet> outlet)
      : context_(context), name_(std::move(name)), outlet_(std::move(outlet)) {}

  /// Makes the destination of a queue or a channel. Unlike the constructor, which serves consumers, it sets
  /// `stream`, whose state is stored on disk under `key`. `name` is for logs and status reports.
  static ActorRef<Destination> make(GatewayContext& context, const std::string& key, const std::string& name,
                                    std::shared_ptr<Outlet> outlet);

  [[nodiscard]] State state() const { return machine_.state(); }
  /// False once closed, and between the messages Fail and Recover, which mark the time for which a channel is
  /// disconnected or a consumer is overdue with its acknowledgements.
  [[nodiscard]] bool in_service() const { return state() != State::error && state() != State::closed; }
  /// Null once the destination has closed.
  [[nodiscard]] Outlet* outlet() const { return outlet_.get(); }
  /// True if a message with a payload of `bytes` may be put into the outlet now.
  [[nodiscard]] bool accepts(std::size_t bytes) const { return in_service() && outlet_->has_room(bytes); }

  /// True if the route has ended its part of the current stream. Its next stream must wait until the other
  /// routes and producers have ended this one.
  [[nodiscard]] bool awaits_others(const std::string& route) const {
    return stream && stream->has_ended(route);
  }
  /// Adds an entry even if the outlet is full, for entries that cannot wait, such as failed messages on their
  /// way to the dead-letter queue.
  void push(Entry entry);

  /// Call this after making room in the outlet, so that waiting sources are woken.
  void note_room() {
    if (!waiters_.empty()) context_.loop.tell(*this, RoomFreed{});
  }

  void handle(const Pushed& /*message*/) { fire(Event::pushed); }
  void handle(const Refused& message);
  void handle(const RoomFreed& /*message*/) { fire(Event::room); }
  void handle(const Fail& /*message*/) { fire(Event::fault); }
  void handle(const Recover& /*message*/) { fire(Event::recover); }
  void handle(const Close& /*message*/) { fire(Event::close); }
  void on_fault(const Error& cause) override;

  // For the state machine.
  [[nodiscard]] bool holds(fsm::Destination::Guard guard) const;
  [[nodiscard]] std::string name() const { return "the destination for " + name_; }
  void trace(const fsm::Row<fsm::Destination>& row) const {
    if (context_.loop.tracing()) [[unlikely]]
      log_transition(*this, row);
  }

  /// Decides when the stream of messages into the outlet ends. Null for a consumer.
  std::unique_ptr<StreamTracker> stream;
  /// The running source has put entries into the outlet, and will send Pushed at the end of its turn.
  bool touched = false;
  /// When the outlet last got a message, by the gateway's count of routing decisions. Load balancing prefers
  /// the lowest in a tie.
  std::uint64_t last_used = 0;

 private:
  using Event = fsm::Destination::Event;
  using Action = fsm::Destination::Action;

  void fire(Event event);

  GatewayContext& context_;
  std::string name_;
  std::shared_ptr<Outlet> outlet_;
  fsm::DestinationMachine machine_;
  std::set<std::weak_ptr<Source>, std::owner_less<>> waiters_;
  /// The same sources in the order of waking: first those that moved nothing in their turn, then the others.
  std::array<std::vector<std::weak_ptr<Source>>, 2> wake_order_;
  /// Closed sources are removed from `waiters_` only when it has grown to twice this size.
  std::size_t swept_size_ = 8;
  /// The latest refusal. Room may have been freed while it was in the mailbox, so the state machine checks it
  /// again before it lets the source wait.
  Refused last_refusal_;
};

}  // namespace troupe::gateway
