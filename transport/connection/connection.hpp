// The one connection between two processes, which all their channels share. A channel is one kind of traffic
// between two ranks of one communicator, or between two gateways, and a ConnectionLink is one end of it.
//
// The connection carries packets (packet.hpp) over one or more *streams*, which are sockets or RDMA queue
// pairs. A packet gets its sequence number when a stream has room for it, and the receiver puts the packets
// of all streams back in that order. Between hosts, the sender keeps each packet until the peer acknowledges
// it, and sends it again on another stream if its own is lost. A ConnectionSupervisor decides which sockets
// there are, and an RdmaHandler which queue pairs. While a queue pair works, the sockets stand by.
//
// A queue pair may write a packet's body *directly* into the peer's memory, ahead of its header. If that
// queue pair then fails, the write may have landed, or may still land later. Two rules make that safe:
//
// 1. A packet that is sent again is never written directly. The receiver copies it into place, and only if
//    it has not had that sequence number before.
// 2. Such a packet names the stream that wrote it directly, and the receiver halts that stream first.
//
// Every channel has its own credit (window.hpp), so a receiver always reads, and no channel blocks another.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "messages/rdma.hpp"
#include "messages/status.hpp"
#include "transport/connection/socket_stream.hpp"
#include "transport/connection/window.hpp"
#include "transport/link.hpp"

