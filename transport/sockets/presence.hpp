// Lets a rank find out for certain that another rank on the same host has ended. The survivors of a failure
// need that proof: a rank that is merely unreachable might carry on without them.
#pragma once

#include <string>

#include "platform/os/system.hpp"

namespace troupe {

/// An abstract Unix socket with a random name, which a process keeps bound for as long as it is in a job, and
/// never reads. The other ranks learn the name when they join.
///
/// The kernel frees the name when the process ends, and no firewall or proxy can come between two Unix
/// sockets. So if a name was bound and no longer is, its owner has ended. A TCP reset or refusal does not
/// prove that. Unlike a process id, the name is also valid between containers that share only their network
/// namespace.
class Presence {
 public:
  Presence();

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Checks another process's name. Returns false only if the kernel confirms that no socket in this network
  /// namespace has that name.
  [[nodiscard]] bool is_bound(const std::string& other_name) const;

 private:
  std::string name_;
  FileDescriptor socket_;
  /// Closes the socket in a forked child, which would otherwise keep the name bound after this process ends.
  CloseOnFork close_on_fork_{socket_.get()};
};

}  // namespace troupe
