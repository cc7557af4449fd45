// The actor at one end of a channel, which is an ordered two-way connection between two ranks or two
// gateways. A channel carries frames of data, and notices, which are small control messages. Sending a frame
// uses a credit, which the peer returns when it has read ("released") the frame. Notices need no credit.
//
// The channel actor stands between its owner (the actor that wants to communicate) and a Link (the connection
// itself, by shared memory, TCP or another transport). messages/channel.hpp defines the messages that it
// exchanges with the owner, and fsm/channel_table.hpp defines its states.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "actors/runtime/loop.hpp"
#include "actors/runtime/transition_log.hpp"
#include "fsm/channel_table.hpp"

namespace troupe {

/// Tells a channel's owner that the link is up. `outbox` has the link's buffers for outgoing payloads, which
/// the owner writes directly.
struct Opened {
  ChannelEnd from;
  Outbox outbox;
};

/// An actor that uses channels, and so must handle the messages that they send. `Lost` says that a link has
/// ended or failed, and `Ended` that a channel actor has stopped. `Abort` comes from the ChannelManager, when
/// the process cannot accept connections.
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
/// It exists before its link does, and queues the owner's notices until then.
class ChannelActor final : public Actor, LinkObserver {
 public:
  /// `key` names the two ranks and the channel between them. `id` serves only to identify the channel in
  /// logs.
  ChannelActor(Loop& loop, ActorRef<ChannelOwner> owner, const ChannelKey& key, std::uint64_t id);
  ~ChannelActor() override;

  // Each handler fires an event at the state machine, and acts only if the table says so: a broken channel,
  // for example, ignores the owner's requests. The two handlers that every frame needs are inline, so that
  // the compiler can make a small collective one function.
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

  // What fsm::Machine requires of its owner. `holds` evaluates the table's only guard.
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

  // The link's callbacks. `on_copied` gives the number of RDMA copies that have finished, and `on_end` says
  // that the link has closed or failed.
  [[gnu::flatten]] void on_frame(Frame frame) override;
  void on_credit() override;
  void on_copied(std::uint64_t count) override;
  void on_polling_resumed() override;
  void on_notice(Notice notice) override;
  [[gnu::noinline]] void on_end(const Error& cause) override;
  void transmit(const Notice& notice);
  /// How the owner identifies this channel: by the peer's rank and this end's tag.
  [[nodiscard]] ChannelEnd peer_end() const { return {key_.peer_rank, key_.local_tag}; }

  Loop& loop_;
  ActorRef<ChannelOwner> owner_;
  ChannelKey key_;
  std::uint64_t id_;
  fsm::ChannelMachine machine_;
  std::shared_ptr<Link> link_;
  std::vector<Notice> queued_notices_;
  /// The peer's first notice, its Greeting, has arrived. A link that ends before that was never in use, so
  /// its loss does not show that the peer died.
  bool heard_from_peer_ = false;
};

}  // namespace troupe
