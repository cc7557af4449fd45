// Where a gateway listens for other gateways, and the secret that it shares with them.
#pragma once

#include <string>

#include "platform/gateway_file/config.hpp"

namespace troupe::gateway {

/// Port 0 if it does not listen.
HostPort listening_address(const Config& config);

/// False for every name but "localhost", since a gateway that listens at a name takes every address.
bool is_loopback(const HostPort& address);

/// What the gateway's secret file holds, or `fallback` if it has none. Throws if the file is refused, or if
/// the gateway would listen beyond loopback with no secret.
std::string link_secret(const Config& config, const std::string& fallback);

}  // namespace troupe::gateway
