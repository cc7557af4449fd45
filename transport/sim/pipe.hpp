// One end of a simulated connection. Like TCP, it delays packets but keeps their order.
#pragma once

#include <variant>

#include "messages/setup.hpp"
#include "transport/sim/simulator.hpp"

namespace troupe::sim {

/// The receiver reads the payload in the sender's slot, so one that is reused too soon shows.
struct FramePacket {
  FrameHeader header;
  std::shared_ptr<const std::byte> payload;
};

struct CreditPacket {
  std::uint32_t count = 0;
};

/// Comes last.
struct HangUp {
  bool lossy = false;
};

using Packet = std::variant<ChannelRequest, ChannelReply, FramePacket, CreditPacket, Notice, HangUp>;

class Pipe : public std::enable_shared_from_this<Pipe> {
 public:
  using Reader = std::function<void(Packet)>;

  /// The ends at `one` and at `other`.
  static std::pair<std::shared_ptr<Pipe>, std::shared_ptr<Pipe>> connect(Process& one, Process& other);

  Pipe(Process& here, Process& there) : local(here), remote(there) {}
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() { hang_up(false); }

  /// Packets wait while there is no reader.
  void read_with(Reader reader);
  void send(Packet packet);
  /// If `lossy`, the last packets that are on their way may not arrive.
  void hang_up(bool lossy);
  /// Both ends lose the connection.
  void reset();
  void end_readers();
  /// A firewall has reset this end, and will refuse a new connection.
  [[nodiscard]] bool rejected() const { return rejected_; }
  /// Until all that was sent has reached the other host, unless a partition is in the way.
  [[nodiscard]] Seconds time_to_drain() const { return last_due_ - Clock::now(); }

  Process& local;
  Process& remote;

 private:
  struct Arrival {
    Clock::time_point due;
    Packet packet;
  };

  void enqueue(Packet packet);
  void reject();
  void read_at(Clock::time_point time);
  void read();

  std::weak_ptr<Pipe> other_end_;
  std::list<Arrival> incoming_;
  Reader reader_;
  Clock::time_point last_due_ = Clock::now();
  bool hung_up_ = false;
  bool rejected_ = false;
  /// A call of `read` is scheduled, or waits for a partition to heal.
  bool reading_ = false;
};

}  // namespace troupe::sim
