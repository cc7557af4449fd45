// A link over a stream socket: the TCP transport, and the notices of a shared-memory link.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "platform/system.hpp"
#include "transport/link.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

/// Each frame is its header and then its payload. Credits guarantee the receiver a slot for every frame, so
/// it always reads, and a notice is never stuck behind data for longer than the wire takes.
class SocketLink final : public Link, public std::enable_shared_from_this<SocketLink> {
 public:
  SocketLink(Socket socket, Geometry geometry);

  [[nodiscard]] std::string_view transport() const override { return "tcp"; }
  [[nodiscard]] Watch watch() const override { return slots_ ? Watch::sockets : Watch::nothing; }
  Outbox outbox() override;

  void start(LinkObserver& observer) override;
  void put(const FrameHeader& header) override;
  void release() override { ledger_.release(); }
  void notify(const Notice& notice) override;
  void flush() override;
  void arm() override;
  void close(Seconds linger) override;

  /// The peer is known to be dead: deliver what it had sent, then end, even if its child holds the socket
  /// open.
  void expect_no_more();

 private:
  /// A frame lies in its outbox slot, where it stays until its credit is back. Anything else is `owned`.
  struct Outgoing {
    const std::byte* frame = nullptr;
    std::size_t bytes = 0;
    std::string owned;
  };

  [[nodiscard]] std::byte* slot(std::size_t index) const;
  void queue_control(FrameKind kind, const std::string& body);
  void return_credit(std::uint32_t least);
  void write();
  void read();
  void take(std::size_t bytes);
  void begin_body();
  void finish_body();
  void await_delivery();
  void end(const Error& cause);
  template <class Body>
  auto while_alive(Body body);

  Socket socket_;
  bool crosses_network_;
  std::optional<HiddenFromChildren> hidden_{socket_.native_handle()};
  asio::steady_timer linger_timer_;
  Mapping slots_;  // the outbox, then the inbox
  LinkObserver* observer_ = nullptr;

  std::vector<Outgoing> outgoing_;
  std::size_t written_ = 0;  // of the first of `outgoing_`
  bool write_blocked_ = false;
  std::uint32_t credit_told_ = 0;
  std::optional<asio::steady_timer::time_point> linger_until_;

  /// One read takes a header with a small payload. The rest of a large one goes straight to its slot.
  std::array<std::byte, 8192> ahead_{};
  FrameHeader header_;
  std::string notice_;
  bool in_body_ = false;
  asio::mutable_buffer wanted_;  // what is missing of the header or the body
};

}  // namespace troupe
