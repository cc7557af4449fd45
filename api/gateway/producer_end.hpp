// A producer: its pool, and the calls that wait. It numbers what it sends, and keeps each message until it is
// acknowledged or committed, so that it can send it again to a gateway that has restarted.
#pragma once

#include <map>
#include <troupe/gateway.hpp>

#include "api/gateway/client_end.hpp"
#include "platform/gateway_file/config.hpp"
#include "transport/clients/block_allocator.hpp"
#include "transport/clients/handle_table.hpp"

namespace troupe::detail {

class ProducerEnd final : public ClientEnd {
 public:
  using Self = std::shared_ptr<ProducerEnd>;
  using MessageDescriptor = gateway::MessageDescriptor;

  ProducerEnd(const std::string& name, const gateway::Request& request);

  static TaskPtr loan(const Self& self, std::size_t bytes, std::size_t header_bytes, Seconds timeout);
  static TaskPtr send(const Self& self, Loan& loan, const SendOptions& options);
  /// For an end of the stream, or a transaction with no result.
  static TaskPtr send_marker(const Self& self, const MessageDescriptor& marker);
  static TaskPtr flush(const Self& self, Seconds timeout);
  static TaskPtr sync(const Self& self, Seconds timeout);
  /// With no timeout, it waits briefly for a full queue, and longer for the disk or for a restart.
  static void close(const Self& self, std::optional<Seconds> timeout);

  /// A send's future has failed with the cause that `close` would give.
  bool has_reported_failure();
  void give_back(std::uint32_t handle);

 private:
  struct ReadyLoan;
  struct PendingLoan;
  struct PendingSend;
  struct PendingFlush;

  struct MessageSlot {
    gateway::Block block;

    bool on_loan = false;
    /// The gateway, or a consumer, may still read it.
    bool in_use = false;
    /// Its number, for as long as its bytes may have to be sent again; then 0.
    std::uint64_t kept_as = 0;
  };

  /// The messages that were sent between two flushes.
  struct Generation {
    std::uint32_t number = 0;
    std::uint64_t last_sequence = 0;
    std::uint64_t messages = 0;
  };

  [[nodiscard]] MessageDescriptor checked_shape(std::size_t bytes, std::size_t header_bytes) const;
  [[nodiscard]] Error stopping() const;
  [[nodiscard]] std::byte* place_of(gateway::Block block) const {
    return connection_->own.pool() + block.first * gateway::line_bytes;
  }
  void throttle(std::unique_lock<SpinLock>& lock, std::size_t bytes);
  void lend(Loan& loan, Self self, gateway::Block block, const MessageDescriptor& shape);
  /// The descriptor with that number in `retained_` still has its bytes.
  bool is_kept(const MessageDescriptor& descriptor, std::uint64_t sequence);
  void release_if_unused(std::uint32_t handle) {
    if (tickets_[handle].in_use || tickets_[handle].kept_as != 0) return;
    blocks_.free(tickets_[handle].block);
    tickets_.free(handle);
  }
  /// Null if it may send.
  TaskPtr refuse_send();
  void post(const MessageDescriptor& descriptor);
  static TaskPtr await_admission(const Self& self);
  void ring();
  [[nodiscard]] gateway::Durability durability() const;
  bool is_admitted(std::uint64_t sequence);
  bool is_sent(std::uint64_t sequence);
  [[nodiscard]] bool is_synced(std::uint64_t sequence) const { return sequence <= synced_; }
  [[nodiscard]] bool close_is_stored() const;
  void announce_close();
  void want_sync();
  void read_progress();
  void release_through(std::uint64_t sequence);
  void write_backlog();
  void serve_loans();
  void serve_flushes();
  static bool wait(const Self& self, std::unique_lock<SpinLock>& lock, std::deque<PendingSend*>& calls,
                   Seconds limit);

  void poll_rings() override;
  void arm() override { rings_->arm(); }
  [[nodiscard]] bool has_backlog() const override { return connected_ && written() < posted_; }
  void on_message(gateway::ReceivedMessage& heard) override;
  void describe(gateway::Request& request) override;
  void resume(std::shared_ptr<GatewayConnection> previous) override;
  void leave() override;
  void fail_calls(const ErrorForCall& error_for) override;

  /// The number of the last descriptor in the ring.
  [[nodiscard]] std::uint64_t written() const { return first_ + rings_->written(); }

  std::optional<gateway::Rings<MessageDescriptor, gateway::Freed>> rings_;
  gateway::BlockAllocator blocks_;
  gateway::HandleTable<MessageSlot> tickets_;
  /// Those after `committed_`, up to `posted_`.
  std::deque<MessageDescriptor> retained_;

  /// By ticket, where the loans lie that were made before the last reconnection.
  std::map<std::uint32_t, std::shared_ptr<Mapping>> old_pools_;
  std::uint64_t lines_in_use_ = 0;
  int unpaced_loans_ = 0;
  int pacing_backoff_ = 0;

  // Numbers of descriptors, from 1.
  /// The last one before this connection's ring.
  std::uint64_t first_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t admitted_ = 0;
  std::uint64_t committed_ = 0;
  std::uint64_t synced_ = 0;
  std::uint64_t sync_wanted_ = 0;

  Generation generation_{1};
  /// Those that flushes wait for, oldest first.
  std::deque<Generation> unsettled_;
  std::uint32_t asked_ = 0;
  std::uint32_t settled_ = 0;
  Fates fates_;
  /// Messages that were in a queue with no durability when its gateway went away.
  std::uint64_t lost_ = 0;

  std::deque<PendingSend*> sends_;
  std::deque<PendingSend*> syncs_;
  /// At most one, which waits for the gateway to store that the producer has closed.
  std::deque<PendingSend*> closes_;
  std::deque<PendingLoan*> loans_;
  std::deque<PendingFlush*> flushes_;
  bool short_of_room_ = false;
  bool ended_ = false;
  bool barred_ = false;
  bool closed_ = false;
  bool reported_failure_ = false;
};

}  // namespace troupe::detail
