// The actor that represents this process in one communicator. Every call of the public API on a communicator
// becomes a message to this actor (messages/call.hpp). It talks to the other ranks through channels, which
// are connections with actors of their own (messages/channel.hpp).
//
// A rank's life cycle has these parts:
// - Joining: it opens channels for heartbeats ("control links") to a few other ranks, its "neighbours". The
//   graph of all these links is the "overlay" (membership/overlay.hpp).
// - Failing: after the first error that is not confined to one call, every call gets that error.
// - Shrinking: the survivors of a failure agree on a new, smaller communicator.
// - Leaving, or closing: it finishes its calls, sends a Goodbye notice (control message) to its peers, and
//   closes its channels.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actors/inspect/history.hpp"
#include "actors/inspect/rank_observer.hpp"
#include "actors/rank/collectives/collectives.hpp"
#include "actors/rank/gpu/stream_watcher.hpp"
#include "actors/rank/membership/agreements.hpp"
#include "actors/rank/messages/messenger.hpp"
#include "actors/rank/one_sided/one_sided.hpp"
#include "fsm/rank_table.hpp"

namespace troupe {

struct MemberStatus;
struct RankActivity;

/// Runs the life cycle by the table in fsm/rank_table.hpp. It passes each call, and the channel events that
/// concern it, to one of its parts: Collectives, Messenger (sends and receives) or OneSided (puts and gets).
/// An exception from any handler fails the communicator, and with it every unfinished call.
class Rank final : public ChannelOwner {
 public:
  /// `communicator` is an id, and `group` has the communicator's size and topology. A peer that is silent for
  /// `peer_timeout` is declared failed. That is also how long a closing channel waits for its peer to read
  /// the Goodbye. `observer` is told of the rank's life cycle, for `troupe status`, traces and failure
  /// records. It may be null; if not, it must outlive the rank.
  Rank(Loop& loop, ChannelManager& channels, std::uint64_t communicator, int rank, CommunicatorInfo group,
       Seconds peer_timeout, RankObserver* observer = nullptr);

  // From the program, and from the rank's own timers.
  void handle(const Join& message);
  void handle(const Start& message);
  void handle(const TryProbe& message);
  void handle(const Cancel& message);
  void handle(const ReleaseClaim& message);
  void handle(const CommitTile& message);
  void handle(const AddWindow& message);
  void handle(const RemoveWindow& message);
  void handle(const Abort& message) override { on_fault(message.cause); }
  void handle(const Leave& message);
  void handle(const Tick& message);
  void handle(const StreamProgress& message);
  void handle(const StreamPollDue& /*message*/) { streams_.on_timer(); }
  // These three are defined in rank_membership.cpp.
  void handle(const HeartbeatDue& message);
  void handle(const Shrink& message);
  void handle(const Agree& message);

  // From the rank's channels.
  void handle(const Opened& message) override;
  [[gnu::flatten]] void handle(const Arrived& message) override;
  void handle(const Credit& message) override;
  void handle(const Copied& message) override;
  void handle(const NoticeArrived& message) override;
  void handle(const Lost& message) override;
  void handle(const Ended& message) override;

  void on_fault(const Error& cause) override;

  // For the observer. `status` leaves `kind`, `members` and `name` empty, since only the observer knows them.
  [[nodiscard]] MemberStatus status() const;
  [[nodiscard]] RankActivity activity() const;
  [[nodiscard]] const History& history() const { return history_; }
  [[nodiscard]] std::uint64_t communicator() const { return communicator_; }
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }

  // What fsm::Machine requires of its owner: the guards' values, a name for errors, and a hook for each
  // transition.
  [[nodiscard]] bool holds(fsm::Rank::Guard guard) const;
  [[nodiscard]] std::string name() const;
  void trace(const fsm::Row<fsm::Rank>& row) {
    if (!is_routine(row) || loop_.tracing()) [[unlikely]]
      record_transition(row);
  }

 private:
  using Event = fsm::Rank::Event;
  using Action = fsm::Rank::Action;

