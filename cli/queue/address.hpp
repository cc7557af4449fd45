// A queue as the command line names it.
#pragma once

#include <fmt/core.h>

#include <string>

#include "cli/gateway/address.hpp"

namespace troupe::cli {

/// It must outlive its option.
struct QueueAddress {
  Option option(const std::string& name, const std::string& help, bool required = true) {
    const auto split = [this](const std::string& text) {
      // The gateway may be a socket's path.
      const std::size_t slash = text.rfind('/');
      if (slash == std::string::npos || slash == 0 || slash + 1 == text.size()) {
        usage_error(fmt::format("\"{}\" must be GATEWAY/QUEUE, as in left/in", text));
      }
      gateway.name = text.substr(0, slash);
      queue = text.substr(slash + 1);
    };
    return {name, "GATEWAY/QUEUE", help, split, required};
  }

  GatewayAddress gateway;
  std::string queue;
};

}  // namespace troupe::cli
