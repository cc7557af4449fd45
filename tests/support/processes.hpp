// Runs a test's ranks as forked processes, for tests of death, signals, namespaces and resource use.
#pragma once

#include <sys/mman.h>
#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tests/support/ranks.hpp"

namespace troupe::test {

/// A child process that runs `body`. It is killed when this is destroyed, or when its parent dies.
class Process {
 public:
  explicit Process(const std::function<void()>& body);
  Process(Process&& other) noexcept;
  ~Process();

  void kill();
  /// Returns once the process has stopped.
  void stop();
  void resume() const;
  /// Waits for the end. Holds if `body` returned with no failed check.
  testing::AssertionResult passed(Seconds limit = hang_limit * 2);

 private:
  pid_t id_;
};

/// An abstract socket's name that no other job has, as TROUPE_ROOT takes it.
std::string unique_root();

/// Sets the variables that make this process one rank of a job.
void become_rank(int rank, int size, const std::string& root);

/// A process for each rank, which joins by `from_env` and runs `body`.
std::vector<Process> start_job(int size, const RankBody& body, const std::string& root = unique_root());

void expect_all_passed(std::vector<Process>& processes);

/// A value that processes forked after this share.
template <class T>
std::shared_ptr<T> make_shared_with_children() {
  void* const memory = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {new (memory) T{}, [](T* value) { munmap(value, sizeof(T)); }};
}

/// Entries of a directory such as /proc/self/fd.
std::size_t count_entries(const char* directory);

/// A field such as "VmHWM:" of a file such as /proc/self/status, in bytes.
std::size_t proc_field_bytes(const char* file, const std::string& field);

}  // namespace troupe::test
