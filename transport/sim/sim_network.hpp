// Dials and answers as the socket network does, less the handshake.
#pragma once

#include "transport/network.hpp"
#include "transport/sim/sim_link.hpp"

namespace troupe::sim {

class SimNetwork;

/// What the networks of one simulation share.
struct NetworkDirectory {
  Roster roster;
  /// Between the ranks of a host. Hosts are joined by sockets.
  Medium local_medium = Medium::socket;
  /// By rank, those that listen.
  std::map<int, SimNetwork*> listeners{};
};

class SimNetwork final : public Network {
 public:
  SimNetwork(Process& process, NetworkDirectory& directory, int rank)
      : process_(process), directory_(directory), rank_(rank) {}
  SimNetwork(const SimNetwork&) = delete;
  SimNetwork& operator=(const SimNetwork&) = delete;
  /// Only once its process is dead, or the world has ended.
  ~SimNetwork() override { directory_.listeners.erase(rank_); }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] const Roster& roster() const override { return directory_.roster; }
  void accept(std::function<void(ChannelOffer)> on_offer,
              std::function<void(const Error&)> on_shortage) override;
  void dial(Dial dial) override { attempt(std::make_shared<Dial>(std::move(dial)), 0); }
  [[nodiscard]] bool has_ended(int job_rank) const override;

 private:
  void attempt(const std::shared_ptr<Dial>& dial, int hang_ups);
  void conclude(const std::shared_ptr<Dial>& dial, std::shared_ptr<Pipe> pipe, const Packet& reply,
                int hang_ups);
  void answer(const std::shared_ptr<Pipe>& pipe);
  [[nodiscard]] Medium medium_to(int rank) const;

  Process& process_;
  NetworkDirectory& directory_;
  int rank_;
  std::function<void(ChannelOffer)> on_offer_;
  /// Those that are not yet links.
  std::map<const Pipe*, std::shared_ptr<Pipe>> pending_;
};

}  // namespace troupe::sim
