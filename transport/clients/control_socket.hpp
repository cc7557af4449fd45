// Words and doorbells on a client's Unix socket. It never blocks. The doorbell is not an eventfd, which both
// parties would share and either could jam.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "messages/gateway.hpp"
#include "platform/os/system.hpp"

namespace troupe::gateway {

/// The socket address of a gateway's name or, if that has a slash, of the path.
std::string address_of(const std::string& name);

struct ReceivedMessage {
  ControlMessage message;
  FileDescriptor file;
};

/// One thread may listen while another speaks.
class ControlSocket {
 public:
  ControlSocket(int socket, std::size_t longest_word)
      : socket_(socket), longest_word_(longest_word), hidden_(socket) {}

  void send(const ControlMessage& message, std::shared_ptr<const FileDescriptor> file = nullptr);
  void ring_doorbell();
  /// Sends what the socket will take. If the other end has gone, `listen` says so.
  void flush();
  [[nodiscard]] std::size_t unsent_count() const { return outgoing_.size(); }

  /// Reads once. Throws std::system_error at the end of the stream, and an Error at nonsense.
  std::vector<ReceivedMessage> receive();

 private:
  struct Outgoing {
    std::string bytes;
    std::shared_ptr<const FileDescriptor> file;
  };

  void queue(const std::string& text, std::shared_ptr<const FileDescriptor> file);

  int socket_;
  std::size_t longest_word_;
  CloseOnFork hidden_;
  std::deque<Outgoing> outgoing_;
  std::size_t sent_ = 0;
  std::string incoming_;
  std::deque<FileDescriptor> files_;
};

}  // namespace troupe::gateway
