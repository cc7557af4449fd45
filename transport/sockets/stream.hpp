// A connected socket, with or without TLS. The handshake (handshake.hpp) decides which, and everything after
// it reads and writes the same way in both cases.
#pragma once

#include <asio/buffer.hpp>
#include <span>

#include "transport/sockets/socket.hpp"

namespace troupe {

class TlsSession;

/// No function blocks: one that can do nothing sets `error` to `would_block`, and the caller then waits on
/// `socket()`. A call uses at most the first 64 of its `pieces`.
class Stream {
 public:
  /// Puts the socket in non-blocking mode, if it is open.
  explicit Stream(Socket socket);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  [[nodiscard]] Socket& socket() { return socket_; }
  [[nodiscard]] const Socket& socket() const { return socket_; }
  [[nodiscard]] bool is_encrypted() const { return tls_ != nullptr; }
  /// Passes all further reads and writes through `session`, whose handshake has finished.
  void encrypt_with(std::unique_ptr<TlsSession> session);

  /// Returns how many bytes it took from the start of `pieces`. The caller may then reuse their memory. Fewer
  /// than they hold means that the socket is full or has failed. `flags` are those of send(2).
  std::size_t write_some(std::span<const asio::const_buffer> pieces, int flags, asio::error_code& error);
  /// Whether bytes that `write_some` took still wait for room in the socket. Call `flush` when it has some.
  [[nodiscard]] bool has_unsent() const;
  /// Sets `error` to `would_block` if some bytes are still unsent afterwards.
  void flush(asio::error_code& error);

  /// Fills `pieces` in order, and returns how many bytes it stored. Fewer than they hold means that nothing
  /// more has arrived. Data that was changed on its way gives the error `bad_message`, and is never stored.
  /// A call returns either bytes or an error, so an error that follows some bytes is left for the next call.
  std::size_t read_some(std::span<const asio::mutable_buffer> pieces, asio::error_code& error);
  /// Whether `read_some` may have more to give although the socket is not readable. That can already be so
  /// after the handshake, or after `read_exactly`.
  [[nodiscard]] bool has_unread() const;

 private:
  Socket socket_;
  std::unique_ptr<TlsSession> tls_;
};

// These two wait until the whole buffer has been read, or handed to the kernel. They throw std::system_error.
Async<> read_exactly(Stream& stream, asio::mutable_buffer buffer);
Async<> write_all(Stream& stream, asio::const_buffer buffer);

}  // namespace troupe
