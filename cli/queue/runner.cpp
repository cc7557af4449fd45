#include "cli/queue/runner.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "cli/job/pipe.hpp"
#include "cli/job/spawn.hpp"
#include "cli/queue/io.hpp"

namespace troupe::cli {
namespace {

[[noreturn]] void cannot_start(const std::string& program, int cause) {
  throw SpawnError(cause, std::generic_category(), "cannot start \"" + program + "\"");
}

// Searches as execvp does, but in advance, so that a mistyped command costs no message a delivery.
std::string find_program(const std::string& program) {
  const char* const variable = std::getenv("PATH");
  const std::string folders = program.find('/') != std::string::npos ? ""
                              : variable != nullptr                  ? variable
                                                                     : "/bin:/usr/bin";
  int cause = ENOENT;
  for (std::size_t start = 0, end = 0; start <= folders.size() && !program.empty(); start = end + 1) {
    end = std::min(folders.find(':', start), folders.size());
    const auto path =
        std::filesystem::path(end == start ? "." : folders.substr(start, end - start)) / program;
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0) return path;
    if (std::filesystem::exists(path, ignored)) cause = EACCES;
  }
  cannot_start(program, cause);
}

std::vector<char*> pointers_to(Args& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// `variables`, and those of this process that have other names.
Args environment_with(Args variables) {
  const auto added = static_cast<std::ptrdiff_t>(variables.size());
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view inherited = *entry;
    const auto replaces = [name = inherited.substr(0, inherited.find('=') + 1)](const std::string& variable) {
      return variable.starts_with(name);
    };
    if (std::none_of(variables.begin(), variables.begin() + added, replaces))
      variables.emplace_back(inherited);
  }
  return variables;
}

struct ExecOptions {
  const char* path;
  char* const* arguments;
  char* const* environment;
  int input;
  int output;
  /// Gets the error number if the command cannot be started.
  int failure;
  pid_t parent;
  std::atomic<pid_t>& group;
};

// Runs in the parent's memory while the parent's other threads go on, so it must neither allocate nor lock.
bool prepare_child(const ExecOptions& child) {
  if (setpgid(0, 0) != 0) return false;
  // The janitor cannot wake before this child has called exec, so it never misses the entry.
  child.group = getpid();
  // This still ends the command itself if the janitor is killed together with the worker.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != child.parent) return false;
  for (const int signal : {SIGINT, SIGPIPE, SIGTERM}) std::signal(signal, SIG_DFL);
  // The group is never the terminal's foreground, and a write to the terminal must not stop it.
  std::signal(SIGTTOU, SIG_IGN);
  sigset_t none{};
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  return dup2(child.input, STDIN_FILENO) != -1 && dup2(child.output, STDOUT_FILENO) != -1;
}

[[noreturn]] void exec_command(const ExecOptions& child) {
  if (prepare_child(child)) execvpe(child.path, child.arguments, child.environment);
  const int cause = errno;
  [[maybe_unused]] const auto written = write(child.failure, &cause, sizeof cause);
  _exit(EXIT_FAILURE);
}

// A fork would copy the mappings of every job's thread and consumer, which takes milliseconds with many jobs.
// posix_spawn can neither ask for a signal at the parent's death nor record the group before the exec.
pid_t launch(const ExecOptions& child) {
  const pid_t process = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (process == 0) exec_command(child);
  return static_cast<pid_t>(checked(process, "start the command"));
}

}  // namespace

CommandRun::~CommandRun() {
  if (process_ != 0) kill_and_reap();
}

CommandRun::Outcome CommandRun::finish(std::string_view input, std::string_view suffix,
                                       std::size_t max_output) {
  Outcome outcome;
  outcome.output = exchange(input, suffix, max_output);
  outcome.overflowed = outcome.output.size() > max_output;
  // The command stays a zombie for now, so that its group's number cannot pass to another process.
  siginfo_t exit{};
  while (!outcome.overflowed && waitid(P_PID, process_, &exit, WEXITED | WNOWAIT) == -1 && errno == EINTR)
    continue;
  outcome.status = kill_and_reap();
  return outcome;
}

