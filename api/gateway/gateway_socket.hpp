// A client's Unix socket to a gateway, the message broker on its host.
#pragma once

#include "transport/clients/control_socket.hpp"

namespace troupe::detail {

/// Sends the gateway a request, and waits for the reply. A query such as `Gateway::status` then closes the
/// socket. A producer or a consumer keeps it for later control messages.
class GatewaySocket {
 public:
  /// Connects by the gateway's name or socket path. Throws an Error with the code `peer_lost` if no such
  /// gateway is running, or `access_denied` if its user is not trusted (see transport/clients/trust.hpp).
  explicit GatewaySocket(const std::string& name);

  /// Sends `request`, and blocks until the reply comes. `memory` is a shared-memory file to pass along with
  /// it. Throws the gateway's error if it refuses, or `peer_silent` if it does not reply within
  /// `peer_timeout`.
  gateway::ReceivedMessage request_reply(const gateway::Request& request,
                                         std::shared_ptr<const FileDescriptor> memory = nullptr);
  /// Returns true if the socket becomes readable within `limit` or, with `to_write`, readable or writable.
  [[nodiscard]] bool wait_until_ready(Seconds limit, bool to_write = false) const;
  /// Calls shutdown(2) with `how`, such as SHUT_WR.
  void hang_up(int how) const;

  /// Names the gateway in error messages, as in `gateway "left"`.
  const std::string title;
  /// How long the gateway may stay silent before it counts as frozen. It is TROUPE_PEER_TIMEOUT.
  const Seconds peer_timeout;
  const FileDescriptor descriptor;
  /// Encodes and decodes the messages on `descriptor`.
  gateway::ControlSocket control_socket;
  /// Messages that arrived together with the reply, for the client to handle next.
  std::vector<gateway::ReceivedMessage> unhandled;
};

/// Returns the message as a `T`, or throws `protocol` if the gateway sent another kind.
template <class T>
T expect_message(const gateway::ControlMessage& message) {
  if (!std::holds_alternative<T>(message))
    throw Error(ErrorCode::protocol, "the gateway's answer came out of turn");
  return std::get<T>(message);
}

}  // namespace troupe::detail
