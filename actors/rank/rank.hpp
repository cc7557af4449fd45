// The actor for one rank of one communicator. It follows its table, and leaves the work to its parts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actors/inspect/history.hpp"
#include "actors/inspect/rank_observer.hpp"
#include "actors/rank/collectives/collectives.hpp"
#include "actors/rank/membership/survivor_agreement.hpp"
#include "actors/rank/messages/messenger.hpp"
#include "actors/rank/one_sided/one_sided.hpp"
#include "fsm/rank_table.hpp"

namespace troupe {

struct MemberStatus;

class Rank final : public ChannelOwner {
 public:
  /// `peer_timeout` also bounds the time for which a farewell is pressed on a peer that does not read it.
  Rank(Loop& loop, ChannelManager& channels, std::uint64_t communicator, int rank, Group group,
       Seconds peer_timeout, RankObserver* observer = nullptr);

  void handle(const Join& message);
  [[gnu::flatten]] void handle(const Start& message);
  void handle(const Cancel& message);
  void handle(const CommitTile& message);
  void handle(const AddWindow& message);
  void handle(const RemoveWindow& message);
  void handle(const Abort& message) override { on_fault(message.cause); }
  void handle(const Leave& message);
  void handle(const Tick& message);
  // In rank_health.cpp.
  void handle(const HeartbeatDue& message);
  void handle(const Shrink& message);

  void handle(const Opened& message) override;
  [[gnu::flatten]] void handle(const Arrived& message) override;
  void handle(const Credit& message) override;
  void handle(const Copied& message) override;
  void handle(const NoticeArrived& message) override;
  void handle(const Lost& message) override;
  void handle(const Ended& message) override;

  void on_fault(const Error& cause) override;

  // For an onlooker, which knows the seat's kind and members itself. In inspect/rank_survey.cpp.
  [[nodiscard]] MemberStatus status() const;
  [[nodiscard]] const History& history() const { return history_; }
  [[nodiscard]] std::uint64_t communicator() const { return communicator_; }

  // For the state machine.
  [[nodiscard]] bool holds(fsm::Rank::Guard guard) const;
  [[nodiscard]] std::string name() const;
  void trace(const fsm::Row<fsm::Rank>& row) {
    if (!is_routine(row) || loop_.tracing()) [[unlikely]]
      record_transition(row);
  }

 private:
  using Event = fsm::Rank::Event;
  using Action = fsm::Rank::Action;

  /// The states in which all is well come first.
  static bool is_routine(const fsm::Row<fsm::Rank>& row) { return row.to <= fsm::Rank::State::running; }
  [[gnu::cold, gnu::noinline]] void record_transition(const fsm::Row<fsm::Rank>& row);
  [[nodiscard]] bool idle() const { return collectives_.idle() && messenger_.idle() && one_sided_.idle(); }
  bool accepts_traffic() { return machine_.fire(Event::traffic, *this) == Action::advance; }
  template <class Message>
  void update_port(const Message& message);
  void cancel(const Call* call);
  void resume(Port& port, ChannelEnd end);
  void finish_message();

  // Kept out of the two flattened handlers, which are a collective's way.
  [[gnu::noinline]] void start_point_to_point(Call& call);
  [[gnu::noinline]] void run_done_action(Action action);
  [[gnu::noinline]] void start_ticking();
  [[gnu::noinline]] void refuse(Call& call);
  [[nodiscard, gnu::noinline]] bool is_overlay_open() const;

  void check_join(Clock::time_point now);
  [[nodiscard]] const Port* port_blocking_close() const;
  void check_close(Clock::time_point now);
  void fail(const Error& cause);
  [[nodiscard]] Fault failure_notice() const;
  void close_channels();
  void close_failed();
  void release_windows();
  void finish_leave();
  // In rank_health.cpp.
  void on_control_notice(const NoticeArrived& message);
  void agree();
  void abandon_shrink(const Error& cause);

  Loop& loop_;
  ChannelManager& channels_;
  std::uint64_t communicator_;
  RankObserver* observer_;
  Group group_;
  fsm::RankMachine machine_;
  Ports ports_;
  CallChecker checker_;
  WindowRegistry windows_;
  Collectives collectives_;
  Messenger messenger_;
  OneSided one_sided_;
  FailureDetector detector_;
  SurvivorAgreement agreement_;

  Call* join_call_ = nullptr;
  std::vector<Call*> leave_calls_;
  Shrink shrink_;
  bool leaves_on_failure_ = true;
  bool confirm_on_leave_ = false;
  bool ticking_ = false;
  std::optional<Error> failure_;
  Clock::time_point fail_join_at_ = Clock::time_point::max();
  History history_;
};

}  // namespace troupe
