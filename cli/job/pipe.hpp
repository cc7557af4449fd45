// A pipe that owns its two file descriptors.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "platform/os/system.hpp"

namespace troupe::cli {

/// Both ends are close-on-exec, so a program that a child starts does not inherit them.
struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
    reader = FileDescriptor(ends[0]);
    writer = FileDescriptor(ends[1]);
  }

  FileDescriptor reader;
  FileDescriptor writer;
};

}  // namespace troupe::cli
