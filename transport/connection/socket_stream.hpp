// Reads and writes packets (packet.hpp) on one socket of a Connection (connection.hpp).
#pragma once

#include "transport/connection/packet_stream.hpp"
#include "transport/sockets/stream.hpp"

namespace troupe {

class SocketStream final : public PacketStream {
 public:
  explicit SocketStream(Stream stream);

  void poll() override;
  [[nodiscard]] bool is_idle() const override { return queue_.empty() && !is_blocked_; }
  [[nodiscard]] std::size_t undelivered_bytes() override;
  void acknowledge_now() override;
  void write() override;
  void shut_down_input() override;
  void close() override;
  void reset() override;

  /// Limits the data that may wait in the kernel to be sent, since no later packet can overtake that data.
  void limit_unsent(std::size_t bytes);
  [[nodiscard]] Stream& stream() { return stream_; }
  [[nodiscard]] bool is_tcp() const { return medium() == Medium::tcp; }
  [[nodiscard]] bool leaves_host() const { return leaves_host_; }

 private:
  void on_started() override { await_input(); }
  std::vector<FileDescriptor> take_descriptors() override;

  /// Wraps `body` as an I/O handler that is `guarded`, and does not keep the stream alive.
  template <class Body>
  auto while_open(Body body);
  void await_input();
  void read_available();
  std::size_t read_some(std::span<const asio::mutable_buffer> pieces, asio::error_code& error);
  std::size_t write_some(asio::error_code& error);

  Stream stream_;
  /// Keeps a forked child from holding the socket open after this process has died.
  std::optional<CloseOnFork> close_on_fork_;
  bool leaves_host_ = false;
  /// The socket is full, or has failed.
  bool is_blocked_ = false;
  /// The kernel reports a reset only once. If a write got that error, the next read sees an ordinary end.
  asio::error_code write_error_;
  /// Groups of descriptors that have arrived ahead of their packets' headers.
  std::vector<std::vector<FileDescriptor>> descriptors_;
  /// Lets one read fetch several small packets. The rest of a large body is read straight into its place.
  std::array<std::byte, 8192> read_ahead_;
};

}  // namespace troupe
