// One of the streams over which a Connection (connection.hpp) sends its packets (packet.hpp): a socket
// (socket_stream.hpp) or an RDMA queue pair (verbs/queue_pair_stream.hpp). Both deliver bytes in order until
// they fail. This base class holds the packets that wait to be written, and cuts incoming bytes into packets.
#pragma once

#include <system_error>
#include <troupe/options.hpp>

#include "transport/connection/packet.hpp"

namespace troupe {

/// It must be owned by a shared_ptr, and only the thread that is running the event loop may call it.
class PacketStream : public std::enable_shared_from_this<PacketStream> {
 public:
  enum class Medium : std::uint8_t { unix_socket, tcp, rdma };

  /// These calls come from `poll` or from the event loop, and never from inside `write`.
  class Handler {
   public:
    /// Returns the user's memory into which to receive the body of this frame, or null.
    virtual std::byte* place_for(const PacketHeader& header) = 0;
    virtual void on_packet(PacketStream& from, PacketPtr packet) = 0;
    /// The stream has read all that there was, or has become writable.
    virtual void on_progress() = 0;
    /// The stream has ended or failed. `error` is `eof` if the peer closed a socket in good order.
    virtual void on_lost(PacketStream& stream, std::error_code error) = 0;
    /// The peer's data was malformed, or a call above threw.
    virtual void on_fault(const Error& cause) = 0;
    /// Whether the event loop polls the RDMA streams, and arms them before it sleeps.
    [[nodiscard]] virtual bool polls_rdma() const = 0;

   protected:
    ~Handler() = default;
  };

  /// The most that one system call writes to another host. The kernel sends up to 64 KiB as one packet, and
  /// lets the network card segment it. With its headers, such a packet just exceeds the burst that traffic
  /// shapers commonly allow, so a shaper segments it in software, at ten times the cost.
  static constexpr std::size_t max_write_bytes = std::size_t{39} * 1448;
  /// The most packets that one system call writes.
  static constexpr std::size_t max_write_packets = 32;

  PacketStream(const PacketStream&) = delete;
  PacketStream& operator=(const PacketStream&) = delete;
  virtual ~PacketStream() = default;

  /// `pool` and `handler` must stay valid until `close` or `reset`.
  void start(PacketPool& pool, Handler& handler);
  /// Reads what has arrived, without waiting for the event loop to report it.
  virtual void poll() = 0;
  /// Makes the next input wake the event loop. A socket's always does.
  virtual void arm() {}

  /// Whether all that was queued has been written, and there is room for more.
  [[nodiscard]] virtual bool is_idle() const = 0;
  /// Whether all that was queued has reached the peer's host.
  [[nodiscard]] bool is_drained() { return is_idle() && undelivered_bytes() == 0; }
  /// How much of what was written has yet to reach the peer's host.
  [[nodiscard]] virtual std::size_t undelivered_bytes() = 0;
  /// Makes the kernel send the TCP acknowledgement that it may be holding back.
  virtual void acknowledge_now() {}
  /// Fills in `packet.direct` and returns true if this stream can write the body straight into its place in
  /// the peer's memory.
  virtual bool plan_direct_write(Packet& /*packet*/) const { return false; }
  /// Queues a packet that the caller keeps. It is pinned until it has been written.
  void queue(Packet& packet);
  void queue(PacketPtr packet);
  /// Moves the bodies of the channel's queued packets out of the user's memory.
  void reclaim_loans(std::uint64_t channel);
  /// Writes as much as the stream takes, and the rest when it has room.
  virtual void write() = 0;

  /// The packet whose body is being read, or null.
  [[nodiscard]] const Packet* incoming() const { return incoming_.get(); }
  /// Moves the body of the `incoming` packet out of the user's memory.
  void stop_placing();

  /// Makes a socket end once it has delivered what has already arrived.
  virtual void shut_down_input() {}
  /// The peer sees `close` as the end of this process, and `reset` as the loss of only this stream. After
  /// either, the handler gets no more calls, and no direct write lands through this stream.
  virtual void close();
  virtual void reset() { close(); }

  [[nodiscard]] Medium medium() const { return medium_; }
  [[nodiscard]] bool is_rdma() const { return medium_ == Medium::rdma; }
  /// The number by which both ends know an RDMA stream. It is 0 for a socket.
  [[nodiscard]] std::uint16_t number() const { return number_; }
  [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_; }

  /// The shortest time that a ping has taken, or 0 if none has come back.
  Seconds round_trip{};
  /// Set while this stream is to carry no data: a socket because a faster one works, and an RDMA stream
  /// because it has yet to pass its trial.
  bool is_standby = false;
  /// How many times slower than the fastest path this stream's is known to be.
  double slowness = 1;

 protected:
  struct Outgoing {
    Packet* packet;
    PacketPtr owned;
  };

  explicit PacketStream(Medium medium, std::uint16_t number = 0) : medium_(medium), number_(number) {}

  /// Starts to wait for input.
  virtual void on_started() {}
  /// Called when a header announces descriptors, which only a Unix socket can pass.
  virtual std::vector<FileDescriptor> take_descriptors();

  /// Runs `body` unless the stream has been closed, and passes an exception to the handler.
  template <class Body>
  void guarded(Body body) {
    if (handler_ == nullptr) return;
    try {
      body();
    } catch (...) {
      if (handler_ != nullptr) handler_->on_fault(as_error(std::current_exception()));
    }
  }

  /// Whether the packet's body goes by a direct write on this stream, and so does not follow its header.
  [[nodiscard]] bool is_direct(const PacketHeader& header) const {
    return number_ != 0 && header.written_by == number_;
  }
  /// How many bytes follow this header in the stream.
  [[nodiscard]] std::size_t body_bytes(const PacketHeader& header) const {
    return is_direct(header) ? 0 : header.bytes();
  }
  /// Removes the packets that this many further bytes complete from the queue.
  void on_written(std::size_t bytes);

  /// Where the next incoming bytes belong: the rest of the header, or of the body.
  std::span<std::byte> read_target();
  /// That many bytes have been stored at `read_target`.
  void on_received(std::size_t bytes);
  /// Takes the next incoming bytes from a buffer of the stream's own.
  void copy_received(std::span<const std::byte> bytes);

  /// Null unless the stream is open.
  Handler* handler_ = nullptr;
  std::vector<Outgoing> queue_;
  /// How much of the first packet in `queue_` has been written.
  std::size_t written_ = 0;
  std::uint64_t bytes_read_ = 0;

 private:
  void begin_body();

  Medium medium_;
  std::uint16_t number_;
  PacketPool* pool_ = nullptr;
  PacketHeader header_;
  PacketPtr incoming_;
  /// How much of `header_` has been read or, if there is an `incoming_` packet, of its body.
  std::size_t received_ = 0;
};

}  // namespace troupe
