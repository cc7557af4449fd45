// One end of a reliable RDMA connection: a libibverbs queue pair, its completion queue, and the registered
// buffers for the messages that it sends and receives. A message is called a *segment*, since it is a piece
// of a stream of bytes (queue_pair_stream.hpp).
#pragma once

#include "messages/rdma.hpp"
#include "platform/os/memory.hpp"
#include "transport/verbs/device.hpp"
#include "transport/verbs/verbs_settings.hpp"

namespace troupe::verbs {

/// To connect two queue pairs, each end sends its `info` to the other, which passes that to `connect`.
class QueuePair {
 public:
  static constexpr std::size_t segment_bytes = 4096;
  /// The number of buffers in each direction.
  static constexpr std::uint32_t segments = 68;
  /// The size of the memory that `QueuePairInfo::trial_buffer` names, which is the largest MTU.
  static constexpr std::size_t trial_bytes = 4096;

  /// Posts a receive for every buffer. The `wr_id` of a receive is the index of its buffer.
  QueuePair(std::shared_ptr<Device> device, RdmaEndpoint endpoint);

  [[nodiscard]] QueuePairInfo info() const;
  /// Makes the queue pair ready to send, and throws if it cannot. `mtu` is in bytes. Over RoCE this blocks
  /// for seconds if the peer does not answer ARP. It may run on another thread, while no other function is
  /// called.
  void connect(const RdmaEndpoint& peer, const QueuePairInfo& peer_info, int mtu,
               const VerbsSettings& settings);
  /// Moves the queue pair to the error state, in which all posted work completes with an error.
  void flush();
  /// Once this has returned, the device does no more work for either end. Do not poll afterwards.
  void halt();

  [[nodiscard]] const RdmaEndpoint& endpoint() const { return endpoint_; }
  /// The largest message that can be copied into its work request, which saves the device a read.
  [[nodiscard]] std::uint32_t inline_bytes() const { return inline_bytes_; }
  [[nodiscard]] std::byte* send_buffer(std::size_t index) const {
    return memory_.get() + index * segment_bytes;
  }
  [[nodiscard]] std::byte* receive_buffer(std::size_t index) const { return send_buffer(segments + index); }
  /// The key of all those buffers.
  [[nodiscard]] std::uint32_t local_key() const { return buffers_->lkey; }

  /// Posts a linked list of work requests. There is room for two for each send buffer.
  void post(ibv_send_wr& chain);
  void post_receive(std::size_t index);
  /// Fills `room` with completions, and returns the filled part.
  std::span<const ibv_wc> poll(std::span<ibv_wc> room);

  /// Asks that the next completion make the device's channel readable.
  void request_event();
  /// Acknowledges the events on the device's channel, and calls `on_event` of their queue pairs.
  static void dispatch_events(const Device& device);
  std::function<void()> on_event;

 private:
  void create_queues();
  /// Returns 0, or the number of the error.
  int try_to_enter(ibv_qp_state state, ibv_qp_attr attributes, int mask);
  void require_success(int error_number) const;

  std::shared_ptr<Device> device_;
  RdmaEndpoint endpoint_;
  Mapping memory_;
  MemoryRegistration buffers_;
  MemoryRegistration trial_buffer_;
  /// The first packet sequence number. It is random, so that a late packet for an earlier queue pair with the
  /// same number is rejected.
  std::uint32_t first_packet_;
  std::uint32_t inline_bytes_ = 0;
  bool is_event_requested_ = false;
  Owned<ibv_cq, ibv_destroy_cq> completions_;
  Owned<ibv_qp, ibv_destroy_qp> pair_;
};

/// Describes a completion that has failed, as in "transport retry counter exceeded (status 12, vendor code
/// 129)".
std::string describe(const ibv_wc& failed);

}  // namespace troupe::verbs
