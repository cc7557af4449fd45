// The socket by which `troupe status` finds a rank and asks for its state. It is an abstract Unix socket
// whose name holds the rank's identity, so even a frozen rank that cannot answer is listed.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "messages/status.hpp"
#include "transport/io_context.hpp"

namespace troupe {

/// Listens for as long as it exists. If the socket cannot be opened, the rank simply goes unlisted.
class StatusSocket {
 public:
  /// Each connection from the same user is sent the result of `answer`, which is called on `io`. If `answer`
  /// is empty, the socket has its name but serves no connections.
  StatusSocket(asio::io_context& io, const RankIdentity& identity, std::function<std::string()> answer = {});
  ~StatusSocket();

 private:
  struct Open;

  std::unique_ptr<Open> open_;
};

}  // namespace troupe
