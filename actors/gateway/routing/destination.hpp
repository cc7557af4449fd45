// The actor in front of a queue, a consumer or an outgoing channel. It keeps those who wait for it in line.
#pragma once

#include <array>
#include <map>
#include <set>

#include "actors/gateway/routing/stream_tracker.hpp"
#include "actors/runtime/transition_log.hpp"
#include "fsm/gateway_tables.hpp"

namespace troupe::gateway {

struct Pushed {};
struct RoomFreed {};

struct Refused {
  std::weak_ptr<Source> source;
  std::size_t bytes = 0;
  bool wants_live = false;
  /// It moved something in this turn.
  bool served = false;
  std::string route;
};

class Destination final : public Actor {
 public:
  using State = fsm::Destination::State;

  Destination(GatewayContext& context, std::string name, std::shared_ptr<Outlet> outlet)
      : context_(context), name_(std::move(name)), outlet_(std::move(outlet)) {}

  /// For a queue or a channel, which has a stream. `key` is the stream's in the journal.
  static ActorRef<Destination> make(GatewayContext& context, const std::string& key, const std::string& name,
                                    std::shared_ptr<Outlet> outlet);

  [[nodiscard]] State state() const { return machine_.state(); }
  [[nodiscard]] bool in_service() const { return state() != State::error && state() != State::closed; }
  /// Null once it has closed.
  [[nodiscard]] Outlet* outlet() const { return outlet_.get(); }
  [[nodiscard]] bool accepts(std::size_t bytes) const { return in_service() && outlet_->has_room(bytes); }

  /// That route has ended its part of the stream, and must wait for the others.
  [[nodiscard]] bool awaits_others(const std::string& route) const {
    return stream && stream->has_ended(route);
  }
  /// Puts an entry in whether or not there is room.
  void push(Entry entry);

  /// Whoever makes room calls this.
  void note_room() {
    if (!waiters_.empty()) context_.loop.tell(*this, RoomFreed{});
  }

  void handle(const Pushed& /*message*/) { react(Event::pushed); }
  void handle(const Refused& message);
  void handle(const RoomFreed& /*message*/) { react(Event::room); }
  void handle(const Fail& /*message*/) { react(Event::fault); }
  void handle(const Recover& /*message*/) { react(Event::recover); }
  void handle(const Close& /*message*/) { react(Event::close); }
  void on_fault(const Error& cause) override;

  // For the state machine.
  [[nodiscard]] bool holds(fsm::Destination::Guard guard) const;
  [[nodiscard]] std::string name() const { return "the destination for " + name_; }
  void trace(const fsm::Row<fsm::Destination>& row) const {
    if (context_.loop.tracing()) [[unlikely]]
      log_transition(*this, row);
  }

  /// Null for a consumer.
  std::unique_ptr<StreamTracker> stream;
  /// Set by the source whose turn it is, which then tells it Pushed.
  bool touched = false;
  /// When it last took a message, by the gateway's count.
  std::uint64_t last_used = 0;

 private:
  using Event = fsm::Destination::Event;
  using Action = fsm::Destination::Action;

  void react(Event event);

  GatewayContext& context_;
  std::string name_;
  std::shared_ptr<Outlet> outlet_;
  fsm::DestinationMachine machine_;
  std::set<std::weak_ptr<Source>, std::owner_less<>> waiters_;
  /// The same in order: those that were not served, and those that were.
  std::array<std::vector<std::weak_ptr<Source>>, 2> lines_;
  std::size_t swept_size_ = 8;
  Refused last_refusal_;
};

}  // namespace troupe::gateway
