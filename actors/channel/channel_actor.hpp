// The actor at one end of a channel. It turns its owner's messages into operations on a link, and back.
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

// From the channel manager: how the attempt to connect came out.
struct Linked {
  std::shared_ptr<Link> link;
};

struct Unreachable {
  Error cause;
};

class ChannelActor final : public Actor, LinkObserver {
 public:
  ChannelActor(Loop& loop, ActorRef<ChannelOwner> owner, const ChannelKey& key, std::uint64_t id);
  ~ChannelActor() override;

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
  bool has_had_notice_ = false;
};

}  // namespace troupe
