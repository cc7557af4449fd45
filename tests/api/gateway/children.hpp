// Gateways and clients in processes of their own. A fork is safe only before a process has threads, so a test
// makes all its children first, and starts each when it is needed.
#pragma once

#include <semaphore.h>

#include <atomic>
#include <deque>
#include <span>

#include "tests/api/gateway/support.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {

/// What a child and its parent share.
class ChildSync {
 public:
  ChildSync();

  /// Lets the parent's `wait_until_ready` return.
  void ready() { sem_post(&ready_); }
  /// Says that it is ready, and sleeps until it is killed.
  [[noreturn]] void stay();

 private:
  friend class Child;
  sem_t started_{};
  sem_t ready_{};
  std::atomic<pid_t> pid_ = 0;
};

class Child : public Process {
 public:
  using Body = std::function<void(ChildSync&)>;
  explicit Child(const Body& body) : Child(body, make_shared_with_children<ChildSync>()) {}

  /// Lets it run.
  void release() { sem_post(&child_sync_->started_); }
  void wait_until_ready();
  void start() {
    release();
    wait_until_ready();
  }

  [[nodiscard]] pid_t pid() const;
  /// A path such as /proc/812/status.
  [[nodiscard]] std::string proc(const std::string& entry) const;
  [[nodiscard]] std::size_t resident_bytes() const {
    return proc_field_bytes(proc("status").c_str(), "VmRSS:");
  }
  /// Besides those of a log's segments, of which a gateway keeps a few open.
  [[nodiscard]] std::size_t descriptors() const;
  /// What its memory files take up.
  [[nodiscard]] std::size_t shared_bytes() const;
  [[nodiscard]] Seconds cpu_time() const;

 private:
  Child(const Body& body, std::shared_ptr<ChildSync> child_sync);

  std::shared_ptr<ChildSync> child_sync_;
};

/// A gateway, which is ready once it listens.
Child gateway_child(const std::string& name, const std::string& keys);

/// A line of a process's maps.
struct MappedFile {
  std::span<std::byte> bytes;
  std::string permissions;
  std::uint64_t inode = 0;
};

/// The mappings of memory files, which is what a gateway and its clients share.
std::vector<MappedFile> memory_files(const std::string& maps = "/proc/self/maps");
/// Throws if the address is in none of them.
MappedFile memory_file_at(const std::byte* address);

}  // namespace troupe::test
