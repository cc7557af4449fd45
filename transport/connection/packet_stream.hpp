// Reads and writes packets (packet.hpp) on one socket of a Connection (connection.hpp).
#pragma once

#include "transport/connection/packet.hpp"
#include "transport/sockets/stream.hpp"

namespace troupe {

/// It must be owned by a shared_ptr, and only the thread that is running the socket's event loop may call it.
class PacketStream : public std::enable_shared_from_this<PacketStream> {
 public:
  /// These calls come from `poll` or from the event loop, and never from inside `write`.
  class Handler {
   public:
    /// Returns the user's memory into which to receive the body of this frame, or null.
    virtual std::byte* place_for(const PacketHeader& header) = 0;
    virtual void on_packet(PacketStream& from, PacketPtr packet) = 0;
    /// The stream has read all that there was, or has become writable.
    virtual void on_progress() = 0;
    /// The socket has ended or failed. `error` is `eof` if the peer closed it in good order.
    virtual void on_lost(PacketStream& stream, asio::error_code error) = 0;
    /// The peer's data was malformed, or a call above threw.
    virtual void on_fault(const Error& cause) = 0;

   protected:
    ~Handler() = default;
  };

  /// The most that one system call writes to another host. The kernel sends up to 64 KiB as one packet, and
  /// lets the network card segment it. With its headers, such a packet just exceeds the burst that traffic
  /// shapers commonly allow, so a shaper segments it in software, at ten times the cost.
  static constexpr std::size_t max_write_bytes = std::size_t{39} * 1448;
  /// The most packets that one system call writes.
  static constexpr std::size_t max_write_packets = 32;

  /// `pool` and `handler` must stay valid until `close` or `reset`.
  PacketStream(Stream stream, PacketPool& pool, Handler& handler);

  void start() { await_input(); }
  /// Reads what has arrived, without waiting for the event loop to report it.
  void poll();

  /// Whether all that was queued has been written.
  [[nodiscard]] bool is_idle() const { return queue_.empty() && !is_blocked_; }
  /// Whether all that was queued has reached the peer's host.
  [[nodiscard]] bool is_drained();
  /// How much of what was written has yet to reach the peer's host.
  [[nodiscard]] std::size_t undelivered_bytes();
  /// Makes the kernel send the TCP acknowledgement that it may be holding back.
  void acknowledge_now();
  /// Queues a packet that the caller keeps. It is pinned until it has been written.
  void queue(Packet& packet);
  void queue(PacketPtr packet);
  /// Moves the bodies of the channel's queued packets out of the user's memory.
  void reclaim_loans(std::uint64_t channel);
  /// Writes as much as the socket takes, and the rest when it has room.
  void write();

  /// The packet whose body is being read, or null.
  [[nodiscard]] const Packet* incoming() const { return incoming_.get(); }
  /// Moves the body of the `incoming` packet out of the user's memory.
  void stop_placing();

  /// Makes the stream end once it has delivered what has already arrived.
  void shut_down_input();
  /// The peer sees `close` as the end of this process, and `reset` as the loss of only this stream. The
  /// handler gets no more calls after either.
  void close();
  void reset();

  /// Limits the data that may wait in the kernel to be sent, since no later packet can overtake that data.
  void limit_unsent(std::size_t bytes);
  [[nodiscard]] Stream& stream() { return stream_; }
  [[nodiscard]] bool is_tcp() const { return is_tcp_; }
  [[nodiscard]] bool leaves_host() const { return leaves_host_; }
  [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_; }

  /// The shortest time that a ping has taken, or 0 if none has come back.
  Seconds round_trip{};
  /// Set while a faster stream works, and this one is to carry nothing but pings.
  bool is_standby = false;
  /// How many times slower than the fastest path this stream's is known to be.
  double slowness = 1;

 private:
  struct Outgoing {
    Packet* packet;
    PacketPtr owned;
  };

  /// Runs `body` unless the stream has been closed, and passes an exception to the handler.
  template <class Body>
  void guarded(Body body);
  /// Wraps `body` as an I/O handler that is `guarded`, and does not keep the stream alive.
  template <class Body>
  auto while_open(Body body);
  void await_input();
  void read_available();
  std::size_t read_some(std::span<const asio::mutable_buffer> pieces, asio::error_code& error);
  /// Where the next incoming bytes belong: the rest of the header, or of the body.
  std::span<std::byte> read_target();
  void on_received(std::size_t bytes);
  void begin_body();
  std::size_t write_some(asio::error_code& error);
  void on_written(std::size_t bytes);

  Stream stream_;
  PacketPool& pool_;
  /// Null once the stream is closed.
  Handler* handler_;
  /// Keeps a forked child from holding the socket open after this process has died.
  std::optional<CloseOnFork> close_on_fork_;
  bool is_tcp_ = false;
  bool leaves_host_ = false;

  std::vector<Outgoing> queue_;
  /// How much of the first packet in `queue_` has been written.
  std::size_t written_ = 0;
  /// The socket is full, or has failed.
  bool is_blocked_ = false;
  /// The kernel reports a reset only once. If a write got that error, the next read sees an ordinary end.
  asio::error_code write_error_;

  PacketHeader header_;
  PacketPtr incoming_;
  /// How much of `header_` has been read or, if there is an `incoming_` packet, of its body.
  std::size_t received_ = 0;
  std::uint64_t bytes_read_ = 0;
  /// Groups of descriptors that have arrived ahead of their packets' headers.
  std::vector<std::vector<FileDescriptor>> descriptors_;
  /// Lets one read fetch several small packets. The rest of a large body is read straight into its place.
  std::array<std::byte, 8192> read_ahead_;
};

}  // namespace troupe
