// The framing on the Unix socket between a gateway (Troupe's message broker) and one client, which both ends
// use. The socket carries control messages and doorbells. A doorbell is an empty message that only wakes the
// receiver, so that it checks its shared-memory ring. An eventfd would not do as a doorbell, because both
// parties would share it, and a faulty client could make the gateway's write to it block.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "messages/gateway.hpp"
#include "platform/os/system.hpp"

namespace troupe::gateway {

/// Returns the socket address for a gateway's name. A name that contains a slash is a path, and is its own
/// address. Any other name gets an address in Linux's abstract namespace, which starts with a null byte.
/// Throws if the address is too long.
std::string address_of(const std::string& name);

/// A control message, and the file descriptor that came with it, if any.
struct ReceivedMessage {
  ControlMessage message;
  FileDescriptor file;
};

/// Sends and receives on a connected socket, which it does not own. No call blocks. One thread may receive
/// while another sends.
class ControlSocket {
 public:
  /// `receive` refuses a message of more than `max_message_bytes`.
  ControlSocket(int socket, std::size_t max_message_bytes)
      : socket_(socket), max_message_bytes_(max_message_bytes), close_on_fork_(socket) {}

  /// Queues a message, with `file` attached unless it is null, and calls `flush`.
  void send(const ControlMessage& message, std::shared_ptr<const FileDescriptor> file = nullptr);
  /// Sends a doorbell, unless output is already queued, which will wake the peer anyway.
  void ring_doorbell();
  /// Writes as much queued output as the socket accepts. It reports no errors: if the peer has gone,
  /// `receive` throws.
  void flush();
  /// The number of queued messages. While it is not 0, call `flush` whenever the socket becomes writable.
  [[nodiscard]] std::size_t unsent_count() const { return outgoing_.size(); }

  /// Reads from the socket once, and returns the messages that are now complete, without doorbells. Throws
  /// std::system_error at the end of the stream, and Error for malformed input.
  std::vector<ReceivedMessage> receive();

 private:
  struct Outgoing {
    std::string bytes;
    std::shared_ptr<const FileDescriptor> file;
  };

  void queue(const std::string& text, std::shared_ptr<const FileDescriptor> file);

  int socket_;
  std::size_t max_message_bytes_;
  /// Closes the socket in a forked child, which would otherwise hide this process's death from the peer.
  CloseOnFork close_on_fork_;
  std::deque<Outgoing> outgoing_;
  /// How many bytes of the first outgoing message have been written.
  std::size_t sent_ = 0;
  /// The bytes and file descriptors that have arrived for a message that is still incomplete.
  std::string incoming_;
  std::deque<FileDescriptor> files_;
};

}  // namespace troupe::gateway
