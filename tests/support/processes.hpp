// Runs a test's ranks as forked processes. Tests of deaths, signals, namespaces and resource use need this;
// others can use the threads of ranks.hpp.
#pragma once

#include <sys/mman.h>
#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tests/support/ranks.hpp"

namespace troupe::test {

/// A child process that runs `body`. The child is killed when this object is destroyed, or when the parent
/// dies.
class Process {
 public:
  explicit Process(const std::function<void()>& body);
  Process(Process&& other) noexcept;
  ~Process();

  void kill();
  /// Sends SIGSTOP, and waits until the process has stopped.
  void stop();
  /// Sends SIGCONT.
  void resume() const;
  /// Waits for the process to exit. Succeeds if `body` returned with no failed check.
  testing::AssertionResult passed(Seconds limit = hang_limit * 2);

 private:
  pid_t id_;
};

/// A value for TROUPE_ROOT, the address at which a job's ranks meet, that no other job uses: the name of an
/// abstract Unix socket.
std::string unique_root();

/// Returns the JSON of a rank table. `hosts` gives each rank's host.
std::string rank_table_text(const std::vector<int>& hosts);

/// Sets the environment variables that make this process one rank of a job.
void become_rank(int rank, int size, const std::string& root);

/// Forks a process for each rank. Each joins with `Communicator::from_env` and runs `body`.
std::vector<Process> start_job(int size, const RankBody& body, const std::string& root = unique_root());

void expect_all_passed(std::vector<Process>& processes);

/// Allocates a value in shared memory, so that processes forked later see the same value.
template <class T>
std::shared_ptr<T> make_shared_with_children() {
  void* const memory = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {new (memory) T{}, [](T* value) { munmap(value, sizeof(T)); }};
}

/// The number of entries in a directory such as /proc/self/fd.
std::size_t count_entries(const char* directory);

/// Reads a size, such as "VmHWM:", from a file such as /proc/self/status, and returns it in bytes.
std::size_t proc_field_bytes(const char* file, const std::string& field);

}  // namespace troupe::test
