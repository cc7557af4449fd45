// The messages that set a connection up, each after its length.
#pragma once

#include "messages/setup.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

Async<> write_message(Socket& socket, std::string encoded);
/// For a short message on a connection with nothing queued, which the kernel takes at once.
void write_message_now(Socket& socket, const SetupMessage& message);
Async<SetupMessage> read_message(Socket& socket);

/// The message as a T. Throws the error that it carries if it is a Fault.
template <class T>
T expect(SetupMessage message) {
  if (const auto* fault = std::get_if<Fault>(&message)) throw fault->error();
  if (!std::holds_alternative<T>(message))
    throw Error(ErrorCode::protocol, "a control message came out of turn");
  return std::get<T>(std::move(message));
}

}  // namespace troupe
