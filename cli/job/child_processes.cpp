#include "cli/job/child_processes.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "cli/output.hpp"

namespace troupe::cli {

ChildProcesses::~ChildProcesses() {
  for (; !running_.empty(); running_.pop_back()) {
    kill(running_.back().process, SIGKILL);
    waitpid(running_.back().process, nullptr, 0);
  }
}

void ChildProcesses::start(const std::string& name, const std::function<void()>& body) {
  // If this process inherited SIGCHLD as ignored, the kernel would discard its children's exit statuses.
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  if (const auto child = static_cast<pid_t>(checked(fork(), "start the " + name))) {
    return running_.push_back({child, name});
  }
  // Check the parent afterwards, because no signal comes if it died before the prctl call.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(EXIT_FAILURE);
  prctl(PR_SET_NAME, name.c_str());
  try {
    body();
    _exit(EXIT_SUCCESS);
  } catch (...) {
    print_diagnostic(name + ": " + as_error(std::current_exception()).what());
    _exit(EXIT_FAILURE);
  }
}

void ChildProcesses::wait_for_one() {
  int status = 0;
  auto child = running_.end();
  // Skip unknown children. A shell that ran this program with `exec` may have left some behind.
  while (child == running_.end()) {
    child = std::ranges::find(running_, checked(wait(&status), "wait for a process"), &Child::process);
  }
  const std::string name = child->name;
  running_.erase(child);
  if (WIFSIGNALED(status)) {
    throw Error(ErrorCode::peer_lost, fmt::format("the {} was killed by signal {}", name, WTERMSIG(status)));
  }
  if (status != 0) throw Error(ErrorCode::peer_lost, fmt::format("the {} failed", name));
}

}  // namespace troupe::cli
