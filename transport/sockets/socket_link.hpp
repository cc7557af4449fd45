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

/// Moves a StreamLink's bytes over a non-blocking TCP or Unix socket. It must be owned by a shared_ptr, and
/// only the thread that is running the socket's event loop may call it.
///
/// A link is connected, cut or ended. It is cut, which means that it waits for a new connection, only if
/// reconnection is enabled. Every way of ending goes through `end`:
/// - This end calls `close`, and the output is delivered or the time runs out.
/// - The peer closes its socket or dies, or this end calls `drain_and_end`.
/// - The peer's data is malformed, or the connection breaks and cannot be replaced.
class SocketLink final : public StreamLink, public std::enable_shared_from_this<SocketLink> {
 public:
  /// `geometry` gives the number and size of the slots (buffers) for frames, and is empty for a link that
  /// carries only notices. `transport` is the name that the link reports, such as "tcp", and must outlive the
  /// link. `socket` may be one that is not open; the link then has no connection until `resume`.
  SocketLink(Socket socket, Geometry geometry, std::string_view transport = "socket");
  ~SocketLink() override;

  [[nodiscard]] std::string_view transport() const override { return transport_; }
  /// A link without slots is not polled. It reads its notices when Asio reports input.
  [[nodiscard]] PollMode poll_mode() const override {
    return has_slots() ? PollMode::sockets : PollMode::nothing;
  }

  /// `observer` gets the frames and notices that arrive, and finally the reason why the link ended.
  void start(LinkObserver& observer) override;
  void poll() override;
  /// Ends the link once all output has been written and, on TCP, acknowledged, or else after `linger`.
  /// Closing the socket at once could reset the connection, and lose that output.
  void close(Seconds linger) override;

  /// Call this when the peer is known to be dead. The link delivers what has already arrived and then ends,
  /// even if a child of the peer still holds the socket open.
  void drain_and_end();

  // Passing file descriptors, which works only on a Unix socket.
  /// Sends a notice with a file descriptor attached.
  void notify_with_descriptor(const Notice& notice, std::shared_ptr<const FileDescriptor> file);
  /// Returns the descriptor that came with a notice. Call it from the observer's `on_notice`. Throws if there
  /// is none.
  FileDescriptor take_descriptor();

  // Replacing a broken TCP connection, which a Reconnector (transport/tcp/reconnector.hpp) does.

  /// Call this before `start`. A broken connection then calls `on_cut` instead of ending the link, and the
  /// link waits for `resume` or `end`. `on_ended` is called once, when the link ends or is destroyed.
  void enable_reconnection(std::function<void(const Error&)> on_cut, std::function<void()> on_ended);
  /// Resets the connection and calls `on_cut`. Until `resume`, the link queues its output as if the peer were
  /// slow.
  void cut(const Error& cause);
  /// Continues on a new connection. `received_by_peer` counts the frames and notices that reached the peer.
  /// The rest are sent again.
  void resume(Socket socket, StreamPosition received_by_peer);
  /// Closes the socket for good, and reports `cause` to the observer.
  void end(const Error& cause);

 private:
  void take_socket(Socket socket);
  /// Closes the current socket, and disables the I/O handlers that were waiting on it.
  void drop_socket();
  /// Calls `on_ended_`, the first time only.
  void mark_ended();
  /// Handles a failed read: calls `cut` if reconnecting can help, and otherwise throws, which ends the link.
  void lose_connection(asio::error_code error);
  void write() override;
  /// Makes one system call for the start of `outgoing_`, and returns how many bytes the socket took.
  std::size_t send_some(asio::error_code& error);
  /// The read loop of a TCP socket: calls `read_available` each time the socket becomes readable.
  void start_tcp_read_loop();
  /// Reads and parses what has arrived on a TCP socket, without waiting.
  void read_available();
  /// The read loop of a Unix socket, which also collects file descriptors in `descriptors_`.
  void start_unix_read_loop();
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
  /// The peer is on another host. Writes are then kept under 64 KiB, because a traffic shaper on the way
  /// would have to split a larger packet in software, which is slow.
  bool crosses_network_ = false;
  /// True once the link has started, if its socket is TCP.
  bool is_reading_tcp_ = false;
  /// Keeps a forked child from holding the connection open after this process has died.
  std::optional<CloseOnFork> close_on_fork_;
  std::function<void(const Error&)> on_cut_;
  std::function<void()> on_ended_;
  /// The first error of a write. The kernel reports a reset only once, so if a write got that error, the next
  /// read sees an ordinary end of stream.
  asio::error_code write_error_;
  bool ended_ = false;
  asio::steady_timer linger_timer_;
  /// The socket is full, and a handler is waiting to continue the write.
  bool write_blocked_ = false;
  std::optional<asio::steady_timer::time_point> linger_until_;

  /// A buffer of 8 KiB, which lets one read fetch a header together with a small payload. The rest of a large
  /// payload is read straight into its slot.
  std::array<std::byte, batch_bytes> read_ahead_{};
  /// Descriptors that have arrived but have not been taken. A closed entry stands for one that was lost
  /// because this process had too many open files.
  std::deque<FileDescriptor> descriptors_;
};

}  // namespace troupe
