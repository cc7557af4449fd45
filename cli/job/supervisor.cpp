#include "cli/job/supervisor.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "cli/output.hpp"
#include "platform/os/system.hpp"

namespace troupe::cli {
namespace {

// After one rank fails, the others get this long to print their own errors before they are terminated. The
// first rank to exit is not always the cause of the failure.
constexpr Seconds time_to_settle{0.5};
constexpr int shell_signal_base = 128;

std::string count_ranks(std::size_t count) { return fmt::format("{} rank{}", count, count == 1 ? "" : "s"); }

}  // namespace

Supervisor::Supervisor(const JobConfig& job) : job_(job) {
  inherited_children_ = children();
  sigemptyset(&awaited_);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    sigaddset(&awaited_, signal);
  }
  // If this process inherited SIGCHLD as ignored, the kernel would discard its children's exit statuses.
  std::signal(SIGCHLD, SIG_DFL);
  checked(sigprocmask(SIG_BLOCK, &awaited_, &original_mask_), "block signals");
  // A rank may be a script that starts other processes. As a subreaper, the launcher becomes their parent
  // when the script dies, and can then end them too.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

int Supervisor::wait() {
  while (!ranks_.empty() || (phase_ != ShutdownPhase::running && !children().empty())) {
    const std::optional<siginfo_t> signal = next_signal();
    if (signal && signal->si_signo == SIGCHLD) {
      // The kernel merges several SIGCHLDs into one, which names the first child to exit. Reap that child
      // first, so that the job gets its exit status.
      reap(signal->si_pid);
      reap(-1);
    } else if (signal) {
      forward_signal(*signal);
    }
    if (deadline_ && std::chrono::steady_clock::now() >= *deadline_) escalate();
    if (phase_ >= ShutdownPhase::terminating)
      signal_children(phase_ == ShutdownPhase::killing ? SIGKILL : SIGTERM);
  }
  return status_;
}

std::optional<siginfo_t> Supervisor::next_signal() {
  using namespace std::chrono;
  timespec limit{};
  if (deadline_) {
    const nanoseconds left = std::max<nanoseconds>(*deadline_ - steady_clock::now(), 0ns);
    limit = {.tv_sec = left / 1s, .tv_nsec = (left % 1s).count()};
  }
  siginfo_t signal{};
  if (sigtimedwait(&awaited_, &signal, deadline_ ? &limit : nullptr) == -1) return std::nullopt;
  return signal;
}

void Supervisor::forward_signal(const siginfo_t& signal) {
  // Do not forward Ctrl-C or the quit key, because the terminal has already signalled the whole process
  // group.
  if (signal.si_code == SI_KERNEL && (signal.si_signo == SIGINT || signal.si_signo == SIGQUIT)) return;
  for (const auto& [process, rank] : ranks_) {
    kill(process, signal.si_signo);
    if (signal.si_signo == SIGTERM) terminated_.insert(process);
  }
}

void Supervisor::reap(pid_t which) {
  int status = 0;
  for (pid_t process = 0; (process = waitpid(which, &status, WNOHANG)) > 0;) {
    terminated_.erase(process);
    if (const auto entry = ranks_.extract(process)) on_child_exit(entry.mapped(), status);
  }
}

void Supervisor::on_child_exit(int rank, int status) {
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  const int code = signal == 0 ? WEXITSTATUS(status) : shell_signal_base + signal;
  const bool sent_by_us = phase_ >= ShutdownPhase::terminating && (signal == SIGTERM || signal == SIGKILL);
  if (signal != 0 && !sent_by_us) {
    print_diagnostic(fmt::format("rank {} was killed by signal {} ({})", rank, signal, strsignal(signal)));
  } else if (signal == 0 && code != 0) {
    print_diagnostic(fmt::format("rank {} exited with status {}", rank, code));
  }
  if (status_ == 0) status_ = code;
  if (status_ != 0 && phase_ == ShutdownPhase::running && (!job_.keep_going || ranks_.empty())) escalate();
}

void Supervisor::escalate() {
  switch (phase_) {
    case ShutdownPhase::running:
      phase_ = ShutdownPhase::settling;
      deadline_ = deadline_after(time_to_settle);
      break;
    case ShutdownPhase::settling:
      if (!ranks_.empty())
        print_diagnostic(fmt::format("ending {} still running", count_ranks(ranks_.size())));
      phase_ = ShutdownPhase::terminating;
      deadline_ = deadline_after(job_.grace);
      break;
    case ShutdownPhase::terminating:
    case ShutdownPhase::killing:
      for (const auto& [process, rank] : ranks_)
        print_diagnostic(fmt::format("rank {} outlasted SIGTERM; killing it", rank));
      phase_ = ShutdownPhase::killing;
      deadline_.reset();
      break;
  }
}

void Supervisor::signal_children(int signal) {
  for (const pid_t child : children()) {
    if (signal == SIGKILL || terminated_.insert(child).second) kill(child, signal);
  }
}

// Lists the ranks, and the orphans that the launcher has adopted from them. These ids are safe to signal,
// because the kernel does not reuse a child's id until its parent has reaped it.
std::set<pid_t> Supervisor::children() const {
  std::set<pid_t> found;
  for (const auto& [process, rank] : ranks_) found.insert(process);
  std::ifstream listed(fmt::format("/proc/self/task/{}/children", getpid()));
  for (pid_t child = 0; listed >> child;) {
    if (!inherited_children_.contains(child)) found.insert(child);
  }
  return found;
}

}  // namespace troupe::cli
