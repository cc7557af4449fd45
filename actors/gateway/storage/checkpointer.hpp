// Decides when the state of a gateway (Troupe's message broker) is written to disk. The ChangeTracker
// collects what to write. A write is synced if it would survive a power cut, and not only a crash of the
// process.
//
// A checkpoint captures the whole gateway at one moment, so if a consumer sends a result and then
// acknowledges its input, the acknowledgement never reaches the disk without the result. Producers and other
// gateways keep their messages until a checkpoint covers them, and send them again after a crash.
//
// Most messages are consumed quickly, and need never be written. So the checkpointer first takes a snapshot,
// which is a checkpoint without the messages, and holds it back. If consumers then acknowledge all of those
// messages, the snapshot is correct as it is, and costs one small write. If they do not, a checkpoint with
// the messages replaces it. A snapshot is also replaced if a message that it leaves out changes other state
// afterwards, as by yielding a result, since it would have neither the message nor that effect.
#pragma once

#include "actors/gateway/context.hpp"
#include "actors/runtime/transition_log.hpp"
#include "fsm/gateway_tables.hpp"

namespace troupe::gateway {

/// Sent at the end of each turn of the gateway's loop, unless the checkpointer is quiescent.
struct PollCheckpoint {};
/// The disk worker has finished a write, or has failed to.
struct CheckpointWritten {};

/// The actor that takes the checkpoints and hands them to the DiskWorker, one at a time. Its states are in
/// `fsm::checkpointer_table`.
class Checkpointer final : public Actor {
 public:
  /// `prepare` runs before each snapshot or checkpoint. A producer that was promised room counts a message as
  /// sent before the gateway has read it, so `prepare` must move such messages into their queues.
  Checkpointer(GatewayContext& context, std::function<void()> prepare)
      : context_(context), changes_(context.changes), prepare_(std::move(prepare)) {}

  /// True if a PollCheckpoint would have no effect.
  [[nodiscard]] bool is_quiescent() const;
  /// Writes the last checkpoint and waits for the disk. Returns the error if that fails. Call it once, after
  /// setting `GatewayContext::stopped`.
  std::optional<Error> finish();

  void handle(const PollCheckpoint& message);
  void handle(const Alarm& message);
  void handle(const CheckpointWritten& message);
  void on_fault(const Error& cause) override { context_.fail(cause); }

  // For the state machine.
  [[nodiscard]] bool holds(fsm::Checkpointer::Guard guard);
  [[nodiscard]] std::string name() const { return "the checkpointer of gateway \"" + context_.gateway + '"'; }
  void trace(const fsm::Row<fsm::Checkpointer>& row) const {
    if (context_.loop.tracing() && row.action != Action::ignore) log_transition(*this, row);
  }

 private:
  using State = fsm::Checkpointer::State;
  using Event = fsm::Checkpointer::Event;
  using Action = fsm::Checkpointer::Action;

  /// Whether `wait` has elapsed since `start`. If not, it schedules a poll for that time.
  bool has_elapsed(Clock::time_point start, Seconds wait);
  /// True if changes have waited long enough: from 1 ms under heavy traffic to 100 ms under light traffic.
  bool snapshot_is_due();
  /// True if a checkpoint with messages is needed now: a sync was requested, messages are piling up unread,
  /// or the held snapshot has waited too long for consumers.
  bool must_store();
  /// Collects the changed state into `checkpoint_`, without writing it.
  void save(bool with_messages);
  /// After a failed write, first deletes the acknowledged messages from disk, which may make room for the
  /// rest.
  void write_acknowledgements();
  void write();
  void end_write();
  /// Tells the saved parts of the gateway that their checkpoint is on disk.
  void notify_parts();
  /// Handles a failed write. Producers wait until a retry, every 250 ms, succeeds.
  void back_off(const Error& cause);

  GatewayContext& context_;
  ChangeTracker& changes_;
  std::function<void()> prepare_;
  fsm::CheckpointerMachine machine_;
  Checkpoint checkpoint_;
  /// What the last write threw, or null.
  std::exception_ptr write_error_;

  /// The time at which the current PollCheckpoint began.
  Clock::time_point now_;
  /// The time from which most waits are measured: when the checkpointer last began to hold a snapshot, took a
  /// checkpoint with messages, or failed to write. Replacing a held snapshot does not reset it.
  Clock::time_point started_;
  Clock::time_point last_snapshot_;
  /// When consumers last finished a message that the snapshot leaves out.
  Clock::time_point last_progress_;
  /// How many such messages were left at the last poll.
  std::uint64_t unsaved_left_ = 0;
  /// When the oldest change that is in no snapshot or checkpoint yet was first seen.
  std::optional<Clock::time_point> changed_since_;
  /// When the oldest change that is in a snapshot or checkpoint, but not synced, was first seen.
  std::optional<Clock::time_point> unsynced_since_;
  /// The earliest time at which a decision may change, and the time of the pending Alarm.
  Clock::time_point next_poll_;
  Clock::time_point alarm_ = Clock::time_point::max();
};

}  // namespace troupe::gateway
