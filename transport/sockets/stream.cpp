#include "transport/sockets/stream.hpp"

#include <asio/use_awaitable.hpp>

#include "transport/sockets/tls_session.hpp"

namespace troupe {

Stream::Stream(Socket socket) : socket_(std::move(socket)) {
  if (socket_.is_open()) socket_.non_blocking(true);
}

Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

void Stream::encrypt_with(std::unique_ptr<TlsSession> session) { tls_ = std::move(session); }

std::size_t Stream::write_some(std::span<const asio::const_buffer> pieces, int flags,
                               asio::error_code& error) {
  if (tls_) return tls_->write_some(socket_, pieces, flags, error);
  return pieces.size() == 1 ? socket_.send(pieces[0], flags, error) : socket_.send(pieces, flags, error);
}

bool Stream::has_unsent() const { return tls_ && tls_->has_unsent(); }

void Stream::flush(asio::error_code& error) { error = tls_ ? tls_->flush(socket_) : asio::error_code(); }

std::size_t Stream::read_some(std::span<const asio::mutable_buffer> pieces, asio::error_code& error) {
  if (tls_) return tls_->read_some(socket_, pieces, error);
  return pieces.size() == 1 ? socket_.receive(pieces[0], 0, error) : socket_.receive(pieces, 0, error);
}

bool Stream::has_unread() const { return tls_ && tls_->has_unread(); }

Async<> read_exactly(Stream& stream, asio::mutable_buffer buffer) {
  while (buffer.size() > 0) {
    asio::error_code error;
    buffer += stream.read_some({&buffer, 1}, error);
    if (error == asio::error::would_block) {
      co_await stream.socket().async_wait(Socket::wait_read, asio::use_awaitable);
    } else if (error) {
      throw std::system_error(error);
    }
  }
}

Async<> write_all(Stream& stream, asio::const_buffer buffer) {
  while (buffer.size() > 0 || stream.has_unsent()) {
    asio::error_code error;
    buffer += stream.write_some({&buffer, 1}, 0, error);
    if (error == asio::error::would_block) {
      co_await stream.socket().async_wait(Socket::wait_write, asio::use_awaitable);
    } else if (error) {
      throw std::system_error(error);
    }
  }
}

}  // namespace troupe