std::string CommandRun::exchange(std::string_view input, std::string_view suffix, std::size_t max_output) {
  checked(fcntl(to_command_.get(), F_SETFL, O_NONBLOCK), "set up the command's input");
  std::string output;
  std::array<char, stream_block_bytes> block;
  while (output.size() <= max_output) {
    if (input.empty()) input = std::exchange(suffix, {});
    if (input.empty()) to_command_ = FileDescriptor();
    if (!to_command_ && !from_command_) break;

    // poll skips the negative number of a closed descriptor.
    std::array<pollfd, 2> streams{{{to_command_.get(), POLLOUT, 0}, {from_command_.get(), POLLIN, 0}}};
    const int ready = poll(streams.data(), streams.size(), -1);
    if (ready == -1 && errno == EINTR) continue;
    checked(ready, "wait for the command");
    if (streams[0].revents != 0) {
      const long written = write(to_command_.get(), input.data(), input.size());
      if (written == -1 && errno == EPIPE) {
        // A command need not read all its input.
        input = suffix = {};
      } else if (written != -1 || errno != EAGAIN) {
        input.remove_prefix(checked(written, "write to the command"));
      }
    }
    if (streams[1].revents != 0) {
      const long bytes =
          checked(read(from_command_.get(), block.data(), block.size()), "read from the command");
      output.append(block.data(), bytes);
      if (bytes == 0) from_command_ = FileDescriptor();
    }
  }
  return output;
}

int CommandRun::kill_and_reap() {
  kill(-process_, SIGKILL);
  // The command may have left its group.
  kill(process_, SIGKILL);
  group_ = 0;
  int status = 0;
  while (waitpid(process_, &status, 0) == -1 && errno == EINTR) continue;
  process_ = 0;
  return status;
}

CommandRunner::CommandRunner(Args command, int max_runs, bool captures_output)
    : command_(std::move(command)),
      path_(find_program(command_[0])),
      captures_output_(captures_output),
      shared_(map_shared(create_sealed(max_runs * sizeof(pid_t)), max_runs * sizeof(pid_t))),
      groups_(new(shared_.get()) std::atomic<pid_t>[max_runs], max_runs),
      cleanup_([this] {
        for (const pid_t group : groups_) {
          if (group != 0) kill(-group, SIGKILL);
        }
      }) {
  // Left ignored, SIGCHLD would make the kernel throw exit statuses away.
  std::signal(SIGCHLD, SIG_DFL);
}

std::unique_ptr<CommandRun> CommandRunner::start(Args variables) {
  Args environment = environment_with(std::move(variables));
  const std::vector<char*> environment_pointers = pointers_to(environment);
  const std::vector<char*> arguments = pointers_to(command_);
  const std::scoped_lock lock(starting_);
  Pipe input;
  Pipe output;
  // A successful exec closes this pipe; a failed one sends its cause through it.
  Pipe failure;
  std::unique_ptr<CommandRun> run(new CommandRun(*std::find(groups_.begin(), groups_.end(), 0)));

  run->process_ = launch({.path = path_.c_str(),
                          .arguments = arguments.data(),
                          .environment = environment_pointers.data(),
                          .input = input.reader.get(),
                          .output = captures_output_ ? output.writer.get() : STDOUT_FILENO,
                          .failure = failure.writer.get(),
                          .parent = getpid(),
                          .group = run->group_});
  failure.writer = FileDescriptor();
  int cause = 0;
  const auto read_cause = [&] { return read(failure.reader.get(), &cause, sizeof cause); };
  if (transfer(failure.reader.get(), POLLIN, "start the command", read_cause) > 0)
    cannot_start(command_[0], cause);
  run->to_command_ = std::move(input.writer);
  if (captures_output_) run->from_command_ = std::move(output.reader);
  return run;
}

}  // namespace troupe::cli
