// The actor in front of a queue, a consumer or an outgoing channel. It keeps those who wait for it in line,
// and ends its stream when all that feed it have ended theirs.
#pragma once

#include <array>
#include <map>
#include <set>

#include "actors/gateway/flow.hpp"
#include "actors/transitions.hpp"
#include "fsm/gateway_tables.hpp"

namespace troupe::gateway {

struct Pushed {};
struct Room {};

struct Refused {
  std::weak_ptr<Source> source;
  std::size_t bytes = 0;
  bool wants_live = false;
  /// It moved something in this turn.
  bool served = false;
};

class Destination final : public Actor {
 public:
  using State = fsm::Destination::State;

  Destination(Context& context, std::string name, std::shared_ptr<Outlet> outlet)
      : context_(context), name_(std::move(name)), outlet_(std::move(outlet)) {}

  [[nodiscard]] State state() const { return machine_.state(); }
  [[nodiscard]] bool in_service() const { return state() != State::error && state() != State::closed; }
  /// Null once it has closed.
  [[nodiscard]] Outlet* outlet() const { return outlet_.get(); }
  [[nodiscard]] bool accepts(std::size_t bytes) const { return in_service() && outlet_->has_room(bytes); }

  // Who feeds it.
  void set_routes(const std::set<const Source*>& sources, std::size_t least_producers);
  void add_producer(const Source& source) { producers_.insert(&source); }
  void remove_producer(const Source& source);
  [[nodiscard]] bool has_producers() const { return !producers_.empty(); }
  [[nodiscard]] bool has_one_feeder() const { return producers_.size() == 1 && routes_.empty(); }
  void take_end(const Source& source);

  /// Whoever makes room calls this.
  void note_room() {
    if (!waiters_.empty()) context_.loop.tell(*this, Room{});
  }

  void handle(const Pushed& /*message*/) { react(Event::pushed); }
  void handle(const Refused& message);
  void handle(const Room& /*message*/) { react(Event::room); }
  void handle(const Fail& /*message*/) { react(Event::fault); }
  void handle(const Recover& /*message*/) { react(Event::recover); }
  void handle(const Close& /*message*/) { react(Event::close); }
  void fault(const Error& cause) override;

  // For the state machine.
  [[nodiscard]] bool holds(fsm::Destination::Guard guard) const;
  [[nodiscard]] std::string name() const { return "the destination for " + name_; }
  void trace(const fsm::Row<fsm::Destination>& row) const {
    if (context_.loop.tracing()) [[unlikely]]
      log_transition(*this, row);
  }

  /// Set by the source whose turn it is, which then tells it Pushed.
  bool touched = false;
  /// When it last took a message, by the gateway's count.
  std::uint64_t last_used = 0;

 private:
  using Event = fsm::Destination::Event;
  using Action = fsm::Destination::Action;

  void react(Event event);
  void end_if_all_have();

  Context& context_;
  std::string name_;
  std::shared_ptr<Outlet> outlet_;
  fsm::DestinationMachine machine_;
  std::set<std::weak_ptr<Source>, std::owner_less<>> waiters_;
  /// The same in order: those that were not served, and those that were.
  std::array<std::vector<std::weak_ptr<Source>>, 2> lines_;
  std::size_t swept_size_ = 8;
  Refused last_refusal_;

  /// With the ends that each is ahead of the others.
  std::map<const Source*, unsigned> routes_;
  std::set<const Source*> producers_;
  std::size_t ended_producers_ = 0;
  std::size_t least_producers_ = 1;
};

}  // namespace troupe::gateway
