// The GATEWAY/QUEUE argument of the `troupe queue` commands. It names a gateway (Troupe's message broker) on
// this host, and one of that gateway's queues.
#pragma once

#include <fmt/core.h>

#include <string>

#include "cli/gateway/address.hpp"

namespace troupe::cli {

/// `option` returns the command-line option `name`, which parses its value into this object. The object must
/// therefore outlive the option, and must not move.
struct QueueAddress {
  Option option(const std::string& name, const std::string& help, bool required = true) {
    const auto split = [this](const std::string& text) {
      // Split at the last slash, because the gateway may be given as the path of its socket.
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
