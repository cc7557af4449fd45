// Stands in for ConnectionSupervisor and verbs::RdmaSupervisor at one end of a real Connection. It gives the
// connection a socket over a Pipe, and up to three queue pairs. It replaces those that break, after a random
// delay and only a few times, so a connection may be left with only its socket.
#pragma once

#include "transport/connection/connection_link.hpp"
#include "transport/sim/rdma_host.hpp"
#include "transport/sim/sim_streams.hpp"

namespace troupe::sim {

/// It lives until the pipe ends, which can be long after the connection's link has gone.
class SimSupervisor final : public Connection::RdmaHandler,
                            public Connection::Observer,
                            public std::enable_shared_from_this<SimSupervisor> {
 public:
  /// Called once, with the channel that the peer has opened, or with null if the connection ends first.
  using OnChannel = std::function<void(SimSupervisor&, std::shared_ptr<ConnectionLink>)>;

  /// The end that has `on_channel` is the leader, which opens the queue pairs.
  static std::shared_ptr<SimSupervisor> start(RdmaHost& host, std::shared_ptr<Pipe> pipe,
                                              OnChannel on_channel);
  /// Only `start` calls this.
  SimSupervisor(RdmaHost& host, std::shared_ptr<Pipe> pipe, OnChannel on_channel);

  [[nodiscard]] Connection& connection() const { return *connection_; }
  [[nodiscard]] const std::shared_ptr<RegionTable>& regions() const { return regions_; }

 private:
  void on_channel_opened(std::shared_ptr<ConnectionLink> link) override;
  void on_activity() override;
  void on_stream_lost(const PacketStream& socket, asio::error_code error) override;
  void on_ended(const Error& cause) override;

  void on_message(const RdmaMessage& message) override;
  void on_stream_lost(const PacketStream& queue_pair) override;
  void on_abandoned() override { regions_->abandon(); }

  void on_packet(const Packet& packet);
  /// Runs `step` after `delay`, unless the connection has ended by then.
  void later(Seconds delay, void (SimSupervisor::*step)());
  void tick();
  void open_pair();
  void on_pair_attached(const std::shared_ptr<SimQueuePair>& pair);
  PacketStream& attach(const std::shared_ptr<SimQueuePair>& pair);
  void replace_pair(std::uint16_t number);

  RdmaHost& host_;
  Simulator& simulator_;
  std::shared_ptr<Pipe> pipe_;
  OnChannel on_channel_;
  bool leads_;
  std::shared_ptr<Connection> connection_;
  std::shared_ptr<RegionTable> regions_;
  std::shared_ptr<SimSocketStream> socket_;
  /// By their numbers.
  std::map<std::uint16_t, std::shared_ptr<SimQueuePairStream>> pairs_;
  std::uint16_t last_number_ = 0;
  int replacements_left_;
  bool is_tick_scheduled_ = false;
  HangUp hang_up_;
};

}  // namespace troupe::sim
