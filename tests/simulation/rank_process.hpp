// One process of a simulated job: a real loop, channel manager and rank actors, and a program that tells them
// what the public API would. It follows its communicator's script, and after an error shrinks and goes on.
#pragma once

#include "tests/simulation/job.hpp"
#include "tests/simulation/task.hpp"

namespace troupe::sim {

class RankProcess {
 public:
  /// One that `makes_invalid_calls` also makes calls that are sure to be refused.
  RankProcess(Job& job, Process& its_process, bool makes_invalid_calls);
  RankProcess(const RankProcess&) = delete;
  RankProcess& operator=(const RankProcess&) = delete;
  ~RankProcess();

  void start(CommunicatorHistory& first);
  /// At the end of a run.
  void check_at_end() const;
  [[nodiscard]] bool crashed() const { return crashed_; }
  [[nodiscard]] bool completed() const { return completed_; }
  [[nodiscard]] bool never_joined() const { return never_joined_; }

  // Faults.
  void crash();
  /// True if that may end a shrink.
  bool abort();
  void close_early();
  void shrink_without_cause() { shrinks_without_cause_ = true; }
  void pass_wrong_count() { passes_wrong_count_ = true; }
  void delay_next_call(Seconds time) { next_call_delay_ = time; }

  Process& process;

 private:
  struct Engine;
  struct Membership;

  Task run_program(CommunicatorHistory& first);
  Task join(Membership& member, bool leaves_on_failure);
  Task run_script(Membership& member);
  Task split(Membership& parent, ScriptedCall line);
  Task shrink(Membership& member, ShrinkDecision& decision);
  Task leave(Membership& member, Leave::Mode mode);
  Task leave_all_but(const Membership* kept);

  Membership& add_member(CommunicatorHistory& communicator);
  CheckedCall& new_checked_call(Membership* judged, CallKind kind);
  CheckedCall& call(Membership& member, const ScriptedCall& line, CallKind part, std::uint64_t child = 0);
  void start_scripted_call(Membership& member, ScriptedCall line, std::vector<CheckedCall*>& in_flight);
  void make_invalid_calls(Membership& member, bool may_leave);
  template <class Message>
  void tell(Membership& member, const Message& message);

  Job& job_;
  Simulator& simulator_;
  bool makes_invalid_calls_;
  std::unique_ptr<Engine> engine_;
  std::list<CheckedCall> checked_calls_;
  std::vector<std::unique_ptr<Membership>> members_;
  /// The latest that has joined and is no child of a split.
  Membership* current_ = nullptr;
  std::optional<Task> program_;
  Seconds next_call_delay_{0};
  bool shrinks_without_cause_ = false;
  bool passes_wrong_count_ = false;
  bool shrinking_ = false;
  bool crashed_ = false;
  bool completed_ = false;
  bool never_joined_ = false;
};

}  // namespace troupe::sim
