// A stream of a Connection (connection/packet_stream.hpp) over an RDMA queue pair.
//
// Packets are copied into segments, which are sent to the peer's posted receives. A large body that has a
// place in the peer's memory is instead written there directly, just before the segment in which its header
// starts. Each segment's immediate data is the number of data segments that its sender has read, and thus
// returns credit.
#pragma once

#include "transport/rdma/region_table.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace troupe::verbs {

class QueuePairStream final : public PacketStream {
 public:
  /// `pair` must be connected, with no work in progress. `peer_device` names the device at its other end.
  QueuePairStream(std::uint16_t number, std::shared_ptr<QueuePair> pair, std::string peer_device,
                  std::shared_ptr<const RegionTable> regions);

  void poll() override;
  void arm() override;
  [[nodiscard]] bool is_idle() const override;
  [[nodiscard]] std::size_t undelivered_bytes() override { return undelivered_bytes_; }
  bool plan_direct_write(Packet& packet) const override;
  void write() override;
  void close() override;

  /// Call this at regular times. It returns at how many calls in a row the peer's device has owed an
  /// acknowledgement and not given one. The device answers even while its process is stopped.
  int count_stalled_ticks();
  /// Why the stream has failed, or empty if it has not.
  [[nodiscard]] const std::string& failure() const { return failure_; }

 private:
  /// How many segments with data may be unread at the peer. The other receives are for those that only return
  /// credit. Each of those returns at least half of the window, so at most two can be unread.
  static constexpr std::uint32_t window = 64;
  static_assert(window + 2 <= QueuePair::segments);

  /// A segment that has been posted, with the direct write that may precede it.
  struct Send {
    std::size_t bytes = 0;
    /// Keeps the source of the write registered.
    std::shared_ptr<const Region> source;
    std::array<ibv_sge, 2> pieces{};
    std::array<ibv_send_wr, 2> requests{};
  };

  void on_started() override;
  [[nodiscard]] bool has_free_buffer() const { return posted_ - completed_ < QueuePair::segments; }
  [[nodiscard]] bool has_credit() const { return data_sent_ - read_by_peer_ < window; }
  /// Copies queued packets into the next send buffer, and returns how many bytes that took. It stops after a
  /// packet that is written directly, whose write it adds to the chain.
  std::size_t fill_segment();
  void add_write(Packet& packet);
  void add_segment(std::size_t bytes);
  void append(ibv_send_wr& request);

  /// Handles these completions. Returns false if the stream has failed or been closed meanwhile.
  bool take(std::span<const ibv_wc> batch);
  void on_segment(const ibv_wc& completion);
  /// A failure flushes both queues, and flushed receives may be reported before its cause.
  void fail_with_cause_in(std::span<const ibv_wc> batch);
  /// Runs a call on the queue pair, and records an exception for the next `poll` to report.
  template <class Body>
  void on_device(Body body);

  std::shared_ptr<const RegionTable> regions_;
  std::string peer_device_;
  std::string failure_;

  /// Indexed like the send buffers, by the segment's number modulo their count.
  std::array<Send, QueuePair::segments> sends_;
  /// The work requests that `write` is collecting.
  ibv_send_wr* chain_first_ = nullptr;
  ibv_send_wr* chain_last_ = nullptr;
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  std::size_t undelivered_bytes_ = 0;
  // Counts of segments with data. They wrap around.
  std::uint32_t data_sent_ = 0;
  std::uint32_t read_by_peer_ = 0;
  std::uint32_t data_read_ = 0;
  std::uint32_t read_reported_ = 0;

  std::uint64_t completed_at_last_tick_ = 0;
  int stalled_ticks_ = 0;
  /// Declared after `sends_`, so that the queue pair goes before the memory that it reads.
  std::shared_ptr<QueuePair> pair_;
};

}  // namespace troupe::verbs
