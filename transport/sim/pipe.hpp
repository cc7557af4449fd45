// Simulated connections between the processes of a deterministic simulation (see simulator.hpp), and the
// packets that they carry. A connection starts with a ChannelRequest and its ChannelReply, which open a link.
// It then carries the link's frames (data), credits (flow control) and notices (control messages).
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <variant>

#include "messages/setup.hpp"
#include "transport/sim/simulator.hpp"

namespace troupe::sim {

/// A payload that its sender has lent to the link. It is read as late as possible, so a sender that changes
/// it too soon corrupts the data.
struct Loan {
  void settle() { std::ranges::copy(std::exchange(source, {}), room); }

  std::span<const std::byte> source;
  std::byte* room;
};

/// A data frame. `payload` points into the sender's slot (send buffer) instead of being a copy, so a sender
/// that reuses a slot too soon corrupts the data, and a test notices.
struct FramePacket {
  FrameHeader header;
  std::shared_ptr<const std::byte> payload;
  /// If not null, `payload` is filled only when this is settled.
  std::shared_ptr<Loan> loan{};
};

/// Returns credit: `count` is the total of frames that the sender of this packet has finished reading.
struct CreditPacket {
  std::uint32_t count = 0;
};

/// The last packet on a connection. If `lossy`, the connection was reset, and earlier packets may have been
/// lost.
struct HangUp {
  bool lossy = false;
};

/// What a real Connection has written to its socket. An RDMA link sends this in place of the packets above.
struct StreamBytes {
  std::vector<std::byte> bytes;
};

class SimQueuePair;

/// The sender has added its end of this queue pair to its Connection.
struct PairAttached {
  std::shared_ptr<SimQueuePair> pair;
};

using Packet = std::variant<ChannelRequest, ChannelReply, FramePacket, CreditPacket, Notice, HangUp,
                            StreamBytes, PairAttached>;

/// One end of a simulated connection, held by process `local` and leading to process `remote`. Like TCP, it
/// delays packets but keeps them in order. Destroying it closes the connection. Once this end has hung up,
/// `send` does nothing.
class Pipe : public std::enable_shared_from_this<Pipe> {
 public:
  using Reader = std::function<void(Packet)>;

  /// Creates a connection, and returns the end at `one` and the end at `other`.
  static std::pair<std::shared_ptr<Pipe>, std::shared_ptr<Pipe>> connect(Process& one, Process& other);

  Pipe(Process& here, Process& there) : local(here), remote(there) {}
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() { hang_up(false); }

  /// Sets the function that receives packets. While it is null, packets stay queued.
  void read_with(Reader reader);
  void send(Packet packet);
  /// Closes this end. If `lossy`, a random number of the last packets in flight are lost.
  void hang_up(bool lossy);
  /// Resets the connection: both ends receive a lossy HangUp.
  void reset();
  /// Gives this end's reader a HangUp at once, without scheduling an event. A dead process runs no events, so
  /// its objects would otherwise never learn that they can be destroyed.
  void end_readers();
  /// Whether a simulated firewall has reset this end. It would also refuse a new connection.
  [[nodiscard]] bool rejected() const { return rejected_; }
  /// The error with which a real link would end after this packet.
  [[nodiscard]] Error cause_of(HangUp hang_up) const;
  /// The time until everything sent so far has arrived, unless a network partition delays it.
  [[nodiscard]] Seconds time_to_drain() const { return last_due_ - Clock::now(); }

  Process& local;
  Process& remote;

 private:
  struct Arrival {
    Clock::time_point due;
    Packet packet;
  };

  void enqueue(Packet packet);
  /// Resets this end as a firewall would, when it sends across a partition that rejects packets.
  void reject();
  /// Schedules `read`, which gives the reader the packets that are due.
  void read_at(Clock::time_point time);
  void read();

  std::weak_ptr<Pipe> other_end_;
  std::list<Arrival> incoming_;
  Reader reader_;
  /// When the last packet that this end sent will arrive. Later ones arrive no earlier, which keeps the
  /// order.
  Clock::time_point last_due_ = Clock::now();
  bool hung_up_ = false;
  bool rejected_ = false;
  /// A call of `read` is scheduled, or waits for a partition to heal.
  bool reading_ = false;
};

}  // namespace troupe::sim
