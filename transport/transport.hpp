// Describes a transport (a way of moving bytes, such as shared memory or TCP) to the rest of Troupe. Each
// transport defines one constant of type Transport in its own folder, and has one line in registry.def. The
// code that reads the settings, starts a job, prints `troupe info` and estimates costs knows a transport only
// by that constant. docs/extending.md has an example.
//
// A transport makes links, which are connections between two ranks or two gateways. Before any link is made,
// the job's processes "join": they meet and learn how to reach each other.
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

/// The two kinds of socket on which a process listens for its peers. Any number of transports can share
/// either.
enum class SocketKind : std::uint8_t {
  ip,     // a TCP port
  local,  // an abstract Unix socket
};

/// How a transport connects if it sets each link up over a socket, as "shm", "tcp" and "verbs" do. The ranks
/// join at a rendezvous server that rank 0 runs. Shared code keeps one authenticated connection to each peer,
/// and falls back to the next transport if this one fails. Such a transport can also link gateways, and lets
/// a running job add ranks (`Communicator::grow`).
struct SocketSetup {
  SocketKind socket = SocketKind::ip;
  /// True if payloads go through a device that may be missing or misconfigured, as with RDMA. Links that
  /// carry only control messages, such as heartbeats, then skip this transport if both ends allow plain TCP.
  bool needs_device = false;
  /// Makes the object that runs the transport's part of each connection (see connector.hpp). A process calls
  /// it once for each job that it joins or gateway that it runs. That happens even if the settings leave the
  /// transport out, so it must not open a device.
  std::unique_ptr<Connector> (*make_connector)(const ConnectorContext& context) = nullptr;
};

/// How a transport connects if the ranks have no sockets in common, and so does the whole join itself. For
/// example, the ranks of "mmio" find each other in a device's memory that they have all mapped. Such a
/// transport cannot be combined with another, cannot link gateways, and cannot add ranks to a running job.
struct StandaloneSetup {
  /// The transport's name as it is written in a sentence, for error messages.
  std::string_view display_name{};
  /// Blocks until every rank has joined, and returns the network that links them.
  std::unique_ptr<Network> (*join)(asio::io_context& io, const JoinRequest& request,
                                   const Settings& settings) = nullptr;
  /// Names the place where the ranks meet, such as a device's path. `troupe status` tells jobs apart by it,
  /// so it must be equal on all ranks of a job, and differ between jobs that run at the same time. Required.
  std::string (*meeting_place)(const Settings& settings) = nullptr;
};

/// Everything that the rest of Troupe knows about one transport.
struct Transport {
  [[nodiscard]] bool is_standalone() const { return standalone.join != nullptr; }
  [[nodiscard]] bool listens_on(SocketKind kind) const {
    return !is_standalone() && over_socket.socket == kind;
  }
  /// Whether the transport works wherever a TCP connection does, so that it can be the fall-back when another
  /// transport fails. Of the built-in transports, that is true only of "tcp".
  [[nodiscard]] bool needs_only_ip() const { return listens_on(SocketKind::ip) && !over_socket.needs_device; }
  /// Whether payloads travel through a device, and so cannot be encrypted as a socket's can.
  /// TROUPE_ENCRYPTION=required rules such a transport out.
  [[nodiscard]] bool bypasses_encryption() const { return is_standalone() || over_socket.needs_device; }

  /// The name that users write in TROUPE_TRANSPORT, in lower case.
  std::string_view name;
  /// Whether a job tries this transport when TROUPE_TRANSPORT is not set.
  bool is_default = false;
  /// How expensive this transport's links are. The choice of a collective's algorithm depends on it.
  TransportCosts costs{};

  /// The transport's own environment variables, as "TROUPE_...". `Settings::variable` gives their values.
  std::span<const char* const> variables{};
  /// Throws `invalid_argument` if one of those variables is wrong. It runs whenever the settings are read,
  /// even if they leave this transport out. May be null.
  void (*check_settings)(const Settings& settings) = nullptr;
  /// Throws, with the reason, if this host cannot use the transport. `troupe info` prints that reason. If
  /// this is a rank's one allowed transport and is not standalone, the error fails the join. If the transport
  /// needs a device, a job takes on its `costs` only if no rank's probe throws. May be null.
  void (*probe)(const Settings& settings) = nullptr;

  // A transport fills in exactly one of these two.
  SocketSetup over_socket{};
  StandaloneSetup standalone{};
};

}  // namespace troupe
