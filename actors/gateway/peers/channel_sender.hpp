// The sending side of a channel. Its messages are in a store of their own, the outbox, and stay there until
// the other gateway has committed them. So a new link, or either gateway after a restart, has all that is
// missing.
#pragma once

#include <map>

#include "actors/gateway/peers/peer_link.hpp"
#include "actors/gateway/storage/queue_store.hpp"
#include "fsm/gateway_link_tables.hpp"
#include "transport/peer_network.hpp"

namespace troupe::gateway {

class ChannelSender final : public Outlet,
                            public EntryHolder,
                            public Persistent,
                            PeerLink::User,
                            public std::enable_shared_from_this<ChannelSender> {
 public:
  ChannelSender(GatewayContext& context, std::string name, std::shared_ptr<QueueStore> outbox,
                const ChannelKey& key);

  /// Dials, if it has no link and the time has come.
  void keep_linked(PeerNetwork& peers, const HostPort& address, Clock::time_point now);
  /// Ends the link, and lets go of the outbox's entries.
  void close();
  [[nodiscard]] PeerLink* peer_link() const { return peer_link_.get(); }
  [[nodiscard]] bool connected() const { return machine_.state() == State::connected; }
  [[nodiscard]] QueueStore& outbox() const { return *outbox_; }
  /// Those that the other gateway does not have yet.
  [[nodiscard]] std::size_t on_the_way() const { return outbox_->size() + sent_.size() - received_; }
  /// The messages beyond the channel whose fate a connected producer has yet to hear.
  [[nodiscard]] std::size_t unsettled() const;
  void send_note(const FlushNote& note);

  bool has_room(std::size_t /*bytes*/) override { return on_the_way() < depth; }
  std::size_t places() override { return depth - std::min(depth, on_the_way()); }
  void take(Entry entry) override { outbox_->take(std::move(entry)); }
  void take_run(std::span<Entry> run) override { outbox_->take_run(run); }
  void publish() override;
  [[nodiscard]] std::size_t load() const override { return outbox_->load(); }
  [[nodiscard]] bool live() const override { return connected(); }
  [[nodiscard]] BlockedBy blame() const override;

  void for_each_held(const QueueStore& store, const Visit& visit) override;

  void save(Checkpoint& /*checkpoint*/) override {}
  void on_synced() override;

  // For the state machine.
  [[nodiscard]] static bool holds(fsm::ChannelSender::Guard /*always*/) { return true; }
  [[nodiscard]] std::string name() const { return "the sender of " + outbox_->title; }
  void trace(const fsm::Row<fsm::ChannelSender>& row) const {
    if (context_.loop.tracing()) log_transition(*this, row);
  }

  std::size_t depth = 1;
  std::weak_ptr<Destination> destination;

 private:
  using State = fsm::ChannelSender::State;
  using Event = fsm::ChannelSender::Event;
  using Action = fsm::ChannelSender::Action;

  [[nodiscard]] bool has_link() const { return machine_.state() == State::handshaking || connected(); }
  void dial(PeerNetwork& peers, const HostPort& address);
  void on_dial_failed(const Error& cause);
  void on_link_opened() override;
  void on_link_event() override;
  void on_note(const FlushNote& note) override;
  void lose_link(const std::string& why) override;
  void give_up_dial(const std::string& why);
  void drop_link();
  void on_handshake();
  void resume();
  void confirm(const Frame& frame);
  void release_committed();
  void send_due_notes();
  bool start_record();
  std::size_t fill(std::byte* slot);
  template <class Message>
  void tell_destination(const Message& message);

  GatewayContext& context_;
  std::string name_;
  std::shared_ptr<QueueStore> outbox_;
  ChannelKey key_;
  /// It dials only once this checkpoint has stored its identity and the serials that it will use.
  std::uint64_t first_sync_ = 0;

  fsm::ChannelSenderMachine machine_;
  ActorRef<PeerLink> peer_link_;
  std::string peer_;
  std::string trouble_ = "it has not answered yet";
  bool complained_ = false;
  std::uint64_t dials_ = 0;
  /// Of the next dial, or of giving this one up.
  Clock::time_point next_try_;
  Seconds delay_{0};

  /// Written to this link, and not committed. The receiver has the first `received_` of them.
  std::deque<Entry> sent_;
  std::size_t received_ = 0;
  /// The receiver has committed the serials below this.
  std::uint64_t committed_ = 0;
  /// This checkpoint stores that a generation has gone on by this channel. Its messages stay until then, or
  /// after a restart a flush would take them for acknowledged.
  std::uint64_t tally_sync_ = 0;
  /// The record of the last entry in `sent_`, and the parts of it that are still to be written.
  storage::RecordHeader header_;
  std::array<std::span<const std::byte>, 4> unwritten_;
  bool writing_ = false;

  /// The generations that this link has asked about, with the serial in the question.
  std::map<FlushKey, std::uint64_t> watched_;
  /// Each waits for the receiver to have the record with its serial, which it could otherwise overtake.
  std::deque<FlushNote> forgotten_;
};

}  // namespace troupe::gateway
