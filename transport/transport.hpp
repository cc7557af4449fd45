// Describes a transport, such as shared memory or TCP, to the rest of Troupe. Each transport defines one
// constant of type Transport in its own folder, and has one line in registry.def. The settings, the join,
// `troupe info` and the cost model work from these descriptions alone. docs/extending.md has an example.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "messages/setup.hpp"
#include "platform/machine/transport_costs.hpp"
#include "platform/settings/settings.hpp"
#include "transport/io_context.hpp"

namespace troupe {

class Connector;
class Network;
struct ConnectorContext;
struct JoinRequest;

/// The two kinds of socket on which a process listens for its peers.
enum class SocketKind : std::uint8_t {
  ip,     // a TCP port, which any number of transports can share
  local,  // an abstract Unix socket. Only one transport can use it, because its listener speaks first.
};

/// How a transport connects if it sets each link up over a socket. The ranks then meet at the job's root, and
/// the transport gets authentication, fall-back to other transports, links between gateways and `grow`.
struct SocketSetup {
  SocketKind socket = SocketKind::ip;
  /// True if payloads go through a device that may be missing or misconfigured, as with RDMA. A link that
  /// carries no payloads then prefers a transport that needs no device.
  bool needs_device = false;
  /// Makes the object that runs the transport's part of each connection. It is called once for every job and
  /// gateway, even if the settings leave the transport out, so it must not open a device.
  std::unique_ptr<Connector> (*make_connector)(const ConnectorContext& context) = nullptr;
  /// Whether a connection that starts with this message is meant for this transport. A new transport leaves
  /// it null, and the dialler then sends the transport's name first.
  bool (*recognises)(const SetupMessage& first) = nullptr;
};

/// How a transport connects if the ranks have no sockets in common, and meet in the transport's own medium.
/// Such a transport cannot be combined with another, cannot link gateways, and its jobs cannot grow.
struct StandaloneSetup {
  /// The transport's name as it is written in a sentence, for error messages.
  std::string_view display_name{};
  /// Blocks until every rank has joined, and returns the network that links them.
  std::unique_ptr<Network> (*join)(asio::io_context& io, const JoinRequest& request,
                                   const Settings& settings) = nullptr;
  /// A text that is equal on all ranks of a job and differs between jobs, such as a device's path.
  std::string (*meeting_place)(const Settings& settings) = nullptr;
};

struct Transport {
  [[nodiscard]] bool is_standalone() const { return standalone.join != nullptr; }
  [[nodiscard]] bool listens_on(SocketKind kind) const {
    return !is_standalone() && over_socket.socket == kind;
  }
  /// Whether the transport works wherever a TCP connection does, so that others can fall back to it.
  [[nodiscard]] bool needs_only_ip() const { return listens_on(SocketKind::ip) && !over_socket.needs_device; }

  /// The name that users write in TROUPE_TRANSPORT, in lower case.
  std::string_view name;
  /// Whether a job tries this transport when TROUPE_TRANSPORT is not set.
  bool is_default = false;
  TransportCosts costs{};

  /// The transport's own environment variables, as "TROUPE_...". `Settings::variable` gives their values.
  std::span<const char* const> variables{};
  /// Throws `invalid_argument` if one of those variables is wrong. It runs whenever the settings are read,
  /// even if they leave this transport out. May be null.
  void (*check_settings)(const Settings& settings) = nullptr;
  /// Throws, with the reason, if this host cannot use the transport. A rank that is allowed no other
  /// transport calls it while joining at a root, and `troupe info` prints the reason. May be null.
  void (*probe)(const Settings& settings) = nullptr;

  // A transport fills in exactly one of these two.
  SocketSetup over_socket{};
  StandaloneSetup standalone{};
};

}  // namespace troupe
