// A connected socket, with or without TLS. The handshake (handshake.hpp) decides which, and everything after
// it reads and writes the same way in both cases.
#pragma once

#include <asio/buffer.hpp>
#include <span>

#include "transport/sockets/socket.hpp"

namespace troupe {

/// No function blocks: one that can do nothing sets `error` to `would_block`, and the caller then waits on
/// `socket()`.
class Stream {
 public:
  explicit Stream(Socket socket) : socket_(std::move(socket)) {}

  [[nodiscard]] Socket& socket() { return socket_; }
  [[nodiscard]] bool is_encrypted() const { return false; }

  /// Returns how many bytes it took from the start of `pieces`. The caller may then reuse their memory.
  std::size_t write_some(std::span<const asio::const_buffer> pieces, int flags, asio::error_code& error) {
    return pieces.size() == 1 ? socket_.send(pieces[0], flags | MSG_DONTWAIT, error)
                              : socket_.send(pieces, flags | MSG_DONTWAIT, error);
  }
  /// Whether bytes that `write_some` took still wait for room in the socket. Call `flush` when it has some.
  [[nodiscard]] bool has_unsent() const { return false; }
  void flush(asio::error_code& error) { error = {}; }

  /// Fills `pieces` in order, and returns how many bytes it stored. Fewer than they hold means that nothing
  /// more has arrived. Data that was changed on its way gives the error `bad_message`, and is never stored.
  std::size_t read_some(std::span<const asio::mutable_buffer> pieces, asio::error_code& error) {
    return pieces.size() == 1 ? socket_.receive(pieces[0], 0, error) : socket_.receive(pieces, 0, error);
  }
  /// Whether `read_some` has more to give although the socket may not be readable.
  [[nodiscard]] bool has_unread() const { return false; }

 private:
  Socket socket_;
};

}  // namespace troupe
