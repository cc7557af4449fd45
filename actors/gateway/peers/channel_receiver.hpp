// The receiving side of a channel: it copies messages from the link into a pool of its own, and tells the
// sender how far it has received them and how far it has committed them.
#pragma once

#include <optional>

#include "actors/gateway/peers/peer_link.hpp"
#include "actors/gateway/routing/source.hpp"
#include "fsm/gateway_link_tables.hpp"
#include "transport/clients/block_allocator.hpp"
#include "transport/clients/handle_table.hpp"

namespace troupe::gateway {

class ChannelReceiver final : public Inlet, public Pollable, public Persistent, PeerLink::User {
 public:
  ChannelReceiver(GatewayContext& context, std::string name, const ChannelKey& key);

  /// It replaces any earlier link.
  void adopt(const std::shared_ptr<Link>& link);
  /// Sends its last report, and ends the link.
  void close();
  void erase();
  [[nodiscard]] PeerLink* peer_link() const { return peer_link_.get(); }

  Entry* peek() override;
  Entry pop() override;
  [[nodiscard]] std::string awaits() const override;
  void fail(const Error& cause) override {
    if (machine_.state() != State::disconnected) lose_link(cause.what());
  }
  bool poll() override;

  void save(Checkpoint& checkpoint) override;
  void on_committed() override { written_ = saved_; }
  void on_synced() override { progress_.committed = written_; }

  // For the state machine.
  [[nodiscard]] static bool holds(fsm::ChannelReceiver::Guard /*always*/) { return true; }
  [[nodiscard]] std::string name() const { return "the receiver of " + title_; }
  void trace(const fsm::Row<fsm::ChannelReceiver>& row) const {
    if (context_.loop.tracing()) log_transition(*this, row);
  }

  std::weak_ptr<Source> source;

 private:
  using State = fsm::ChannelReceiver::State;
  using Event = fsm::ChannelReceiver::Event;
  using Action = fsm::ChannelReceiver::Action;

  static constexpr std::size_t pool_bytes = 256U << 20;

  [[nodiscard]] bool connected() const { return machine_.state() == State::connected; }
  void on_link_event() override;
  void on_note(const FlushNote& note) override;
  void lose_link(const std::string& why) override;
  void drop_link();
  void resume(const Resume& greeting);
  bool read_from(const Frame& frame);
  bool find_room();
  void complete();
  [[nodiscard]] FlushKey local_key(std::uint64_t owner, std::uint32_t generation) const;
  bool report();
  void answer_watches();

  GatewayContext& context_;
  std::string name_;
  std::string title_;
  ChannelKey key_;
  std::shared_ptr<Pool> pool_;
  BlockAllocator blocks_{pool_bytes};
  HandleTable<Block> tickets_;
  bool erased_ = false;

  fsm::ChannelReceiverMachine machine_;
  ActorRef<PeerLink> peer_link_;
  std::uint64_t sender_ = 0;
  Progress progress_;
  /// `progress_.received` as it was at the last snapshot, and at the last commit.
  std::uint64_t saved_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t told_committed_ = 0;
  /// A record has come since the last report.
  bool owes_report_ = false;
  /// It has stopped reading, until the disk has caught up.
  bool paused_ = false;

  /// In the link's first frame.
  std::size_t offset_ = 0;
  std::optional<storage::RecordHeader> header_;
  /// Set once the record has room. The parts of its body that are still to come go to `unfilled_`.
  std::optional<MessageDescriptor> descriptor_;
  std::string dead_letter_source_;
  std::array<std::span<std::byte>, 3> unfilled_;
  std::optional<Entry> entry_;

  std::map<FlushKey, FlushNote> watches_;
  /// Tallies from before this link that its sender has not mentioned yet.
  std::set<FlushKey> unclaimed_;
};

}  // namespace troupe::gateway
