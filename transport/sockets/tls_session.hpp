// The encrypted half of a Stream. OpenSSL reads and writes one record of at most 16 KiB at a time, so this
// class stands between it and the socket, and moves several records with each system call.
#pragma once

#include <asio/buffer.hpp>

#include "transport/sockets/record_buffer.hpp"
#include "transport/sockets/socket.hpp"
#include "transport/sockets/tls_handle.hpp"

namespace troupe {

/// The functions behave as those of Stream (stream.hpp). They take the socket, which must be non-blocking, as
/// an argument because a Stream can move.
class TlsSession final : TlsHandle::Wire {
 public:
  /// RFC 8446, section 5.5, allows one AES-GCM key about 24 million records, and OpenSSL does not count them.
  static constexpr std::uint32_t default_records_per_key = 1U << 23;

  TlsSession(TlsRole role, const Digest& key, std::uint32_t records_per_key = default_records_per_key);

  /// Returns whether the peer has the key, and throws std::system_error if the connection ends first. A
  /// listener calls `on_proof`, if it is set, before the dialler can learn that it was accepted.
  Async<bool> handshake(Socket& socket, std::function<void()> on_proof);

  std::size_t write_some(Socket& socket, std::span<const asio::const_buffer> pieces, int flags,
                         asio::error_code& error);
  [[nodiscard]] bool has_unsent() const { return !output_.empty(); }
  asio::error_code flush(Socket& socket);

  std::size_t read_some(Socket& socket, std::span<const asio::mutable_buffer> pieces,
                        asio::error_code& error);
  [[nodiscard]] bool has_unread() const;

 private:
  std::size_t put(std::span<const std::byte> bytes) override;
  std::size_t get(std::span<std::byte> bytes) override;
  /// Reads the socket if `input_` is empty, and returns whether `input_` then holds anything.
  bool refill();
  /// Appends one record to `output_`, or sets `write_error_`.
  void encrypt(asio::const_buffer plaintext);
  /// Returns fewer bytes than `piece` holds if nothing more has arrived, or if it has set `read_error_`.
  std::size_t decrypt(asio::mutable_buffer piece);

  RecordBuffer input_;
  RecordBuffer output_;
  /// The socket that `refill` reads. Each call that reads from the stream sets it, and `refill` clears it
  /// once the socket has nothing more, which saves a system call that would fail.
  Socket* readable_ = nullptr;
  /// The flags of the write that filled `output_`.
  int send_flags_ = 0;
  // The first failure in each direction, which every later call repeats.
  asio::error_code read_error_;
  asio::error_code write_error_;
  bool has_reported_read_error_ = false;
  std::uint32_t records_per_key_;
  std::uint32_t records_with_this_key_ = 0;
  TlsHandle handle_;
};

}  // namespace troupe
