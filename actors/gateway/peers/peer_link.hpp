// One network connection between two gateways (message brokers). It serves one gateway channel, a one-way
// flow of messages with a ChannelSender at one end and a ChannelReceiver at the other.
//
// Data travels in frames. Each frame needs one of a fixed number of buffers (slots), and a credit tells the
// writer that a slot is free again. Notices are small control messages that need no slot.
#pragma once

#include "actors/channel/port.hpp"
#include "actors/gateway/context.hpp"

namespace troupe::gateway {

/// The slots as the sending gateway sees them: 8 outgoing and 4 incoming, of 256 KiB each. Only small
/// progress reports come back.
inline constexpr Geometry link_geometry{8, 4, 256U << 10};

/// The actor between a ChannelSender or ChannelReceiver and its connection. The frames themselves are moved
/// by a ChannelActor, a general transport class that despite its name is no gateway channel. PeerLink owns
/// that actor, and passes its events to the Handler. It also exchanges heartbeats, and detects a silent peer.
/// Each new connection gets a new PeerLink, so late events of an old connection cannot be mistaken for the
/// new one's.
class PeerLink final : public ChannelOwner {
 public:
  /// Implemented by the sender or the receiver that uses the link.
  class Handler {
   public:
    /// The link can carry frames. This is the first call, and `on_link_event` follows it.
    virtual void on_link_opened() {}
    /// The link has opened, or a frame or credit has arrived. An exception from this ends the link.
    virtual void on_link_event() = 0;
    /// The peer asks or reports what became of a producer's messages. See routing/flush_tracker.hpp.
    virtual void on_flush_note(const FlushNote& note) = 0;
    /// The link has failed or the peer has closed it. The handler must call `PeerLink::close`.
    virtual void on_link_lost(const std::string& why) = 0;

   protected:
    ~Handler() = default;
  };

  /// Starts to use `link`, which is already connected. `handler` must stay alive until `close`, and gets its
  /// first call only after `make` has returned. `key` identifies the gateway channel.
  static ActorRef<PeerLink> make(GatewayContext& context, Handler& handler, const ChannelKey& key,
                                 const std::shared_ptr<Link>& link);
  PeerLink(GatewayContext& context, Handler& handler) : context_(context), handler_(&handler) {}

  /// For reading and writing the link's frames.
  [[nodiscard]] Port& port() { return *port_; }
  /// The transport's name, such as "tcp", for `troupe status`.
  [[nodiscard]] std::string_view transport() const { return transport_; }
  /// The last heartbeat that the peer sent.
  [[nodiscard]] const Heartbeat& last_heartbeat() const { return last_heartbeat_; }
  /// Sends a heartbeat, and fails the link if the peer has been silent for longer than
  /// `Settings::peer_timeout`, plus a second for a heartbeat in transit. Call it once a second. Silence is
  /// measured in these calls, so a pause of this process is not blamed on the peer.
  void heartbeat(const Heartbeat& status);
  /// Starts to close the connection. The handler gets no more calls, and may be destroyed.
  void close();

  /// Sends the notes as notices, so that they arrive even while all slots are full.
  void send(std::span<const FlushNote> notes);
  /// Sends the handshake, which must be the first frame.
  void send_handshake(const Resume& resume);
  /// Reads the peer's first frame. Throws unless that is a handshake.
  Resume take_handshake();

  /// The ChannelActor's events. The first three update the port and call the Handler. `Lost` and `Abort` fail
  /// the link, and `Ended` says that the ChannelActor has exited.
  void handle(const Opened& message) override { forward(message); }
  void handle(const Arrived& message) override { forward(message); }
  void handle(const Credit& message) override { forward(message); }
  void handle(const Copied& /*message*/) override {}
  void handle(const NoticeArrived& message) override;
  void handle(const Lost& message) override { on_fault(message.cause.error()); }
  void handle(const Ended& message) override;
  void handle(const Abort& message) override { on_fault(message.cause); }
  void on_fault(const Error& cause) override {
    if (handler_ != nullptr) handler_->on_link_lost(cause.what());
  }

 private:
  template <class Message>
  void forward(const Message& message) {
    if (handler_ == nullptr) return;
    missed_heartbeats_ = 0;
    port_->on_message(message);
    if constexpr (std::is_same_v<Message, Opened>) handler_->on_link_opened();
    handler_->on_link_event();
  }

  GatewayContext& context_;
  /// Null after `close`.
  Handler* handler_;
  ActorRef<ChannelActor> channel_;
  std::unique_ptr<Port> port_;
  std::string_view transport_;
  Heartbeat last_heartbeat_;
  /// The calls of `heartbeat` since anything last arrived from the peer.
  int missed_heartbeats_ = 0;
};

}  // namespace troupe::gateway
