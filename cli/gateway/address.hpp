// The command-line options that say which gateway (Troupe's message broker) a command connects to.
#pragma once

#include <string>
#include <troupe/gateway.hpp>

#include "cli/command.hpp"
#include "cli/values.hpp"
#include "platform/settings/settings.hpp"
#include "platform/text/quantity.hpp"

namespace troupe::cli {

/// A gateway's name, and how long to wait for that gateway to start. The `Option`s that the methods return
/// store their values in this object, so the object must outlive them and must not move.
struct GatewayAddress {
  Option name_option() {
    return {"GATEWAY", "NAME", "A gateway's name, or the path of its socket",
            [this](const std::string& text) { name = text; }, true};
  }

  Option wait_option() {
    return {"--wait", "SECONDS", "How long to wait for the gateway to start (5)",
            [this](const std::string& text) {
              connect_timeout = parse_timeout(text) == 0.0 ? Seconds::zero() : parse_seconds("--wait", text);
            }};
  }

  [[nodiscard]] Gateway connect() const { return Gateway::connect(name, {.timeout = connect_timeout}); }

  std::string name;
  Seconds connect_timeout{5};
};

}  // namespace troupe::cli
