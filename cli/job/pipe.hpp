#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "platform/system.hpp"

namespace troupe::cli {

/// An exec closes both ends.
struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }

  Descriptor reader;
  Descriptor writer;
};

}  // namespace troupe::cli
