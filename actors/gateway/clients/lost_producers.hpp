// Lets a gateway (Troupe's message broker) tell a consumer that its queue is empty because a producer has
// died, and is not merely idle. A producer is "lost" from its death until another one replaces it.
//
// The lost producer may be far upstream, so the search follows everything that moves messages:
// - routes, the configured rules that move messages from one node (queue, group or channel) to another;
// - groups, whose member queues a route reads as one;
// - workers, which are processes that consume from one queue and produce to another;
// - gateway channels, the connections from other gateways. The other gateway runs its own search, and sends
//   the result in its heartbeats.
#pragma once

#include "actors/gateway/graph.hpp"

namespace troupe::gateway {

/// One upstream search of the gateway's nodes. It caches its results, so they go stale: the Gateway actor
/// makes a new search for each status report, heartbeat and periodic tick (every 50 ms).
class LostProducerSearch {
 public:
  /// True if this gateway has a lost producer, or another gateway has reported one. It is much cheaper than a
  /// search, so call it first. It is false just after a restart, while producers may still reconnect.
  static bool any(const Graph& graph);

  explicit LostProducerSearch(Graph& graph);

  /// Describes the lost producer that starves the named queue, group or channel. Returns an empty string if
  /// there is none, or if messages can still come from elsewhere.
  std::string loss_reason(const std::string& name);
  /// The heartbeat for an outgoing channel, which tells the other gateway whether more messages can come.
  Heartbeat heartbeat_for(const GatewayChannel& channel);
  /// Sends each consumer the `loss_reason` of its queue if that has changed, which includes withdrawing an
  /// earlier report. `now` is used to tell the consumer when the time to wait for a replacement is over.
  void notify_consumers(Clock::time_point now);

 private:
  /// Whether more messages can come out of a queue, group or channel.
  struct Supply {
    /// More can come: this node or one upstream has messages, or a connected producer that has not ended its
    /// stream of messages. While this is true, no loss is reported.
    bool active = false;
    /// Describes a lost producer upstream. Empty if there is none.
    std::string loss{};
    /// How long consumers should wait for that producer's replacement.
    Seconds timeout{0};
  };

  /// Adds `part` to `sum`. The sum is active if either is. The first loss wins, together with its timeout.
  static void combine(Supply& sum, const Supply& part);
  /// What the gateway at the other end of an incoming channel said in its last heartbeat.
  static Supply supply_from_peer(const GatewayChannel& channel);
  /// Adds the supply of each route that may still send. `stream` knows the producers and routes that feed one
  /// queue or outgoing channel, and which of them have finished or died.
  void add_open_routes(Supply& sum, const StreamTracker& stream);
  /// What the producers and routes of `stream` can still send.
  Supply supply_into(const StreamTracker& stream);
  /// What can still be sent to a queue. A connected worker does not make the supply active by itself, since
  /// it sends more only if the queue that it reads is active.
  Supply supply_into(const Queue& queue);
  /// The nodes directly upstream of the named one. For a queue, those are the starts of the routes to it and
  /// the queues that its workers read. For a group they are its members. A channel has none on this gateway.
  [[nodiscard]] std::vector<std::string> feeders_of(const std::string& name) const;
  /// The supply into a node plus the messages that it holds. The feeders must be in `supplies_` already.
  Supply compute_supply(const std::string& name);
  /// Returns the node's cached supply, after computing it and those upstream of it if necessary.
  const Supply& supply_of(const std::string& name);

  Graph& graph_;
  /// For each queue, the queues whose workers send their results to it.
  std::map<std::string, std::vector<std::string>> inputs_;
  /// The results so far, by node name.
  std::map<std::string, Supply> supplies_;
};

}  // namespace troupe::gateway
