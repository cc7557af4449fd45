// Watches the processes of a parallel job, called ranks, that `troupe run` has started.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <map>
#include <optional>
#include <set>

#include "cli/job/job.hpp"

namespace troupe::cli {

/// Runs in the `troupe run` process, the launcher. It forwards the launcher's signals to the ranks, and
/// prints a line for each rank that fails. After a failure, it ends the remaining ranks and any processes
/// that they have left behind. With `JobConfig::keep_going`, it first waits for the other ranks to exit by
/// themselves.
///
/// The ranks stay in the launcher's process group, so that a terminal treats the whole job as one program.
class Supervisor {
 public:
  /// Blocks the signals that `wait` handles, so that none is lost while the ranks start. `job` must outlive
  /// this object.
  explicit Supervisor(const JobConfig& job);

  /// The signal mask from before the constructor, which the ranks should start with.
  [[nodiscard]] const sigset_t& original_mask() const { return original_mask_; }

  /// Registers a rank's process. Call this for every rank before `wait`.
  void watch(pid_t process, int rank) { ranks_.emplace(process, rank); }

  /// Waits until every rank has exited. Returns 0, or the exit status of the first rank that failed.
  int wait();

 private:
  /// The steps by which the launcher ends a job after a rank has failed.
  enum class ShutdownPhase {
    running,      // the shutdown has not begun
    settling,     // a short pause, in which the other ranks can report their errors
    terminating,  // the children get SIGTERM, and have `JobConfig::grace` to exit
    killing       // the children get SIGKILL
  };

  /// Waits for one of `awaited_`. Returns nothing if `deadline_` passes first, or the wait is interrupted.
  std::optional<siginfo_t> next_signal();
  void forward_signal(const siginfo_t& signal);
  /// Collects the exit status of child `which` if it has exited, or of every exited child if `which` is -1.
  void reap(pid_t which);
  void on_child_exit(int rank, int status);
  /// Moves to the next phase.
  void escalate();
  void signal_children(int signal);
  /// The ranks that are still running, and any processes that ranks have left behind.
  [[nodiscard]] std::set<pid_t> children() const;

  const JobConfig& job_;
  /// The signals that `wait` handles.
  sigset_t awaited_{};
  sigset_t original_mask_{};
  /// The rank of each process that is still running.
  std::map<pid_t, int> ranks_;
  /// Children that this process already had, as when a shell with background jobs replaces itself with `exec
  /// troupe run`. They are not part of the job.
  std::set<pid_t> inherited_children_;
  /// The children that have been sent SIGTERM. A second SIGTERM would cut the clean-up of many programs
  /// short.
  std::set<pid_t> terminated_;
  ShutdownPhase phase_ = ShutdownPhase::running;
  /// When the current phase ends, if it has a time limit.
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  /// The exit status of the first rank that failed, or 0.
  int status_ = 0;
};

}  // namespace troupe::cli
