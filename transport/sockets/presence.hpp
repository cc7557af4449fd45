#pragma once

#include <string>

#include "platform/os/system.hpp"

namespace troupe {

/// An abstract Unix socket that a process keeps bound for as long as it is in a job, and never reads.
///
/// The kernel frees the name when the process ends, and no firewall or proxy stands between two Unix sockets.
/// So a name that was bound and no longer is proves a death, which a reset or a refusal over TCP does not.
/// Unlike a process id, the name also holds between containers that share only their network.
class Presence {
 public:
  Presence();

  [[nodiscard]] const std::string& name() const { return name_; }
  /// False only if the kernel says that no socket of this network namespace has that name.
  [[nodiscard]] bool is_bound(const std::string& other_name) const;

 private:
  std::string name_;
  FileDescriptor socket_;
  CloseOnFork hidden_{socket_.get()};
};

}  // namespace troupe
