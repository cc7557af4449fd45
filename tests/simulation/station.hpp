#pragma once

#include "actors/gateway/runtime.hpp"
#include "transport/sim/sim_network.hpp"

namespace troupe::sim {

/// One life of a gateway's process, with the real actors in it.
class Station {
 public:
  Station(World& world, Directory& directory, const gateway::Config& config);
  Station(const Station&) = delete;
  Station& operator=(const Station&) = delete;
  ~Station() { take_down(); }

  /// As if it came through the gateway's socket.
  void ask(const std::shared_ptr<gateway::Connection>& connection);
  /// If `by_fault`, as when one of its handlers throws.
  void stop(bool by_fault);
  void kill();
  /// It was told to stop, or killed.
  [[nodiscard]] bool doomed() const { return doomed_; }

  Process& process;
  Deed on_exit;

 private:
  void work();
  void take_down();

  Settings settings_;
  gateway::OnRequest on_request_;
  std::unique_ptr<gateway::Runtime> runtime_;
  bool doomed_ = false;
};

}  // namespace troupe::sim
