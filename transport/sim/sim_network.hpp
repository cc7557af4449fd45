// The simulator's implementation of Network (transport/network.hpp), through which simulated ranks and
// gateways open links to each other. To open one, a process "dials": it makes a Pipe (a simulated connection)
// to the peer, and sends a request as the first packet. The peer passes the request to its `on_offer`
// callback, whose verdict comes back as the reply. If the verdict is to accept, both ends wrap the pipe in a
// link.
//
// Every rank in this file is a rank in the whole job, or a gateway's number.
#pragma once

#include "transport/network.hpp"
#include "transport/sim/rdma_host.hpp"
#include "transport/sim/sim_link.hpp"

namespace troupe::sim {

class SimNetwork;

/// The state that all the SimNetworks of one simulation share, and through which they find each other.
struct NetworkDirectory {
  /// The list of all ranks. Only each rank's host number matters here.
  Roster roster;
  // The kinds of link between ranks on the same host, and on different hosts.
  Medium local_medium = Medium::socket;
  Medium remote_medium = Medium::socket;
  /// The networks that accept connections, by rank.
  std::map<int, SimNetwork*> listeners{};
};

/// One process's view of the network. Unlike the real network (transport/socket_network.hpp), it has no
/// authentication and no choice of transports.
class SimNetwork final : public Network {
 public:
  /// `process` is the simulated process that uses this network. It and `directory` must outlive the network.
  /// So must `rdma`, which is needed only for `Medium::rdma`.
  SimNetwork(Process& process, NetworkDirectory& directory, int rank, RdmaHost* rdma = nullptr)
      : process_(process), directory_(directory), rank_(rank), rdma_(rdma) {}
  SimNetwork(const SimNetwork&) = delete;
  SimNetwork& operator=(const SimNetwork&) = delete;
  /// Destroy it only after its process has died or the simulation has ended, because scheduled events point
  /// to it.
  ~SimNetwork() override { directory_.listeners.erase(rank_); }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] const Roster& roster() const override { return directory_.roster; }
  /// Starts listening. `on_shortage`, which reports a lack of file descriptors, is never called here.
  void accept(std::function<void(ChannelOffer)> on_offer,
              std::function<void(const Shortage&)> on_shortage) override;
  /// Fails if the peer is not listening, is dead, is behind a rejecting firewall, or refuses the request. If
  /// the connection closes without a reply, it tries again, up to three attempts in all. If both ends dialled
  /// at once, the peer may refuse this dial in favour of its own. This end then tries again after 0.1 s,
  /// unless the peer's dial has made the link by then.
  void dial(Dial dial) override { attempt(std::make_shared<Dial>(std::move(dial)), 0); }
  /// True if that rank is on this host, and its process is provably dead (`Process::reaped`).
  [[nodiscard]] bool has_ended(int job_rank) const override;

 private:
  /// Connects and sends the request. `hang_ups` counts the earlier attempts that closed without a reply.
  void attempt(const std::shared_ptr<Dial>& dial, int hang_ups);
  void on_reply(const std::shared_ptr<Dial>& dial, std::shared_ptr<Pipe> pipe, const Packet& reply,
                int hang_ups);
  void on_accepted(const std::shared_ptr<Dial>& dial, std::shared_ptr<Pipe> pipe, int hang_ups);
  /// The listener's side: waits for the request on a new connection, and passes it to `on_offer_`.
  void answer(const std::shared_ptr<Pipe>& pipe);
  /// Which transport the link to that rank imitates.
  [[nodiscard]] Medium medium_to(int rank) const;

  Process& process_;
  NetworkDirectory& directory_;
  int rank_;
  RdmaHost* rdma_;
  std::function<void(ChannelOffer)> on_offer_;
  /// Connections that are still being set up, and so have no link to own them.
  std::map<const Pipe*, std::shared_ptr<Pipe>> pending_;
};

}  // namespace troupe::sim
