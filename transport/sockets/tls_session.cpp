#include "transport/sockets/tls_session.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <asio/use_awaitable.hpp>
#include <cstring>

namespace troupe {
namespace {

constexpr std::size_t max_record_bytes = SSL3_RT_MAX_PLAIN_LENGTH;
// Enough for 56 KiB of payload with its headers. With those of TLS and TCP, a packet still stays under
// 64 KiB, above which a traffic shaper would have to split it in software.
constexpr std::size_t max_bytes_per_send = 57 << 10;
static_assert(max_bytes_per_send + 1024 <= RecordBuffer::capacity);

// Cuts a list of pieces into the plaintexts of records. Each record has a fixed cost, so small pieces share
// one, at the price of a copy.
class RecordCutter {
 public:
  explicit RecordCutter(std::span<const asio::const_buffer> pieces) : later_(pieces) { advance(0); }

  [[nodiscard]] bool done() const { return current_.size() == 0; }

  // The result is valid until the next call.
  asio::const_buffer next(std::size_t max_bytes) {
    if (current_.size() >= max_bytes || later_.empty()) {
      const asio::const_buffer in_place = asio::buffer(current_, max_bytes);
      advance(in_place.size());
      return in_place;
    }
    std::size_t size = 0;
    while (size < max_bytes && !done()) {
      const std::size_t part = std::min(current_.size(), max_bytes - size);
      std::memcpy(gathered_.data() + size, current_.data(), part);
      size += part;
      advance(part);
    }
    return {gathered_.data(), size};
  }

 private:
  void advance(std::size_t bytes) {
    current_ += bytes;
    for (; current_.size() == 0 && !later_.empty(); later_ = later_.subspan(1)) current_ = later_.front();
  }

  asio::const_buffer current_;
  std::span<const asio::const_buffer> later_;
  std::array<std::byte, max_record_bytes> gathered_;
};

}  // namespace

TlsSession::TlsSession(TlsRole role, const Digest& key, std::uint32_t records_per_key)
    : records_per_key_(records_per_key), handle_(role, key, *this) {}

Async<bool> TlsSession::handshake(Socket& socket, std::function<void()> on_proof) {
  using Progress = TlsHandle::Progress;
  for (;;) {
    readable_ = &socket;
    const Progress progress = handle_.continue_handshake();
    if (progress == Progress::refused) {
      // The alert tells the peer that it was refused, and not merely cut off.
      [[maybe_unused]] const asio::error_code peer_has_gone = flush(socket);
      co_return false;
    }
    if (on_proof && handle_.peer_has_key()) std::exchange(on_proof, nullptr)();
    while (flush(socket) == asio::error::would_block)
      co_await socket.async_wait(Socket::wait_write, asio::use_awaitable);
    if (write_error_) throw std::system_error(write_error_);
    if (progress == Progress::finished) co_return true;
    if (read_error_) throw std::system_error(read_error_);
    co_await socket.async_wait(Socket::wait_read, asio::use_awaitable);
  }
}

std::size_t TlsSession::write_some(Socket& socket, std::span<const asio::const_buffer> pieces, int flags,
                                   asio::error_code& error) {
  RecordCutter cutter(pieces);
  std::size_t taken = 0;
  while (!(error = flush(socket)) && !cutter.done()) {
    send_flags_ = flags;
    for (std::size_t room = max_bytes_per_send; room > 0 && !cutter.done();) {
      const asio::const_buffer plaintext = cutter.next(std::min(room, max_record_bytes));
      encrypt(plaintext);
      if (write_error_) break;
      room -= plaintext.size();
      taken += plaintext.size();
    }
  }
  if (taken > 0) error = {};
  return taken;
}

void TlsSession::encrypt(asio::const_buffer plaintext) {
  if (records_with_this_key_++ == records_per_key_) {
    SSL_key_update(handle_.get(), SSL_KEY_UPDATE_NOT_REQUESTED);
    records_with_this_key_ = 1;
  }
  std::size_t written = 0;
  if (SSL_write_ex(handle_.get(), plaintext.data(), plaintext.size(), &written) == 1) return;
  // `output_` has room, so this fails only after OpenSSL has rejected something that arrived.
  ERR_clear_error();
  write_error_ = std::make_error_code(std::errc::bad_message);
}

asio::error_code TlsSession::flush(Socket& socket) {
  if (write_error_ || output_.empty()) return write_error_;
  asio::error_code error;
  const std::span<const std::byte> unsent = output_.data();
  output_.consume(socket.send(asio::buffer(unsent.data(), unsent.size()), send_flags_, error));
  if (error && error != asio::error::would_block) return write_error_ = error;
  return output_.empty() ? asio::error_code() : make_error_code(asio::error::would_block);
}

std::size_t TlsSession::put(std::span<const std::byte> bytes) {
  const std::span<std::byte> room = output_.prepare();
  const std::size_t size = std::min(bytes.size(), room.size());
  std::memcpy(room.data(), bytes.data(), size);
  output_.commit(size);
  return size;
}

std::size_t TlsSession::read_some(Socket& socket, std::span<const asio::mutable_buffer> pieces,
                                  asio::error_code& error) {
  readable_ = &socket;
  error = {};
  std::size_t stored = 0;
  for (const asio::mutable_buffer& piece : pieces) {
    const std::size_t size = decrypt(piece);
    stored += size;
    if (size == piece.size()) continue;
    if (stored > 0) break;
    error = read_error_ ? read_error_ : make_error_code(asio::error::would_block);
    has_reported_read_error_ = static_cast<bool>(read_error_);
    break;
  }
  return stored;
}

std::size_t TlsSession::decrypt(asio::mutable_buffer piece) {
  SSL* const ssl = handle_.get();
  const std::size_t wanted = piece.size();
  while (piece.size() > 0 && !read_error_) {
    // Calling OpenSSL only to learn that nothing has arrived would make polling an idle stream slow.
    if (SSL_pending(ssl) == 0 && !refill()) break;
    // SSL_get_error would mistake an error that the program has left in this thread's queue for this call's.
    if (ERR_peek_error() != 0) ERR_clear_error();
    std::size_t size = 0;
    if (SSL_read_ex(ssl, piece.data(), piece.size(), &size) == 1) {
      piece += size;
    } else if (SSL_get_error(ssl, 0) != SSL_ERROR_WANT_READ) {
      ERR_clear_error();
      read_error_ = std::make_error_code(std::errc::bad_message);
    }
  }
  return wanted - piece.size();
}

bool TlsSession::refill() {
  if (!input_.empty()) return true;
  if (readable_ == nullptr) return false;
  asio::error_code error;
  const std::span<std::byte> room = input_.prepare();
  const std::size_t size = readable_->receive(asio::buffer(room.data(), room.size()), 0, error);
  input_.commit(size);
  if (size < room.size()) readable_ = nullptr;
  if (error && error != asio::error::would_block) read_error_ = error;
  return size > 0;
}

std::size_t TlsSession::get(std::span<std::byte> bytes) {
  if (!refill()) return 0;
  const std::span<const std::byte> arrived = input_.data();
  const std::size_t size = std::min(bytes.size(), arrived.size());
  std::memcpy(bytes.data(), arrived.data(), size);
  input_.consume(size);
  return size;
}

bool TlsSession::has_unread() const {
  if (read_error_) return !has_reported_read_error_;
  return !input_.empty() || SSL_pending(handle_.get()) > 0;
}

}  // namespace troupe
