// One end of a Connection for tests. It stands in for the supervisor, so the test decides which streams there
// are.
#pragma once

#include <deque>

#include "transport/connection/connection_link.hpp"

namespace troupe::test {

inline void rethrow(const std::exception_ptr& thrown) {
  if (thrown) std::rethrow_exception(thrown);
}

/// Runs the loop until `done` holds. Throws if that takes more than half a minute.
inline void run_until(asio::io_context& io, const std::function<bool()>& done) {
  using namespace std::chrono_literals;
  for (const Clock::time_point deadline = deadline_after(30s); !done(); io.run_one_for(1ms)) {
    if (Clock::now() > deadline) throw Error(ErrorCode::timeout, "the test is stuck");
    io.restart();
  }
}

template <class T>
Async<> store_result(Async<T> work, std::shared_ptr<std::optional<T>> result) {
  result->emplace(co_await std::move(work));
}

/// Runs the loop until the coroutine has ended, and returns its result or throws its exception.
template <class T>
T run_to_end(asio::io_context& io, Async<T> work) {
  const auto result = std::make_shared<std::optional<T>>();
  launch(io, store_result(std::move(work), result), rethrow);
  run_until(io, [&] { return result->has_value(); });
  return std::move(*result).value();  // NOLINT(bugprone-unchecked-optional-access): just waited for
}

/// Connects two new sockets through `listener`, and returns the dialler's and then the accepted one.
inline std::pair<Socket, Socket> connect_sockets(asio::io_context& io, Listener& listener) {
  Socket dialler(io);
  Socket accepted(io);
  dialler.connect(listener.local_endpoint());
  listener.accept(accepted);
  prepare_connection(dialler);
  prepare_connection(accepted);
  return {std::move(dialler), std::move(accepted)};
}

inline Listener listen_on_loopback(asio::io_context& io) {
  return listen(io, asio::ip::tcp::endpoint(asio::ip::address_v4::loopback(), 0));
}

/// Closes a TCP socket in such a way that its other end sees a reset.
inline void reset_socket(Socket& socket) {
  socket.set_option(Socket::linger(true, 0));
  socket.close();
}

/// The bytes of a packet on the wire. This sets the size of the body in `header`.
inline std::string packet_bytes(PacketHeader header, std::string_view body = {}) {
  header.frame.bytes = static_cast<std::uint32_t>(body.size());
  return std::string(reinterpret_cast<const char*>(&header), sizeof header).append(body);
}

/// It must be destroyed before its `io_context`.
struct ConnectionEnd final : Connection::Observer {
  /// With a `network_memory` of 0, the connection's channels get only their base window.
  explicit ConnectionEnd(asio::io_context& io, std::size_t network_memory = 0)
      : connection(std::make_shared<Connection>(io, std::make_shared<PacketPool>(), network_memory, *this)) {}
  ConnectionEnd(const ConnectionEnd&) = delete;
  ConnectionEnd& operator=(const ConnectionEnd&) = delete;
  ~ConnectionEnd() {
    if (connection) connection->abandon();
  }

  void on_channel_opened(std::shared_ptr<ConnectionLink> link) override { opened.push_back(std::move(link)); }
  void on_stream_lost(const PacketStream& /*stream*/, asio::error_code /*error*/) override { ++streams_lost; }
  void on_ended(const Error& cause) override { end = cause; }

  /// Waits for the next channel that the peer opens, and reads its first message.
  std::shared_ptr<ConnectionLink> accept_channel(asio::io_context& io) {
    run_until(io, [&] { return !opened.empty(); });
    std::shared_ptr<ConnectionLink> link = std::move(opened.front());
    opened.pop_front();
    run_to_end(io, link->read_message());
    return link;
  }

  std::shared_ptr<Connection> connection;
  std::deque<std::shared_ptr<ConnectionLink>> opened;
  int streams_lost = 0;
  std::optional<Error> end;
};

/// The two ends of a channel, the opener's first.
using ChannelEnds = std::pair<std::shared_ptr<ConnectionLink>, std::shared_ptr<ConnectionLink>>;

/// Opens a channel between two ends that have a stream. Its links have not been started.
inline ChannelEnds open_channel(asio::io_context& io, ConnectionEnd& opener, ConnectionEnd& peer,
                                Geometry slots) {
  ChannelEnds ends;
  ends.first = opener.connection->open_channel();
  ends.first->use_slots(slots);
  ends.first->write_message(ChannelRequest{{}, slots});
  ends.second = peer.accept_channel(io);
  ends.second->use_slots(slots.mirrored());
  return ends;
}

}  // namespace troupe::test
