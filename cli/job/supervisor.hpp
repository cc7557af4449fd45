// Watches a job's ranks: passes signals on, names those that fail, and ends the rest.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <map>
#include <optional>
#include <set>

#include "cli/job/job.hpp"

namespace troupe::cli {

/// Ranks stay in the launcher's process group, so that a terminal treats the whole job as one program.
class Supervisor {
 public:
  /// Holds signals back from now on, so that none is lost while ranks start.
  explicit Supervisor(const JobConfig& job);

  /// The signals that were blocked before.
  [[nodiscard]] const sigset_t& original_mask() const { return original_mask_; }

  void watch(pid_t process, int rank) { ranks_.emplace(process, rank); }

  /// Waits for every rank, and gives the job's exit status.
  int wait();

 private:
  enum class ShutdownPhase { running, settling, terminating, killing };

  std::optional<siginfo_t> next_signal();
  void forward_signal(const siginfo_t& signal);
  void reap(pid_t which);
  void on_child_exit(int rank, int status);
  void escalate();
  void signal_children(int signal);
  [[nodiscard]] std::set<pid_t> children() const;

  const JobConfig& job_;
  sigset_t awaited_{};
  sigset_t original_mask_{};
  std::map<pid_t, int> ranks_;
  /// Children that a shell had before it became this program; they are not the job's.
  std::set<pid_t> inherited_children_;
  /// Those that have had SIGTERM. A second one would cut many programs' clean-up short.
  std::set<pid_t> terminated_;
  ShutdownPhase phase_ = ShutdownPhase::running;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  int status_ = 0;
};

}  // namespace troupe::cli
