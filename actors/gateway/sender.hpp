// The sending side of a channel. It keeps each message until the other gateway has settled it, so a new link,
// or that gateway's successor, gets all that it lacks.
#pragma once

#include <map>

#include "actors/gateway/store.hpp"
#include "actors/gateway/peer_link.hpp"
#include "transport/peers.hpp"

namespace troupe::gateway {

class Sender final : public Outlet, PeerLink::User, public std::enable_shared_from_this<Sender> {
 public:
  Sender(Context& context, std::string title, const ChannelKey& key)
      : context_(context), title_(std::move(title)), key_(key) {}

  /// Dials, if it has no link and the time has come.
  void keep_linked(Peers& peers, const HostPort& address, Clock::time_point now);
  void close();
  [[nodiscard]] PeerLink* peer_link() const { return peer_link_.get(); }
  /// Those that the other gateway does not have yet.
  [[nodiscard]] std::size_t on_the_way() const { return count_from(confirmed_); }
  [[nodiscard]] std::size_t unsettled() const { return count_from(0); }
  /// Those that may exist nowhere else: with no link, the other gateway may have died.
  [[nodiscard]] std::size_t at_stake() const { return resumed_ ? on_the_way() : unsettled(); }

  bool has_room(std::size_t /*bytes*/) override { return has_room_now(); }
  std::size_t places() override { return has_room_now() ? depth - (next_number_ - confirmed_) : 0; }
  void take(Entry entry) override;
  void publish() override;
  [[nodiscard]] std::size_t load() const override { return unsettled_.size(); }
  [[nodiscard]] Blame blame() const override;

  std::size_t depth = 1;
  std::weak_ptr<Destination> destination;
  Counts counts;

 private:
  [[nodiscard]] bool has_room_now() const { return next_number_ - confirmed_ < depth; }
  [[nodiscard]] std::size_t count_from(std::uint64_t number) const;
  void on_link_event() override;
  void lose_link(const std::string& why) override;
  void give_up_dial(const std::string& why);
  void resume(const Resume& answer);
  void settle(const Frame& frame);
  void confirm(std::uint64_t position);
  void join_ends(std::map<std::uint64_t, Entry>::iterator second);
  std::size_t fill(std::byte* slot);
  template <class Message>
  void tell_destination(const Message& message);

  Context& context_;
  std::string title_;
  ChannelKey key_;
  std::uint64_t incarnation_ = new_incarnation();
  std::uint64_t receiver_ = 0;

  ActorRef<PeerLink> peer_link_;
  bool greeted_ = false;
  bool resumed_ = false;
  std::string peer_;
  std::string trouble_ = "it has not answered yet";
  bool complained_ = false;
  std::uint64_t dials_ = 0;
  bool dialling_ = false;
  /// Of the next dial, or of giving this one up.
  Clock::time_point next_try_;
  Seconds delay_{0};

  std::map<std::uint64_t, Entry> unsettled_;
  std::uint64_t next_number_ = 0;
  /// The receiver has all below this.
  std::uint64_t confirmed_ = 0;
  /// The message that is being written, and how much of its record has been.
  std::uint64_t writing_ = 0;
  std::size_t written_ = 0;
  std::uint64_t settlements_ = 0;
};

}  // namespace troupe::gateway
