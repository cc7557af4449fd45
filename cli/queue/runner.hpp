// Runs a worker's command, once for each message.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "cli/command.hpp"
#include "cli/job/cleanup_process.hpp"
#include "platform/os/memory.hpp"

namespace troupe::cli {

/// One run of the command, in a process group of its own. Destroying it kills what is left of that group.
class CommandRun {
 public:
  struct Outcome {
    /// As `waitpid` gives it.
    int status = 0;
    std::string output;
    /// The command was killed because it wrote too much.
    bool overflowed = false;
  };

  CommandRun(const CommandRun&) = delete;
  CommandRun& operator=(const CommandRun&) = delete;
  ~CommandRun();

  /// Writes `input` and then `suffix` to the command while it reads the output, and waits for the command to
  /// exit. The caller must ignore SIGPIPE.
  Outcome finish(std::string_view input, std::string_view suffix, std::size_t max_output);

 private:
  friend class CommandRunner;
  explicit CommandRun(std::atomic<pid_t>& group) : group_(group) {}

  std::string exchange(std::string_view input, std::string_view suffix, std::size_t max_output);
  int kill_and_reap();

  /// Its entry in the runner's table.
  std::atomic<pid_t>& group_;
  pid_t process_ = 0;
  FileDescriptor to_command_;
  FileDescriptor from_command_;
};

/// Make it while this process has one thread. No command outlives this process, however that ends.
class CommandRunner {
 public:
  /// Throws SpawnError if the program is missing or not executable. Without `captures_output`, commands
  /// write to this process's standard output.
  CommandRunner(Args command, int max_runs, bool captures_output);

  /// Only while fewer than `max_runs` exist, and from a thread that blocks signals and outlives the run.
  /// `variables` are NAME=VALUE, and are added to the environment. Throws SpawnError.
  std::unique_ptr<CommandRun> start(Args variables);

 private:
  Args command_;
  std::string path_;
  bool captures_output_;
  /// One run starts at a time, so that two never take the same entry of `groups_`.
  std::mutex starting_;
  Mapping shared_;
  /// The process group of each run, or 0. The janitor shares this table, and kills what it lists.
  std::span<std::atomic<pid_t>> groups_;
  CleanupProcess cleanup_;
};

}  // namespace troupe::cli
