// Runs gateways (message brokers) and their clients in child processes, so that a test can kill, stop or
// measure them.
//
// Forking is safe only while a process has no threads. So a test first creates all its children, which wait,
// and then starts each when it is needed.
#pragma once

#include <semaphore.h>

#include <atomic>
#include <deque>
#include <span>

#include "tests/api/gateway/support.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {

/// The semaphores, in shared memory, by which a parent starts a child and the child reports that it is ready.
class ChildSync {
 public:
  ChildSync();

  /// Called by the child, to let the parent's `wait_until_ready` return.
  void ready() { sem_post(&ready_); }
  /// Calls `ready`, and then sleeps until the child is killed.
  [[noreturn]] void ready_and_sleep();

 private:
  friend class Child;
  sem_t started_{};
  sem_t ready_{};
  std::atomic<pid_t> pid_ = 0;
};

/// A forked process that waits for `release` or `start` before it runs its body.
class Child : public Process {
 public:
  using Body = std::function<void(ChildSync&)>;
  explicit Child(const Body& body) : Child(body, make_shared_with_children<ChildSync>()) {}

  /// Lets the body run, without waiting for the child to be ready.
  void release() { sem_post(&child_sync_->started_); }
  void wait_until_ready();
  /// Lets the body run, and waits until it calls `ChildSync::ready`.
  void start() {
    release();
    wait_until_ready();
  }

  [[nodiscard]] pid_t pid() const;
  /// The path of one of the child's /proc entries, such as /proc/812/status.
  [[nodiscard]] std::string proc(const std::string& entry) const;
  [[nodiscard]] std::size_t resident_bytes() const {
    return proc_field_bytes(proc("status").c_str(), "VmRSS:");
  }
  /// The number of open files, not counting the segment files of the gateway's log on disk, whose number
  /// varies.
  [[nodiscard]] std::size_t descriptors() const;
  /// The memory that the child's open memfds occupy.
  [[nodiscard]] std::size_t shared_bytes() const;
  [[nodiscard]] Seconds cpu_time() const;

 private:
  Child(const Body& body, std::shared_ptr<ChildSync> child_sync);

  std::shared_ptr<ChildSync> child_sync_;
};

/// A child that runs a gateway, and is ready once the gateway listens. `keys` are the JSON members of its
/// configuration, with ' written for ".
Child gateway_child(const std::string& name, const std::string& keys);

/// One line of /proc/PID/maps.
struct MappedFile {
  std::span<std::byte> bytes;
  std::string permissions;
  std::uint64_t inode = 0;
};

/// The mappings of memfds, which are the memory that a gateway and its clients share.
std::vector<MappedFile> memory_files(const std::string& maps = "/proc/self/maps");
/// The memfd mapping that contains the address. Throws if there is none.
MappedFile memory_file_at(const std::byte* address);

}  // namespace troupe::test
