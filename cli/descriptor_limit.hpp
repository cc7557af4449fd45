#pragma once

#include <sys/resource.h>

#include <cerrno>

#include "cli/output.hpp"
#include "platform/os/system.hpp"

namespace troupe::cli {

/// For a command with a socket for each client or rank: the usual soft limit is 1,024.
inline void raise_descriptor_limit() {
  rlimit limit{};
  checked(getrlimit(RLIMIT_NOFILE, &limit), "read the limit on open files");
  limit.rlim_cur = limit.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
    print_diagnostic(system_failure("raise the limit on open files", errno).what());
}

}  // namespace troupe::cli