namespace troupe {

class ConnectionLink;

/// It must be owned by a shared_ptr, and only the thread that is running the event loop may call it.
class Connection final : public SocketPoller,
                         PacketStream::Handler,
                         public std::enable_shared_from_this<Connection> {
 public:
  class Observer {
   public:
    /// The peer has opened a channel, whose first SetupMessage is ready to be read.
    virtual void on_channel_opened(std::shared_ptr<ConnectionLink> link) = 0;
    /// The last link has ended. This may come from inside any call on a link.
    virtual void on_unused() {}
    /// A packet is being sent or received, for the first time since `take_activity`. This may also come from
    /// inside any call on a link.
    virtual void on_activity() {}
    /// The socket has been removed. `error` is `eof` if the peer closed it in good order.
    virtual void on_stream_lost(const PacketStream& stream, asio::error_code error) = 0;
    virtual void on_ended(const Error& /*cause*/) {}

   protected:
    ~Observer() = default;
  };

  /// Supplies the connection with RDMA streams.
  class RdmaHandler {
   public:
    virtual ~RdmaHandler() = default;
    virtual void on_message(const RdmaMessage& message) = 0;
    /// The stream has been removed, because it failed or the peer has given it up.
    virtual void on_stream_lost(const PacketStream& stream) = 0;
    /// Called a few times a second while the connection has traffic.
    virtual void on_tick() {}
    /// The streams have been closed. The handler must not use the connection again, or call any link.
    virtual void on_abandoned() = 0;
    [[nodiscard]] virtual std::vector<PathStatus> status() const { return {}; }
  };

  /// `observer` must stay valid until the connection has ended or is abandoned. `network_memory` is the
  /// process's budget for windows.
  Connection(asio::io_context& io, std::shared_ptr<PacketPool> pool, std::size_t network_memory,
             Observer& observer);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { abandon(); }

  /// Returns this end of a new channel. The peer learns of it from the link's first `write_message`.
  std::shared_ptr<ConnectionLink> open_channel();

  SocketStream& add_stream(Stream stream);
  void add_stream(std::shared_ptr<PacketStream> stream);
  /// Resets the stream. What the peer has not acknowledged is sent again on the others, or on the next new
  /// one.
  void remove_stream(PacketStream& stream);
  [[nodiscard]] bool has_sockets() const;
  /// Whether an RDMA stream is carrying the traffic.
  [[nodiscard]] bool uses_rdma() const;
  [[nodiscard]] bool has_ended() const { return observer_ == nullptr; }
  [[nodiscard]] bool has_links() const { return !links_.empty(); }
  /// False until there has been a stream.
  [[nodiscard]] bool is_tcp() const { return is_tcp_; }

  /// Null until a link has needed RDMA, and once the connection has ended.
  [[nodiscard]] const std::shared_ptr<RdmaHandler>& rdma_handler() const { return rdma_handler_; }
  void set_rdma_handler(std::shared_ptr<RdmaHandler> handler) { rdma_handler_ = std::move(handler); }
  /// Sends a message to the peer's RdmaHandler, in order with other such messages.
  void send(const RdmaMessage& message);
  /// What the event loop polls for an RDMA link. It leaves the sockets to Asio.
  [[nodiscard]] SocketPoller& rdma_poller() { return rdma_poller_; }
  [[nodiscard]] PacketPool& pool() const { return *pool_; }

  /// Whether there has been traffic, other than pings, since the last call, or some is still unacknowledged.
  bool take_activity();
  /// Sends a ping on every stream, so that each one that works is soon heard from.
  void ping();
  /// Call this a few times a second for as long as it returns true. It shrinks the window that is granted.
  bool age_window();
  /// Gives queued packets to the streams that have room, and tells the links of the slots that this frees.
  void on_progress() override;

  /// Closes the streams, and ends every link with `cause`.
  void end(const Error& cause);
  /// Closes the streams, and tells nobody. It is for an event loop that has stopped.
  void abandon();
  /// Call this when the peer is known to be dead. The connection delivers what has already arrived and then
  /// ends, even if a child of the peer still holds its sockets open.
  void drain_and_end();

  void poll() override;
  void arm() override;

 private:
  friend ConnectionLink;

  struct RdmaPoller final : SocketPoller {
    explicit RdmaPoller(Connection& polled) : connection(polled) {}
    void poll() override { connection.poll_rdma(); }
    void arm() override { connection.arm(); }

    Connection& connection;
  };

  // For the links.

  /// Small packets go ahead of `bulk` ones. Within each class the order is kept.
  void queue(PacketPtr packet, bool bulk);
  void write();
  /// Whether the packet with this sequence number, and all before it, have reached the peer's host.
  [[nodiscard]] bool has_delivered(std::uint64_t sequence) const;
  /// Copies what is still needed of the user's memory that the channel has lent, or is receiving into.
  void reclaim(std::uint64_t channel);
  void forget(std::uint64_t channel);

  // For the streams.
  std::byte* place_for(const PacketHeader& header) override;
  void on_packet(PacketStream& from, PacketPtr packet) override;
  void on_lost(PacketStream& stream, asio::error_code error) override;
  void on_fault(const Error& cause) override { end(cause); }
  [[nodiscard]] bool polls_rdma() const override { return rdma_poller_.watched_links > 0; }

  void poll_rdma();
  /// Halts the RDMA stream with this number, unless it has gone already.
  void halt_stream(std::uint16_t number);
  /// Whether there is a packet that may be sent now.
  [[nodiscard]] bool has_queued() const;
  [[nodiscard]] ConnectionLink* find(std::uint64_t channel) const;
  /// A stream that has room, or null.
  PacketStream* choose_stream();
  /// Gives the next packet to the stream, and returns its size.
  std::size_t give_next_packet(PacketStream& stream);
  void send_unsequenced(PacketStream& stream, PacketKind kind, std::uint64_t value);
  void stamp(PacketHeader& header);
  void note_activity();
  void announce_window();
  void on_acknowledged(std::uint64_t sequence);
  void on_unsequenced(PacketStream& from, const PacketHeader& header);
  /// Handles the next packet in the connection's order.
  void deliver(PacketPtr packet);
  void sample_arrival(std::size_t bytes);

  asio::io_context& io_;
  /// Declared before everything that holds packets.
  std::shared_ptr<PacketPool> pool_;
  /// Null once the connection has ended.
  Observer* observer_;
  std::vector<std::shared_ptr<PacketStream>> streams_;
  /// Bulk packets go in turn to the streams that are equally quick.
  std::size_t next_stream_ = 0;
  bool is_active_ = false;
  bool is_tcp_ = false;
  std::shared_ptr<RdmaHandler> rdma_handler_;
  RdmaPoller rdma_poller_{*this};

  /// Keyed by the channel's number at this end. A link removes itself when it ends.
  std::unordered_map<std::uint64_t, ConnectionLink*> links_;
  std::uint64_t channels_opened_ = 0;
  /// The channels that have freed slots for an owner that is out of them.
  std::vector<std::uint64_t> have_credit_;
  /// The channels that hold credit back, and must send it before the loop sleeps.
  std::vector<std::uint64_t> owe_credit_;

  SendWindow send_window_;
  PacketQueue small_;
  PacketQueue bulk_;
  /// The packets that have a sequence number and no acknowledgement yet, in order.
  PacketQueue retained_;
  /// Those of `retained_` whose stream was lost.
  std::deque<Packet*> resends_;
  /// The size of the packets of kind `write` in `retained_`.
  std::size_t retained_write_bytes_ = 0;
  std::uint64_t last_sent_ = 0;
  std::uint64_t last_acknowledged_ = 0;

  ReceiveWindow receive_window_;
  /// Every packet up to this sequence number has been delivered.
  std::uint64_t last_received_ = 0;
  /// Packets that have overtaken an earlier one on another stream.
  std::map<std::uint64_t, PacketPtr> early_;
  std::size_t early_bytes_ = 0;
  /// The cost of what has arrived since the peer was last sent an acknowledgement.
  std::size_t unacknowledged_cost_ = 0;
  /// The cost of what has arrived since `receive_window_` was last told.
  std::size_t unsampled_cost_ = 0;
  /// The cost of the frames that the links' owners have yet to release.
  std::size_t held_cost_ = 0;
};

}  // namespace troupe
