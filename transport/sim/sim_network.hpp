// The simulator's implementation of Network, through which simulated ranks and gateways open links to each
// other.
#pragma once

#include "transport/network.hpp"
#include "transport/sim/sim_link.hpp"

namespace troupe::sim {

class SimNetwork;

/// The state that all the SimNetworks of one simulation share, and through which they find each other.
struct NetworkDirectory {
  Roster roster;
  /// The kind of link between ranks on the same host. Links between hosts always imitate sockets.
  Medium local_medium = Medium::socket;
  /// The networks that accept connections, by rank.
  std::map<int, SimNetwork*> listeners{};
};

/// One process's view of the network. It dials, answers and retries as the real socket network does, but
/// without the authentication handshake.
class SimNetwork final : public Network {
 public:
  SimNetwork(Process& process, NetworkDirectory& directory, int rank)
      : process_(process), directory_(directory), rank_(rank) {}
  SimNetwork(const SimNetwork&) = delete;
  SimNetwork& operator=(const SimNetwork&) = delete;
  /// Destroy it only after its process has died or the simulation has ended, because scheduled events point
  /// to it.
  ~SimNetwork() override { directory_.listeners.erase(rank_); }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] const Roster& roster() const override { return directory_.roster; }
  void accept(std::function<void(ChannelOffer)> on_offer,
              std::function<void(const Error&)> on_shortage) override;
  void dial(Dial dial) override { attempt(std::make_shared<Dial>(std::move(dial)), 0); }
  [[nodiscard]] bool has_ended(int job_rank) const override;

 private:
  void attempt(const std::shared_ptr<Dial>& dial, int hang_ups);
  void on_reply(const std::shared_ptr<Dial>& dial, std::shared_ptr<Pipe> pipe, const Packet& reply,
                int hang_ups);
  void answer(const std::shared_ptr<Pipe>& pipe);
  [[nodiscard]] Medium medium_to(int rank) const;

  Process& process_;
  NetworkDirectory& directory_;
  int rank_;
  std::function<void(ChannelOffer)> on_offer_;
  /// Connections that are still being set up, and so have no link to own them.
  std::map<const Pipe*, std::shared_ptr<Pipe>> pending_;
};

}  // namespace troupe::sim
