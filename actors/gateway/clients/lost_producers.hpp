// Finds the readers who wait in vain because a producer died, in their own queue or anywhere before it.
#pragma once

#include "actors/gateway/graph.hpp"

namespace troupe::gateway {

/// It remembers what it has found, so it is for one moment only.
class LostProducers {
 public:
  /// False if there is nothing to find.
  static bool any(const Graph& graph);

  explicit LostProducers(Graph& graph);

  /// Why the readers of that queue, group or channel get no more. Empty unless a producer's death is the
  /// cause.
  std::string text_for(const std::string& name);
  /// What to tell the gateway that the channel sends to.
  Heartbeat pulse_for(const GatewayChannel& channel);
  void tell_consumers(Clock::time_point now);

 private:
  /// What may still come out of a queue, group or channel.
  struct Supply {
    /// It has messages, or an open producer, or something before it has.
    bool active = false;
    std::string loss{};
    Seconds patience{0};
  };

  static void add(Supply& sum, const Supply& part);
  static Supply from_link(const GatewayChannel& channel);
  void add_open_routes(Supply& sum, const StreamTracker& stream);
  Supply supply_into(const StreamTracker& stream);
  Supply supply_into(const Queue& queue);
  /// What must be known first, as its routes' sources, its workers' inputs or its members.
  [[nodiscard]] std::vector<std::string> feeders_of(const std::string& name) const;
  Supply work_out(const std::string& name);
  const Supply& supply_of(const std::string& name);

  Graph& graph_;
  /// By queue, those whose workers send to it.
  std::map<std::string, std::vector<std::string>> inputs_;
  std::map<std::string, Supply> found_;
};

}  // namespace troupe::gateway
