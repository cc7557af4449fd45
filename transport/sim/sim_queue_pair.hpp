// A simulated RDMA queue pair: its ends in two processes, and the network between them. It carries segments
// of bytes and direct writes in order, until it breaks at a moment that the seed chooses. Like a real device,
// it works on while a process is paused.
//
// Whatever is on its way when the sender gives up may still arrive, much later, for as long as the receiver
// has not halted its own end.
#pragma once

#include <array>

#include "transport/sim/rdma_faults.hpp"
#include "transport/sim/sim_device.hpp"
#include "transport/sim/simulator.hpp"

namespace troupe::sim {

/// It must be owned by a shared_ptr. A `side` is 0 or 1, and names one of the ends.
class SimQueuePair : public std::enable_shared_from_this<SimQueuePair> {
 public:
  /// A segment for the peer to read, with the direct write that may precede it.
  struct WorkRequest {
    /// What is left to write. It is read piece by piece as it lands, so a sender that changes it too soon
    /// corrupts the data.
    std::span<const std::byte> source{};
    /// Keeps `source` alive.
    std::shared_ptr<const void> owner{};
    std::uint32_t local_key = 0;
    RemoteAddress target{};
    std::vector<std::byte> segment{};
  };

  SimQueuePair(Process& one, Process& other, const RdmaFaults& faults, std::uint16_t its_number);

  /// `on_event` is called in the end's process after a segment, an acknowledgement or a failure.
  void attach(int side, std::shared_ptr<const SimDevice> device, Callback on_event);
  void post(int side, WorkRequest request);
  /// Returns the oldest segment that has arrived and is unread, if there is one.
  std::optional<std::vector<std::byte>> take_segment(int side);
  /// After this call, the end sends nothing new, and nothing lands through it.
  void halt(int side);

  [[nodiscard]] bool is_halted(int side) const { return ends_.at(side).is_halted; }
  /// Whether the end's send queue has room for another request.
  [[nodiscard]] bool has_room(int side) const { return ends_.at(side).unacknowledged < depth_; }
  [[nodiscard]] std::size_t unacknowledged_bytes(int side) const {
    return ends_.at(side).unacknowledged_bytes;
  }

  /// The number by which the two connections know the stream.
  const std::uint16_t number;

 private:
  struct Transfer {
    WorkRequest request;
    Clock::time_point due;
    std::size_t bytes = 0;
    bool has_write = false;
  };

  /// One end, and the direction in which it sends.
  struct End {
    Process& process;
    std::shared_ptr<const SimDevice> device{};
    Callback on_event{};
    std::deque<Transfer> in_flight{};
    std::deque<std::vector<std::byte>> arrived{};
    std::size_t unacknowledged = 0;
    std::size_t unacknowledged_bytes = 0;
    /// A call of `transmit` is scheduled, or waits for a partition to heal.
    bool is_transmitting = false;
    bool is_event_pending = false;
    /// The end is about to fail, and gets no more acknowledgements.
    bool is_broken = false;
    bool loses_data = false;
    bool is_halted = false;
  };

  [[nodiscard]] End& peer_of(const End& end) { return ends_.at(&end == ends_.data() ? 1 : 0); }
  /// Runs a step of the devices after `delay`, outside both processes.
  void later(Seconds delay, void (SimQueuePair::*step)(End&), End& end);
  /// Moves the next piece of a write, or the next segment.
  void transmit(End& from);
  /// Returns how long the direction's traffic is held up.
  Seconds inject_fault(End& from);
  void land_piece(End& from, WorkRequest& request);
  void deliver_segment(End& from);
  /// Makes the end fail soon, as a device does when its retries run out.
  void time_out(End& end);
  void fail(End& end);
  void halt(End& end);
  void raise_event(End& end);

  Simulator& simulator_;
  RdmaFaults faults_;
  std::size_t depth_;
  std::array<End, 2> ends_;
};

}  // namespace troupe::sim
