#include "cli/job/spawn.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "cli/job/pipe.hpp"

namespace troupe::cli {
namespace {

// Binding only affects speed, so the rank still starts if the kernel refuses it.
void bind_to(const Cpus& cpus) {
  if (cpus.empty()) return;
  std::vector<cpu_set_t> mask(std::ranges::max(cpus) / CPU_SETSIZE + 1);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  for (const int cpu : cpus) CPU_SET_S(cpu, bytes, mask.data());
  sched_setaffinity(0, bytes, mask.data());
}

void execute(std::vector<std::string>& program) {
  std::vector<char*> words(program.size() + 1);
  std::ranges::transform(program, words.begin(), [](std::string& word) { return word.data(); });
  execvp(words[0], words.data());
}

// Runs in the forked child, and returns only on failure, with errno set. It may allocate, because the parent
// has only one thread.
void exec_rank(SpawnOptions& process, pid_t parent) {
  // Check the parent afterwards, because no signal comes if it died before the prctl call.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) return;
  if (!process.reads_input && dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) == -1) return;
  for (const auto& [name, value] : process.variables) setenv(name, value.c_str(), 1);
  bind_to(process.cpus);
  sigprocmask(SIG_SETMASK, &process.blocked_signals, nullptr);
  execute(process.program);
}

SpawnError start_error(int cause, const std::string& program) {
  return {cause, std::generic_category(), "cannot start \"" + program + "\""};
}

}  // namespace

pid_t spawn(SpawnOptions process) {
  // A successful exec closes this pipe. If the exec fails, the child writes its errno to the pipe instead.
  auto [from_child, to_parent] = Pipe();

  const pid_t parent = getpid();
  const auto child = static_cast<pid_t>(checked(fork(), "start a rank"));
  if (child == 0) {
    exec_rank(process, parent);
    const int cause = errno;
    [[maybe_unused]] const auto written = write(to_parent.get(), &cause, sizeof cause);
    _exit(EXIT_FAILURE);
  }
  to_parent = FileDescriptor();
  int cause = 0;
  if (checked(read(from_child.get(), &cause, sizeof cause), "hear from a new rank") == 0) return child;
  waitpid(child, nullptr, 0);
  throw start_error(cause, process.program[0]);
}

SpawnError replace_process(std::vector<std::string> program) {
  execute(program);
  return start_error(errno, program[0]);
}

}  // namespace troupe::cli
