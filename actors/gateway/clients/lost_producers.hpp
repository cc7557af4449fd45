// Finds the consumers that get no messages because a producer died, either on their own queue or anywhere
// upstream of it: through routes, merges, workers and gateway channels.
#pragma once

#include "actors/gateway/graph.hpp"

namespace troupe::gateway {

/// One search of the gateway's graph. It caches its results, so make a new one for each tick or status
/// report.
class LostProducers {
 public:
  /// A quick test of whether any producer is missing, here or behind an incoming channel.
  static bool any(const Graph& graph);

  explicit LostProducers(Graph& graph);

  /// Says why the named queue, group or channel gets no more messages. Empty unless a producer's death is the
  /// cause.
  std::string text_for(const std::string& name);
  /// The heartbeat for an outgoing channel, which tells the other gateway whether more messages can come.
  Heartbeat heartbeat_for(const GatewayChannel& channel);
  /// Tells each consumer of the loss that affects it, or that there is none any more.
  void notify_consumers(Clock::time_point now);

 private:
  /// Whether more messages can come out of a queue, group or channel.
  struct Supply {
    /// It or something upstream of it has messages or an open producer.
    bool active = false;
    /// Describes a dead producer upstream. Empty if there is none.
    std::string loss{};
    /// How long consumers should wait for that producer's replacement.
    Seconds timeout{0};
  };

  static void add(Supply& sum, const Supply& part);
  static Supply from_link(const GatewayChannel& channel);
  void add_open_routes(Supply& sum, const StreamTracker& stream);
  Supply supply_into(const StreamTracker& stream);
  Supply supply_into(const Queue& queue);
  /// The nodes whose supply this node's depends on: the sources of its routes, its workers' inputs, or its
  /// members.
  [[nodiscard]] std::vector<std::string> feeders_of(const std::string& name) const;
  Supply compute_supply(const std::string& name);
  const Supply& supply_of(const std::string& name);

  Graph& graph_;
  /// For each queue, the queues whose workers send their results to it.
  std::map<std::string, std::vector<std::string>> inputs_;
  std::map<std::string, Supply> found_;
};

}  // namespace troupe::gateway
