// Prevents two gateways (Troupe's message brokers) from using the same state folder, in which a gateway
// stores its queues.
#pragma once

#include <optional>
#include <string>

#include "platform/os/system.hpp"

namespace troupe::storage {

/// Holds an flock on a file in the folder until this object is destroyed. The kernel releases the lock when
/// the process dies, so a stale lock never needs clearing.
class FolderLock {
 public:
  /// Creates the folder and its parents if necessary, and locks it. Throws if the folder is not writable or
  /// is already locked.
  explicit FolderLock(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// A descriptor of the folder, for use with openat and similar calls.
  [[nodiscard]] int folder() const { return folder_.get(); }

  /// Removes the lock file, and then the folder if it is empty.
  void remove();

 private:
  /// Returns false if the previous holder removed the lock file or the folder meanwhile, so that the caller
  /// must try again.
  bool try_to_lock();

  std::string path_;
  FileDescriptor folder_;
  FileDescriptor lock_;
  /// Keeps a forked child from holding the lock after this process has died.
  std::optional<CloseOnFork> close_on_fork_;
};

}  // namespace troupe::storage
