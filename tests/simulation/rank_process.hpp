// One process of a job in the deterministic simulation. `Job` (job.hpp) makes these, injects faults into
// them, and checks how their calls end.
#pragma once

#include "tests/simulation/job.hpp"
#include "tests/simulation/task.hpp"

namespace troupe::sim {

/// Runs the real event loop, channel manager and rank actors. A coroutine takes the place of the user's
/// program and of the public API: it makes the calls in its communicator's script, a random list that all
/// ranks share. After an error it "shrinks" the communicator (makes a new one from the survivors), and runs
/// the new one's script.
class RankProcess {
 public:
  /// With `makes_invalid_calls`, the process also makes extra calls while it shrinks or leaves, as other
  /// threads might. Those that start new work must be refused.
  RankProcess(Job& job, Process& its_process, bool makes_invalid_calls);
  RankProcess(const RankProcess&) = delete;
  RankProcess& operator=(const RankProcess&) = delete;
  ~RankProcess();

  /// Schedules the program, which begins by joining the communicator `first`.
  void start(CommunicatorHistory& first);
  /// Checks that every call has finished, and that no output was written afterwards. A crashed process is not
  /// checked.
  void check_at_end() const;
  [[nodiscard]] bool crashed() const { return crashed_; }
  /// Whether the program reached the end of a script.
  [[nodiscard]] bool completed() const { return completed_; }
  /// Whether the process gave up because joining its first communicator failed.
  [[nodiscard]] bool never_joined() const { return never_joined_; }

  // The faults that `Job` injects.
  void crash();
  /// Aborts the current communicator. Returns true if that may interrupt a shrink.
  bool abort();
  void close_early();
  void shrink_without_cause() { shrinks_without_cause_ = true; }
  void pass_wrong_count() { passes_wrong_count_ = true; }
  void delay_next_call(Seconds time) { next_call_delay_ = time; }
  void delay_last_barrier(Seconds time) { last_barrier_delay_ = time; }

  Process& process;

 private:
  /// The event loop, with the network and the channel manager, which opens connections to peers.
  struct Engine;
  /// This process's rank in one communicator.
  struct Membership;

  Task run_program(CommunicatorHistory& first);
  Task join(Membership& member, bool leaves_on_failure);
  Task run_script(Membership& member);
  Task split(Membership& parent, ScriptedCall scripted);
  Task agree_twice(Membership& member);
  Task shrink(Membership& member, ShrinkDecision& decision);
  Task leave(Membership& member, Leave::Mode mode);
  /// Leaves every communicator of this process except `kept`, which may be null.
  Task leave_all_but(const Membership* kept);

  Membership& add_member(CommunicatorHistory& communicator);
  /// Makes a call that this object keeps until the end of the run. `Job` checks the call's outcome, unless
  /// `checked_member` is null.
  CheckedCall& new_checked_call(Membership* checked_member, CallKind kind);
  /// Starts one of the calls that make up a script entry. For example, a `put` entry has the parts put,
  /// signal and wait. `child` is the id of the communicator that the call makes, if any.
  CheckedCall& call(Membership& member, const ScriptedCall& scripted, CallKind part, std::uint64_t child = 0);
  void start_scripted_call(Membership& member, ScriptedCall scripted, std::vector<CheckedCall*>& in_flight);
  void make_invalid_calls(Membership& member, bool may_leave);
  /// Sends a message to the rank actor of that communicator.
  template <class Message>
  void tell(Membership& member, const Message& message);

  Job& job_;
  Simulator& simulator_;
  bool makes_invalid_calls_;
  std::unique_ptr<Engine> engine_;
  std::list<CheckedCall> checked_calls_;
  std::vector<std::unique_ptr<Membership>> members_;
  /// The communicator whose script is running, not counting the children of a split.
  Membership* current_ = nullptr;
  std::optional<Task> program_;
  Seconds next_call_delay_{0};
  Seconds last_barrier_delay_{0};
  bool shrinks_without_cause_ = false;
  bool passes_wrong_count_ = false;
  bool shrinking_ = false;
  bool crashed_ = false;
  bool completed_ = false;
  bool never_joined_ = false;
};

}  // namespace troupe::sim
