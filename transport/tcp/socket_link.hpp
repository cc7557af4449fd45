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

  [[nodiscard]] std::string_view transport() const override { return transport_; }
  [[nodiscard]] Watch watch() const override { return has_slots() ? Watch::sockets : Watch::nothing; }

  void start(LinkObserver& observer) override;
  void close(Seconds linger) override;

  /// The peer is known to be dead: deliver what it had sent, then end, even if its child holds the socket
  /// open.
  void expect_no_more();

  // On a Unix socket.
  void notify_with(const Notice& notice, std::shared_ptr<const Descriptor> file);
  /// The one that came with the notice that is being delivered. Throws if there is none.
  Descriptor take_descriptor();

 private:
  void write() override;
  std::size_t send_some(asio::error_code& error);
  void read();
  void read_parcels();
  void await_delivery();
  void end(const Error& cause);
  template <class Body>
  auto while_alive(Body body);

  std::string_view transport_;
  Socket socket_;
  bool crosses_network_;
  std::optional<HiddenFromChildren> hidden_{socket_.native_handle()};
  asio::steady_timer linger_timer_;
  bool write_blocked_ = false;
  std::optional<asio::steady_timer::time_point> linger_until_;

  /// One read takes a header with a small payload. The rest of a large one goes straight to its slot.
  std::array<std::byte, batch_bytes> ahead_{};
  /// Closed where this process had no room for it.
  std::deque<Descriptor> descriptors_;
};

}  // namespace troupe
