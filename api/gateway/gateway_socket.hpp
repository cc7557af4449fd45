// A client's request to a gateway, and the wait for its answer.
#pragma once

#include "transport/clients/control_socket.hpp"

namespace troupe::detail {

class GatewaySocket {
 public:
  /// Throws peer_lost if no gateway answers, and access_denied if only an untrusted user's does.
  explicit GatewaySocket(const std::string& name);

  /// Throws the gateway's refusal. `rest` gets the words that came after the answer.
  gateway::ReceivedMessage ask(const gateway::Request& request,
                               std::shared_ptr<const FileDescriptor> memory = nullptr);
  /// True if the socket is ready.
  [[nodiscard]] bool await(Seconds limit, bool to_write = false) const;
  void hang_up(int how) const;

  /// Such as `gateway "left"`.
  const std::string title;
  const Seconds peer_timeout;
  const FileDescriptor socket;
  gateway::ControlSocket control_socket;
  std::vector<gateway::ReceivedMessage> rest;
};

template <class T>
T expect_message(const gateway::ControlMessage& word) {
  if (!std::holds_alternative<T>(word))
    throw Error(ErrorCode::protocol, "the gateway's answer came out of turn");
  return std::get<T>(word);
}

}  // namespace troupe::detail
