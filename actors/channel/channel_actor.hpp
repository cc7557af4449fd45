// The actor at one end of a channel, which is a two-way connection between two ranks or two gateways.
//
// The channel actor stands between its owner (the actor that wants to communicate) and a Link (a transport,
// such as shared memory or TCP). messages/channel.hpp defines the messages that it exchanges with the owner,
// and fsm/channel_table.hpp defines its states.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "actors/runtime/loop.hpp"
#include "actors/runtime/transition_log.hpp"
#include "fsm/channel_table.hpp"

namespace troupe {

/// Tells a channel's owner that the link is up, and where to write payloads.
struct Opened {
  ChannelEnd from;
  Outbox outbox;
};

/// An actor that uses channels, and so must handle the messages that they send. `Abort` comes from the
/// channel manager, when the process cannot accept connections.
class ChannelOwner : public Actor {
 public:
  virtual void handle(const Opened& message) = 0;
  virtual void handle(const Arrived& message) = 0;
  virtual void handle(const Credit& message) = 0;
  virtual void handle(const Copied& message) = 0;
  virtual void handle(const NoticeArrived& message) = 0;
  virtual void handle(const Lost& message) = 0;
  virtual void handle(const Ended& message) = 0;
  virtual void handle(const Abort& message) = 0;
};

/// Tells a channel actor that its connection has been made.
struct Linked {
  std::shared_ptr<Link> link;
};

/// Tells a channel actor that its connection could not be made.
struct Unreachable {
  Error cause;
};

/// Turns the owner's messages into operations on the link, and the link's events into messages to the owner.
/// It exists before its link does, and queues the owner's notices (control messages) until then.
class ChannelActor final : public Actor, LinkObserver {
 public:
  /// `id` identifies the channel in logs.
  ChannelActor(Loop& loop, ActorRef<ChannelOwner> owner, const ChannelKey& key, std::uint64_t id);
  ~ChannelActor() override;

  // The two handlers that every frame needs are inline, so that a small call can be compiled as one function.
  void handle(const Put& message) {
    if (machine_.fire(Event::put, *this) != Action::transmit) return;
    link_->put(message.header);
    loop_.flush_soon(*link_);
  }

  void handle(const Release& /*message*/) {
    if (machine_.fire(Event::release, *this) != Action::transmit) return;
    link_->release();
    loop_.flush_soon(*link_);
  }

  void handle(const PutFrom& message);
  void handle(const RemoteCopy& message);
  void handle(const Expose& message);
  void handle(const Withdraw& message);
  void handle(const RevokeAccess& message);
  void handle(const Linked& message);
  void handle(const Unreachable& message) { on_end(message.cause); }
  void handle(const Notify& message);
  void handle(const CloseChannel& message);
  void on_fault(const Error& cause) override { on_end(cause); }

  // For the state machine.
  [[nodiscard]] bool holds(fsm::Channel::Guard /*last_credit*/) const {
    return link_->flow_control().credits() == 1;
  }
  [[nodiscard]] std::string name() const;
  void trace(const fsm::Row<fsm::Channel>& row) const {
    if (loop_.tracing()) [[unlikely]]
      log_transition(*this, row);
  }

 private:
  using Event = fsm::Channel::Event;
  using Action = fsm::Channel::Action;

  [[gnu::flatten]] void on_frame(Frame frame) override;
  void on_credit() override;
  void on_copied(std::uint64_t count) override;
  void on_notice(Notice notice) override;
  [[gnu::noinline]] void on_end(const Error& cause) override;
  void transmit(const Notice& notice);
  [[nodiscard]] ChannelEnd peer_end() const { return {key_.peer_rank, key_.local_tag}; }

  Loop& loop_;
  ActorRef<ChannelOwner> owner_;
  ChannelKey key_;
  std::uint64_t id_;
  fsm::ChannelMachine machine_;
  std::shared_ptr<Link> link_;
  std::vector<Notice> queued_notices_;
  /// The peer's Greeting has arrived. If the link ends before that, the channel was never in use.
  bool has_had_notice_ = false;
};

}  // namespace troupe
