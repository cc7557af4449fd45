// Keeps a second gateway out of a state folder.
#pragma once

#include <optional>
#include <string>

#include "platform/os/system.hpp"

namespace troupe::storage {

/// The kernel drops the lock when its process dies, so there is never a stale one to clear.
class FolderLock {
 public:
  /// Creates the folder and its parents if need be.
  explicit FolderLock(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// The open folder.
  [[nodiscard]] int folder() const { return folder_.get(); }

  /// Removes the lock file, and the folder if that is then empty.
  void remove();

 private:
  bool try_to_lock();

  std::string path_;
  FileDescriptor folder_;
  FileDescriptor lock_;
  std::optional<CloseOnFork> hidden_;
};

}  // namespace troupe::storage
