// The link (a connection between two ranks or gateways, see transport/link.hpp) over a stream socket. It is
// the whole of a TCP link. Shared-memory and RDMA links each contain one, which carries their notices
// (control messages) while their frames (data) go another way. The base class, StreamLink, turns frames and
// notices into bytes and back.
#pragma once

#include <array>
#include <deque>

#include "transport/sockets/socket.hpp"
#include "transport/stream_link.hpp"

namespace troupe {

/// Moves a StreamLink's bytes over a non-blocking TCP or Unix socket. It runs on the thread that holds the
/// socket's I/O loop, and must be owned by a shared_ptr.
class SocketLink final : public StreamLink, public std::enable_shared_from_this<SocketLink> {
 public:
  /// `geometry` gives the number and size of the slots (buffers) for frames, and is empty for a link that
  /// carries only notices. `transport` is the name that the link reports, such as "tcp", and must outlive the
  /// link. If `socket` is closed, the link starts without a connection and waits for `resume`.
  SocketLink(Socket socket, Geometry geometry, std::string_view transport = "socket");
  ~SocketLink() override;

  [[nodiscard]] std::string_view transport() const override { return transport_; }
  [[nodiscard]] PollMode poll_mode() const override {
    return has_slots() ? PollMode::sockets : PollMode::nothing;
  }

  void start(LinkObserver& observer) override;
  void poll() override;
  void close(Seconds linger) override;

  /// Call this when the peer is known to be dead. The link delivers what has already arrived and then ends,
  /// even if a child of the peer still holds the socket open.
  void stop_receiving();

  // Passing file descriptors, which works only on a Unix socket.
  /// Sends a notice with a file descriptor attached.
  void notify_with_descriptor(const Notice& notice, std::shared_ptr<const FileDescriptor> file);
  /// Returns the descriptor that came with the notice that is being delivered. Throws if there is none.
  FileDescriptor take_descriptor();

  // Replacing a broken TCP connection, which a Reconnector (transport/tcp/reconnector.hpp) does.

  /// Call this before `start`. A broken connection then calls `on_cut` instead of ending the link, and the
  /// link waits for `resume` or `end`. `on_ended` is called once, when the link ends or is destroyed.
  void enable_reconnection(std::function<void(const Error&)> on_cut, std::function<void()> on_ended);
  /// Resets the connection and calls `on_cut`. Until `resume`, the link queues its output as if the peer were
  /// slow.
  void cut(const Error& cause);
  /// Continues on a new connection. `peer` counts the frames and notices that the peer has received, and the
  /// rest are sent again.
  void resume(Socket socket, StreamPosition peer);
  /// Closes the socket for good, and reports `cause` to the observer.
  void end(const Error& cause);

 private:
  void take_socket(Socket socket);
  void drop_socket();
  /// Calls `on_ended_`, the first time only.
  void mark_ended();
  /// Handles a failed read: calls `cut` if reconnecting can help, and otherwise throws, which ends the link.
  void lose_connection(asio::error_code error);
  void write() override;
  std::size_t send_some(asio::error_code& error);
  /// Calls `receive` whenever a TCP socket is readable. `receive` reads what has arrived, without waiting.
  void read();
  void receive();
  void read_with_descriptors();
  /// After `close`, ends the link once `delivered` is true or `linger_until_` has passed.
  void await_delivery();
  /// Whether all output has been written and, on TCP, acknowledged by the peer's host.
  [[nodiscard]] bool delivered();
  /// Wraps an I/O handler so that it runs only if the link and its current connection still exist.
  template <class Body>
  auto while_connected(Body body);

  std::string_view transport_;
  Socket socket_;
  /// Lets an I/O handler detect that the connection that it was started for has since been dropped.
  std::uint64_t connections_dropped_ = 0;
  /// The peer is on another host. Writes are then kept under 64 KiB, which traffic shapers handle faster.
  bool crosses_network_ = false;
  /// True once the link has started on a TCP socket. A Unix socket is read by `read_with_descriptors`
  /// instead.
  bool reads_bytes_ = false;
  std::optional<CloseOnFork> close_on_fork_;
  std::function<void(const Error&)> on_cut_;
  std::function<void()> on_ended_;
  /// The first error of a write. The kernel reports a reset only once, so if a write got that error, the next
  /// read sees an ordinary end of stream.
  asio::error_code write_error_;
  bool ended_ = false;
  asio::steady_timer linger_timer_;
  bool write_blocked_ = false;
  std::optional<asio::steady_timer::time_point> linger_until_;

  /// The read-ahead buffer, which lets one read fetch a header together with a small payload. The rest of a
  /// large payload is read straight into its slot.
  std::array<std::byte, batch_bytes> read_ahead_{};
  /// Descriptors that have arrived but have not been taken. A closed entry stands for one that was lost
  /// because this process had too many open files.
  std::deque<FileDescriptor> descriptors_;
};

}  // namespace troupe
