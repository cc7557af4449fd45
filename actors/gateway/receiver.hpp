// The receiving side of a channel: it copies messages from the link into a pool of its own, and tells the
// sender what became of each.
#pragma once

#include <optional>

#include "actors/gateway/source.hpp"
#include "actors/gateway/peer_link.hpp"
#include "transport/clients/blocks.hpp"
#include "transport/clients/tickets.hpp"

namespace troupe::gateway {

class Receiver final : public Inlet, public Attendant, PeerLink::User {
 public:
  Receiver(Context& context, std::string title);

  /// It replaces any earlier link.
  void adopt(const ChannelKey& key, const std::shared_ptr<Link>& link);
  void close();
  [[nodiscard]] PeerLink* peer_link() const { return peer_link_.get(); }

  Entry* peek() override;
  Entry pop() override;
  [[nodiscard]] std::string awaits() const override;
  void fail(const Error& cause) override { lose_link(cause.what()); }
  bool attend() override;

  std::weak_ptr<Source> source;

 private:
  static constexpr std::size_t pool_bytes = 256U << 20;

  struct Ticket {
    Block block;
    std::uint64_t number = 0;
    /// 0 if no sender is to hear of it.
    std::uint64_t incarnation = 0;
  };

  void on_link_event() override;
  void lose_link(const std::string& why) override;
  void drop_link();
  void resume(const Resume& greeting);
  void forget_settlements(std::uint64_t read);
  bool read_from(const Frame& frame);
  bool find_room();
  bool answer();

  Context& context_;
  std::string title_;
  std::shared_ptr<Pool> pool_;
  Blocks blocks_{pool_bytes};
  Tickets<Ticket> tickets_;

  ActorRef<PeerLink> peer_link_;
  bool resumed_ = false;
  /// It is new for each sender that this side meets.
  std::uint64_t incarnation_ = 0;
  std::uint64_t sender_ = 0;
  std::uint64_t next_number_ = 0;
  std::uint64_t told_number_ = 0;

  /// In the link's first frame.
  std::size_t offset_ = 0;
  std::optional<Record> record_;
  /// There once the record has room, and whole once `filled_` has reached its extent.
  std::optional<Entry> entry_;
  std::size_t filled_ = 0;

  /// Kept until the sender has read them. The first has the number `forgotten_`.
  std::deque<Settlement> settlements_;
  std::uint64_t forgotten_ = 0;
  std::uint64_t told_ = 0;
};

}  // namespace troupe::gateway
