// A link over a stream socket: the TCP transport, and the notices of shared-memory and RDMA links.
#pragma once

#include <array>
#include <deque>

#include "transport/sockets/socket.hpp"
#include "transport/stream_link.hpp"

namespace troupe {

class SocketLink final : public StreamLink, public std::enable_shared_from_this<SocketLink> {
 public:
  /// Another transport's link with no slots is one of these, under that transport's name.
  SocketLink(Socket socket, Geometry geometry, std::string_view transport = "tcp");
  ~SocketLink() override;

  [[nodiscard]] std::string_view transport() const override { return transport_; }
  [[nodiscard]] PollMode poll_mode() const override {
    return has_slots() ? PollMode::sockets : PollMode::nothing;
  }

  void start(LinkObserver& observer) override;
  void poll() override;
  void close(Seconds linger) override;

  /// The peer is known to be dead: deliver what it had sent, then end, even if its child holds the socket
  /// open.
  void stop_receiving();

  // On a Unix socket.
  void notify_with_descriptor(const Notice& notice, std::shared_ptr<const FileDescriptor> file);
  /// The one that came with the notice that is being delivered. Throws if there is none.
  FileDescriptor take_descriptor();

  // Replacing a broken TCP connection, which a Reconnector (transport/tcp/reconnector.hpp) does.

  /// Call this before `start`. A broken connection then calls `on_cut` instead of ending the link, and the
  /// link waits for `resume` or `end`. `on_ended` is called once, when the link ends or is destroyed.
  void enable_reconnection(std::function<void(const Error&)> on_cut, std::function<void()> on_ended);
  /// Drops the connection. Calls on the link go on as if the peer were slow.
  void cut(const Error& cause);
  void resume(Socket socket, StreamPosition peer);
  void end(const Error& cause);

 private:
  void take_socket(Socket socket);
  void drop_socket();
  void mark_ended();
  void lose_connection(asio::error_code error);
  void write() override;
  std::size_t send_some(asio::error_code& error);
  void read();
  void receive();
  void read_with_descriptors();
  void await_delivery();
  [[nodiscard]] bool delivered();
  template <class Body>
  auto while_connected(Body body);

  std::string_view transport_;
  Socket socket_;
  /// Tells a handler whether its connection is still the link's.
  std::uint64_t connections_dropped_ = 0;
  bool crosses_network_ = false;
  /// It has started, on a socket that carries no descriptors.
  bool reads_bytes_ = false;
  std::optional<CloseOnFork> hidden_;
  std::function<void(const Error&)> on_cut_;
  std::function<void()> on_ended_;
  /// The kernel reports a reset once. If a write has had it, a read sees a plain end.
  asio::error_code write_error_;
  bool ended_ = false;
  asio::steady_timer linger_timer_;
  bool write_blocked_ = false;
  std::optional<asio::steady_timer::time_point> linger_until_;

  /// One read takes a header with a small payload. The rest of a large one goes straight to its slot.
  std::array<std::byte, batch_bytes> ahead_{};
  /// Closed where this process had no room for it.
  std::deque<FileDescriptor> descriptors_;
};

}  // namespace troupe
