// One end of a channel within a Connection (connection.hpp). It first carries the messages that set the
// channel up, and then becomes the channel's Link (transport/link.hpp). It is the whole of a TCP link.
// A shared-memory link contains one, which carries its notices while its frames go another way. An RDMA link
// also contains one, and sends packets of its own through it.
#pragma once

#include "messages/setup.hpp"
#include "transport/connection/connection.hpp"

namespace troupe {

/// Thrown by `ConnectionLink::read_message` if the peer has dropped the channel, or the connection has ended.
struct ChannelEnded : Error {
  explicit ChannelEnded(const Error& cause) : Error(cause) {}
};

/// It must be owned by a shared_ptr, and only the thread that is running the event loop may call it. Dropping
/// it closes the channel, after what has been sent on it.
///
/// Its outgoing slots are the queue of frames that the connection has yet to take. A slot is free again when
/// its frame is small or has been taken, and is within the peer's window (window.hpp), which can be long
/// before the peer releases the frame. The receiving owner may therefore hold many more frames than there are
/// slots.
class ConnectionLink final : public Link,
                             PayloadAllocator,
                             PayloadBorrower,
                             public std::enable_shared_from_this<ConnectionLink> {
 public:
  /// Takes the packets that an RDMA link sends with `send`, in order with the notices.
  class PacketObserver {
   public:
    virtual void on_packet(PacketPtr packet) = 0;
    /// See `call_before_sleep`.
    virtual void on_sleep() = 0;

   protected:
    ~PacketObserver() = default;
  };

  /// A larger packet is bulk. It lets smaller ones go first, and is written at once, while it is still in the
  /// cache.
  static constexpr std::size_t max_small_packet_bytes = 8192;

  /// Only a Connection makes these.
  ConnectionLink(std::shared_ptr<Connection> connection, std::uint64_t channel);
  ~ConnectionLink() override;

  // Setting the channel up.

  /// Sends the message at once. Only a connection over a Unix socket can pass `files`, and at most three.
  void write_message(const SetupMessage& message, SharedDescriptors files = {});
  /// Throws ChannelEnded if no message can come, with the code `peer_silent` if `reply_timeout` has passed.
  Async<SetupMessage> read_message();
  /// Gives the link slots for frames. Without this call it carries notices only. Call it before the peer can
  /// start its own end. `geometry` is as this end sees it.
  void use_slots(Geometry geometry);
  /// Sets the name that the link reports, which must outlive it.
  void set_transport(std::string_view name) { transport_ = name; }

  /// The descriptors that came with the last message or, during `on_notice`, with that notice. Throws
  /// `system` if this process has reached its limit on open files, and so could not receive them.
  std::vector<FileDescriptor> take_descriptors();
  /// Whether the last message came with descriptors for which this process had no room.
  [[nodiscard]] bool has_lost_descriptors() const { return !descriptors_; }
  void notify_with_descriptor(const Notice& notice, std::shared_ptr<const FileDescriptor> file);
  /// Makes the peer's end call `on_credit`. It is for a link without slots, which has no other use for that
  /// event.
  void ring_doorbell();
  /// Call it before `start`.
  void observe_packets(PacketObserver& observer) { packet_observer_ = &observer; }
  /// Forgets both observers, which are about to be destroyed.
  void stop_observing() {
    observer_ = nullptr;
    packet_observer_ = nullptr;
  }
  /// Queues a packet. It leaves at the next `flush`.
  void send(PacketPtr packet);
  /// Asks for one call of `on_sleep`, before the event loop next sleeps.
  void call_before_sleep();
  [[nodiscard]] Connection& connection() const { return *connection_; }
  [[nodiscard]] bool has_ended() const { return end_.has_value(); }

  [[nodiscard]] std::string_view transport() const override { return transport_; }
  /// A link without slots is not polled. Its notices are read when Asio reports input.
  [[nodiscard]] PollMode poll_mode() const override {
    return flow_control_.geometry().has_slots() ? PollMode::sockets : PollMode::nothing;
  }
  [[nodiscard]] SocketPoller* socket_poller() override { return connection_.get(); }
  Outbox outbox() override;
  void start(LinkObserver& observer) override;
  void put(const FrameHeader& header) override;
  void release() override;
  void notify(const Notice& notice) override;
  void flush() override;
  void close(Seconds linger) override;

  /// How long `read_message` waits.
  Seconds reply_timeout = never;

 private:
  friend Connection;

  struct Slot {
    /// The frame that the owner is filling, or has lent memory for.
    PacketPtr packet;
    /// The total cost of the frames up to the one that was last put from this slot.
    std::uint64_t cost_through = 0;
  };

  struct Expectation {
    FrameHeader header;
    std::byte* place;
  };

  std::byte* allocate(std::uint64_t frame, std::size_t bytes) override;
  void lend(std::uint64_t frame, std::span<const std::byte> payload) override;
  void expect(std::uint64_t frames_seen, const FrameHeader& header, std::byte* place) override;
  void reclaim() override;

  // For the connection.

  /// A stream has taken one of this link's packets.
  void on_sent(const PacketHeader& header, bool bulk);
  void on_packet(PacketPtr packet);
  /// Returns and forgets the place where the owner expects this frame, or returns null.
  std::byte* take_place(const FrameHeader& header);
  /// Frees the slots whose frames have been sent and are within the window.
  void free_slots();
  /// Tells the owner of free slots if it has run out of them. Otherwise it learns with the next frame.
  void report_credit();
  void return_all_credit();
  /// Leaves the connection, and reports `cause` once all that arrived earlier has been delivered.
  void end(const Error& cause);

  void on_frame_taken();
  void send_close();
  void return_credit(std::uint32_t min_frames);
  [[nodiscard]] std::size_t excess_through(std::uint64_t cost) const;
  void on_released(std::uint64_t cost);
  void deliver(PacketPtr packet);
  void deliver_frame(PacketPtr packet);
  void deliver_from_backlog();
  void keep_descriptors(Packet& packet);
  void report_end();
  void await_delivery(Clock::time_point deadline);

  /// Declared before everything that holds packets, since it keeps their pool alive.
  std::shared_ptr<Connection> connection_;
  std::uint64_t channel_;
  std::string_view transport_ = "socket";
  /// Null before `start`, and after `on_end`.
  LinkObserver* observer_ = nullptr;
  PacketObserver* packet_observer_ = nullptr;
  std::optional<Error> end_;
  /// What has arrived before the link was started.
  PacketQueue backlog_;
  std::size_t backlog_bytes_ = 0;
  /// Empty if the descriptors were lost.
  std::optional<std::vector<FileDescriptor>> descriptors_;
  /// Waits for a setup message, and later for the close to be delivered.
  asio::steady_timer timer_;

  /// The kind of the next setup message. The first one from the end that opened the channel announces it.
  PacketKind setup_kind_;
  bool has_sent_close_ = false;
  /// The sequence number of the close, once it has one.
  std::optional<std::uint64_t> close_sequence_;
  /// How many of this link's packets are in the connection's bulk queue. Small ones must not overtake them.
  std::size_t in_bulk_queue_ = 0;

  std::vector<Slot> slots_;
  // Counts of outgoing frames: those that are small or that a stream has taken, and those whose slots are
  // free again.
  std::uint64_t frames_sent_ = 0;
  std::uint64_t frames_freed_ = 0;
  // The total costs of the frames that have been put, whose slots are free, and that the peer has released.
  std::uint64_t cost_put_ = 0;
  std::uint64_t cost_freed_ = 0;
  std::uint64_t cost_released_by_peer_ = 0;
  /// This link's part of the connection's SendWindow.
  std::size_t excess_ = 0;

  /// The frames that the owner has yet to release.
  PacketQueue held_;
  std::uint64_t frames_received_ = 0;
  // The total costs of the incoming frames that have arrived, that the owner has released, and that the peer
  // has been told are released.
  std::uint64_t cost_received_ = 0;
  std::uint64_t cost_released_ = 0;
  std::uint64_t cost_reported_ = 0;
  /// The number of released frames that the peer has not been told of.
  std::uint32_t frames_owed_ = 0;
  /// The link is in `Connection::owe_credit_`.
  bool is_listed_as_owing_ = false;
  std::vector<Expectation> expectations_;
};

}  // namespace troupe
