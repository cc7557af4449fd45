// One end of a reliable RDMA connection: a libibverbs queue pair, its completion queue, and the registered
// slots (buffers) for the frames of data that it carries. The RDMA link (verbs_link.hpp) is built on it.
#pragma once

#include "transport/verbs/slots.hpp"

namespace troupe::verbs {

/// To connect two queue pairs, each end sends its `local_info()` to the other, and passes what it receives to
/// `connect`. The RDMA link then owns the queue pair.
class QueuePair {
 public:
  /// The `wr_id` of every receive. Sends are numbered from 1, so a completion's id tells which kind it is.
  static constexpr std::uint64_t receive_id = 0;

  /// `source` is the local port and address to use. `geometry` gives the number of slots in each direction,
  /// and their size.
  QueuePair(std::shared_ptr<Device> device, PortAndGid source, Geometry geometry);

  /// What the other end needs for `connect`.
  [[nodiscard]] QueuePairInfo local_info() const;
  /// Makes the queue pair ready to send. Throws if the peer's values are impossible, or the device refuses.
  void connect(const QueuePairInfo& peer, const VerbsSettings& settings);
  /// Moves the queue pair to the error state, in which the device does no more work for either end.
  void halt();

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] const PortAndGid& source() const { return source_; }
  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  [[nodiscard]] const Slots& slots() const { return slots_; }
  /// How many work requests the send queue holds. This is not `Geometry::send_depth`, which counts slots.
  [[nodiscard]] std::uint32_t send_depth() const { return send_depth_; }
  /// The largest message that can be copied into its work request, which saves the device a read.
  [[nodiscard]] std::uint32_t inline_bytes() const { return inline_bytes_; }
  /// Where the peer's incoming slots start. Valid after `connect`.
  [[nodiscard]] RemoteAddress peer_inbox() const { return peer_inbox_; }
  /// The most bytes that both ends allow in one work request. Valid after `connect`.
  [[nodiscard]] std::uint32_t largest_message() const { return largest_message_; }

  /// Posts a linked list of work requests to the send queue.
  void post(ibv_send_wr& chain);
  /// Fills `room` with completions and returns the filled part. It also posts a new receive for each one that
  /// has completed, unless a completion reports an error.
  std::span<const ibv_wc> poll(std::span<ibv_wc> room);

  /// A file descriptor for the event loop to wait on.
  [[nodiscard]] int descriptor() const { return channel_->fd; }
  /// Asks that the next completion make `descriptor` readable.
  void request_event();
  /// Acknowledges the events that made `descriptor` readable.
  void take_events();

 private:
  void create_queues();
  void move_to(ibv_qp_state state, ibv_qp_attr attributes, int mask);
  void post_receives(std::size_t count);

  std::shared_ptr<Device> device_;
  PortAndGid source_;
  Geometry geometry_;
  Slots slots_;
  std::uint32_t send_depth_;
  std::uint32_t receive_depth_;
  /// The first packet sequence number. It is random, so that a late packet of an earlier connection is
  /// rejected.
  std::uint32_t first_packet_;
  std::uint32_t inline_bytes_ = 0;
  std::uint32_t largest_message_ = 0;
  RemoteAddress peer_inbox_;
  bool event_requested_ = false;
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  std::optional<CloseOnFork> close_on_fork_;
  Owned<ibv_cq, ibv_destroy_cq> completions_;
  Owned<ibv_qp, ibv_destroy_qp> pair_;
};

}  // namespace troupe::verbs