  /// Whether the transition leads to the state `joining`, `ready` or `running`. Those are left out of the
  /// history, where they would crowd out the calls.
  static bool is_routine(const fsm::Row<fsm::Rank>& row) { return row.to <= fsm::Rank::State::running; }
  [[gnu::cold, gnu::noinline]] void record_transition(const fsm::Row<fsm::Rank>& row);
  [[nodiscard]] bool idle() const { return collectives_.idle() && messenger_.idle() && one_sided_.idle(); }
  /// Whether the present state handles messages normally. It is false once the rank has failed or begun to
  /// close its channels.
  bool accepts_traffic() { return machine_.fire(Event::traffic, *this) == Action::advance; }
  /// Passes a channel's message to the Port (the rank's handle on that channel), and then calls `resume`.
  template <class Message>
  void update_port(const Message& message);
  /// Cancels an unmatched call or, given null, all unmatched receives and waits.
  void cancel(const Call* call);
  /// Lets the part that uses this port (Collectives, Messenger or OneSided) continue its calls.
  void resume(Port& port, ChannelEnd end);
  /// Every handler ends with this. It fires the table's `done` event, which moves on to the next state if,
  /// for example, the last call has finished. It also schedules a Tick, the 50 ms timer on which deadlines
  /// are checked, if anything is waiting.
  void finish_message();

  [[gnu::flatten, gnu::noinline]] void start_collective(Call& call);
  [[gnu::flatten, gnu::noinline]] void start_point_to_point(Call& call);

  // These are not inlined, to keep them out of the `flatten` handlers that a small call runs
  // through.
  [[gnu::noinline]] void start_one_sided(Call& call);
  [[gnu::noinline]] void watch_stream(const Call& call);
  [[gnu::noinline]] void run_done_action(Action action);
  [[gnu::noinline]] void start_ticking();
  /// Completes a call with the communicator's error, or with ErrorCode::closed if it has none.
  [[gnu::noinline]] void refuse(Call& call);
  [[nodiscard, gnu::noinline]] bool is_overlay_open() const;

  /// Throws if a neighbour cannot be reached, or the join has timed out.
  void check_join(Clock::time_point now);
  /// The port of a peer that keeps this rank from closing, or null. Either the peer has yet to confirm this
  /// rank's last collective, or this rank has yet to acknowledge the peer's put.
  [[nodiscard]] const Port* port_blocking_close() const;
  /// Throws if the close has waited too long for such a peer.
  void check_close(Clock::time_point now);
  /// Sends the error to all peers, ends their access to this rank's memory, and fails the unfinished calls.
  void fail(const Error& cause);
  [[nodiscard]] Fault failure_notice() const;
  /// Closes every channel with a Goodbye.
  void close_channels();
  /// Closes every channel with the rank's error.
  void close_failed();
  /// Withdraws the rank's windows, which are the memory that peers can access directly.
  void release_windows();
  void finish_leave();
  /// Passes a notice from a control link to the detector and the agreements, even after a failure.
  void on_control_notice(const NoticeArrived& message);
  /// Advances the shrink, and completes its call once the survivors have agreed or the shrink has failed.
  void advance_shrink();
  /// Withdraws from the shrink, if one is under way, and fails its call.
  void abandon_shrink(const Error& cause);
  /// Advances the calls of `agree` and `subgroup`. Throws if that fails the communicator.
  void advance_agreements();
  void abandon_agreements();

  Loop& loop_;
  ChannelManager& channels_;
  std::uint64_t communicator_;
  RankObserver* observer_;
  CommunicatorInfo group_;
  fsm::RankMachine machine_;
  Ports ports_;
  CallChecker checker_;
  WindowRegistry windows_;
  Collectives collectives_;
  Messenger messenger_;
  OneSided one_sided_;
  StreamWatcher streams_;
  FailureDetector detector_;
  /// The agreement of the shrink, and those of `agree` and `subgroup`.
  SurvivorAgreement agreement_;
  Agreements agreements_;

  // The program's unfinished requests to join, leave and shrink. A null call means that there is none.
  Call* join_call_ = nullptr;
  std::vector<Call*> leave_calls_;
  Shrink shrink_;
  /// The program will close the rank as soon as it learns that the join has failed. It is then told only at
  /// `fail_join_at_`, so that neighbours which are still connecting can learn the cause, and do not blame
  /// this rank.
  bool leaves_on_failure_ = true;
  /// Before it closes, the rank must have its peers confirm that their collectives matched its own. A rank
  /// that only sent data would otherwise never learn of a mismatch.
  bool confirm_on_leave_ = false;
  /// A Tick has been scheduled.
  bool ticking_ = false;
  /// The first error. It outlives the state `failed`, because calls that come after the close still get it.
  std::optional<Error> failure_;
  Clock::time_point fail_join_at_ = Clock::time_point::max();
  History history_;
};

}  // namespace troupe
