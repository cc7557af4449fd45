// Lets a command open more file descriptors than the default limit allows.
#pragma once

#include <sys/resource.h>

#include <cerrno>

#include "cli/output.hpp"
#include "platform/os/system.hpp"

namespace troupe::cli {

/// Raises the soft limit on open files, which is usually 1,024, to the hard limit. Commands that keep a
/// socket for each client or rank need this. If the limit cannot be raised, this prints a warning and
/// returns.
inline void raise_descriptor_limit() {
  rlimit limit{};
  checked(getrlimit(RLIMIT_NOFILE, &limit), "read the limit on open files");
  limit.rlim_cur = limit.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
    print_diagnostic(system_failure("raise the limit on open files", errno).what());
}

}  // namespace troupe::cli
