// One end of a reliable connection: its slots, its queues, and the descriptor that tells of completions.
#pragma once

#include "transport/verbs/slots.hpp"

namespace troupe::verbs {

class QueuePair {
 public:
  /// The work request number of every receive. Sends are numbered from 1.
  static constexpr std::uint64_t receive_id = 0;

  QueuePair(std::shared_ptr<Device> device, LocalPort source, Geometry geometry);

  /// What the other end needs for `connect`.
  [[nodiscard]] QueuePairInfo end() const;
  void connect(const QueuePairInfo& peer, const VerbsSettings& settings);
  /// Moves to the error state, in which the device does no more work for either end.
  void halt();

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] const LocalPort& source() const { return source_; }
  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  [[nodiscard]] const Slots& slots() const { return slots_; }
  [[nodiscard]] std::uint32_t send_depth() const { return send_depth_; }
  [[nodiscard]] std::uint32_t inline_bytes() const { return inline_bytes_; }
  // These two follow `connect`.
  [[nodiscard]] RemoteAddress peer_inbox() const { return peer_inbox_; }
  [[nodiscard]] std::uint32_t largest_message() const { return largest_message_; }

  void post(ibv_send_wr& chain);
  /// Takes completions, and replaces the receives that they used up.
  std::span<const ibv_wc> poll(std::span<ibv_wc> room);

  [[nodiscard]] int descriptor() const { return channel_->fd; }
  /// The next completion will make `descriptor` readable.
  void request_event();
  void take_events();

 private:
  void create_queues();
  void move_to(ibv_qp_state state, ibv_qp_attr attributes, int mask);
  void post_receives(std::size_t count);

  std::shared_ptr<Device> device_;
  LocalPort source_;
  Geometry geometry_;
  Slots slots_;
  std::uint32_t send_depth_;
  std::uint32_t receive_depth_;
  std::uint32_t first_packet_;
  std::uint32_t inline_bytes_ = 0;
  std::uint32_t largest_message_ = 0;
  RemoteAddress peer_inbox_;
  bool event_requested_ = false;
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  std::optional<CloseOnFork> hidden_;
  Owned<ibv_cq, ibv_destroy_cq> completions_;
  Owned<ibv_qp, ibv_destroy_qp> pair_;
};

}  // namespace troupe::verbs
