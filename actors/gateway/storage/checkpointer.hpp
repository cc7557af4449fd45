// The actor that writes a gateway's state to disk. Each checkpoint is the whole gateway at one moment, so an
// acknowledgement never reaches the disk without the result that was sent before it. Producers and peers keep
// their messages until a checkpoint covers them.
//
// To keep messages that are consumed quickly off the disk, it first takes a snapshot without them, and holds
// that back. If consumers then acknowledge them all, the snapshot is true as it stands. If they linger, a
// checkpoint with the messages takes its place.
#pragma once

#include "actors/gateway/context.hpp"
#include "actors/runtime/transition_log.hpp"
#include "fsm/gateway_tables.hpp"

namespace troupe::gateway {

struct PollCheckpoint {};
struct CheckpointWritten {};

class Checkpointer final : public Actor {
 public:
  /// `prepare` brings in what the gateway has promised to admit.
  Checkpointer(GatewayContext& context, std::function<void()> prepare)
      : context_(context), changes_(context.changes), prepare_(std::move(prepare)) {}

  /// It has no use for a Poll.
  [[nodiscard]] bool at_rest() const;
  /// Writes the last checkpoint, and waits for the disk. Gives the error if that fails.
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

  /// If it has not, a Poll is due at that time.
  bool has_passed(Clock::time_point start, Seconds wait);
  bool snapshot_is_due();
  bool must_store();
  void save(bool with_messages);
  void write_acknowledgements();
  void write();
  void end_write();
  void announce();
  void back_off(const Error& cause);

  GatewayContext& context_;
  ChangeTracker& changes_;
  std::function<void()> prepare_;
  fsm::CheckpointerMachine machine_;
  Checkpoint checkpoint_;
  /// By the last write.
  std::exception_ptr thrown_;

  Clock::time_point now_;
  /// When the first snapshot of this checkpoint was taken, or else when the last checkpoint was.
  Clock::time_point started_;
  Clock::time_point last_snapshot_;
  Clock::time_point last_progress_;
  std::uint64_t awaited_ = 0;
  /// Of the oldest commit that is not synced.
  std::optional<Clock::time_point> unsynced_since_;
  Clock::time_point next_poll_;
  Clock::time_point alarm_ = Clock::time_point::max();
};

}  // namespace troupe::gateway
