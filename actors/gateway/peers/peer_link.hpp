// The owner of one link between two gateways. A new link gets a new one, so that nothing stale reaches it.
#pragma once

#include "actors/channel/port.hpp"
#include "actors/gateway/context.hpp"

namespace troupe::gateway {

/// As the sending side sees it. The other way go only small reports.
inline constexpr Geometry link_geometry{8, 4, 256U << 10};

class PeerLink final : public ChannelOwner {
 public:
  class User {
   public:
    /// The link can carry frames. This is the first call, and `on_link_event` follows it.
    virtual void on_link_opened() {}
    /// The link has opened, or has a frame or credit. What this throws ends it.
    virtual void on_link_event() = 0;
    virtual void on_note(const FlushNote& note) = 0;
    /// The user must then call `PeerLink::close`.
    virtual void lose_link(const std::string& why) = 0;

   protected:
    ~User() = default;
  };

  static ActorRef<PeerLink> make(GatewayContext& context, User& user, const ChannelKey& key,
                                 const std::shared_ptr<Link>& link);
  PeerLink(GatewayContext& context, User& user) : context_(context), user_(&user) {}

  [[nodiscard]] Port& port() { return *port_; }
  [[nodiscard]] std::string_view transport() const { return transport_; }
  [[nodiscard]] const Heartbeat& last_pulse() const { return last_pulse_; }
  /// Once a second. A pause of this gateway's own is so not held against the other.
  void pulse(const Heartbeat& news);
  /// Its user hears no more.
  void close();

  void send(std::span<const FlushNote> notes);
  void put(const Resume& resume);
  /// Takes the first frame, which must be one.
  Resume take_resume();

  void handle(const Opened& message) override { pass_on(message); }
  void handle(const Arrived& message) override { pass_on(message); }
  void handle(const Credit& message) override { pass_on(message); }
  void handle(const Copied& /*message*/) override {}
  void handle(const NoticeArrived& message) override;
  void handle(const Lost& message) override { on_fault(message.cause.error()); }
  void handle(const Ended& message) override;
  void handle(const Abort& message) override { on_fault(message.cause); }
  void on_fault(const Error& cause) override {
    if (user_ != nullptr) user_->lose_link(cause.what());
  }

 private:
  template <class Message>
  void pass_on(const Message& message) {
    if (user_ == nullptr) return;
    silent_pulses_ = 0;
    port_->on_message(message);
    if constexpr (std::is_same_v<Message, Opened>) user_->on_link_opened();
    user_->on_link_event();
  }

  GatewayContext& context_;
  User* user_;
  ActorRef<ChannelActor> channel_;
  std::unique_ptr<Port> port_;
  std::string_view transport_;
  Heartbeat last_pulse_;
  int silent_pulses_ = 0;
};

}  // namespace troupe::gateway
