// The socket by which the `troupe status` command finds a rank and asks for its state. It is a Unix socket in
// Linux's abstract namespace. Its name holds the job's id, the rank and the job's size, so the command can
// list even a frozen rank that cannot answer.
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
  /// Each connection from a process of the same user is sent the result of `answer`, and then closed.
  /// `answer` is called on the thread that runs `io`. If `answer` is empty, the rank is listed, but
  /// connections get no reply.
  StatusSocket(asio::io_context& io, const RankIdentity& identity, std::function<std::string()> answer = {});
  ~StatusSocket();

 private:
  struct Open;

  std::unique_ptr<Open> open_;
};

}  // namespace troupe
