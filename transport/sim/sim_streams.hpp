// The simulated streams (transport/connection/packet_stream.hpp) over which a real Connection runs: a TCP
// socket, and RDMA queue pairs.
#pragma once

#include "transport/rdma/region_table.hpp"
#include "transport/sim/pipe.hpp"
#include "transport/sim/sim_queue_pair.hpp"

namespace troupe::sim {

/// A socket that always has room, and that fails only with its Pipe. The pipe's reader passes on what
/// arrives.
class SimSocketStream final : public PacketStream {
 public:
  /// `pipe` must stay valid until the stream is closed.
  explicit SimSocketStream(Pipe& pipe) : PacketStream(Medium::tcp), pipe_(pipe) {}

  void on_bytes(std::span<const std::byte> bytes);
  void on_hang_up();

  void poll() override {}
  [[nodiscard]] bool is_idle() const override { return true; }
  [[nodiscard]] std::size_t undelivered_bytes() override;
  void write() override;

 private:
  Pipe& pipe_;
};

/// The counterpart of verbs::QueuePairStream, on one side of a SimQueuePair.
class SimQueuePairStream final : public PacketStream {
 public:
  /// The device at the other side must have the same name as `device`.
  SimQueuePairStream(std::shared_ptr<SimQueuePair> pair, int side, std::shared_ptr<const SimDevice> device,
                     std::shared_ptr<const RegionTable> regions, Rng& rng, RdmaBug planted_bug);

  void poll() override;
  [[nodiscard]] bool is_idle() const override { return queue_.empty() && pair_->has_room(side_); }
  [[nodiscard]] std::size_t undelivered_bytes() override { return pair_->unacknowledged_bytes(side_); }
  bool plan_direct_write(troupe::Packet& packet) const override;
  void write() override;
  void close() override;

 private:
  void on_started() override;
  /// Whether the packet's body is to be written directly. A planted bug breaks the rules here.
  bool writes_directly(troupe::Packet& packet) const;

  std::shared_ptr<SimQueuePair> pair_;
  int side_;
  std::shared_ptr<const SimDevice> device_;
  std::shared_ptr<const RegionTable> regions_;
  Rng& rng_;
  RdmaBug planted_bug_;
  /// A smaller body follows its header, so that both ways are mixed on one stream.
  std::size_t min_direct_bytes_;
};

}  // namespace troupe::sim
