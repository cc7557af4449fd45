// Reads and writes the messages that are exchanged on a new connection, to join a job or to open a link
// between two processes. SetupMessage (messages/setup.hpp) is a variant of them all. On the wire, each is a
// 32-bit length followed by JSON text.
#pragma once

#include "messages/setup.hpp"
#include "transport/sockets/stream.hpp"

namespace troupe {

/// `encoded` is the result of `encode` for a SetupMessage. It is passed ready-made so that a message for many
/// peers is encoded only once.
Async<> write_message(Stream& stream, std::string encoded);
/// Writes synchronously. Use it only for a short message on a connection with nothing queued, which the
/// kernel accepts without blocking. Throws std::system_error if it does not.
void write_message_now(Stream& stream, const SetupMessage& message);
/// Throws std::system_error if the connection ends, and an Error if the message is over 256 MiB or malformed.
/// The bytes that follow the message are left in the stream.
Async<SetupMessage> read_message(Stream& stream);

/// Returns the message as a T. If the message is a Fault, which a peer sends in place of any message to
/// report an error, throws that error. If it is of any other type, throws a protocol error.
template <class T>
T expect(SetupMessage message) {
  if (const auto* fault = std::get_if<Fault>(&message)) throw fault->error();
  if (!std::holds_alternative<T>(message))
    throw Error(ErrorCode::protocol, "a control message came out of turn");
  return std::get<T>(std::move(message));
}

}  // namespace troupe
