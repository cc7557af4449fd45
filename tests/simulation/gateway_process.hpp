// One process of a gateway (a message broker) in the deterministic simulation. Pipeline (pipeline.hpp) starts
// and restarts these.
#pragma once

#include "platform/settings/settings.hpp"
#include "tests/simulation/disk_mount.hpp"
#include "transport/clients/connection.hpp"

namespace troupe::gateway {
struct GatewayRuntime;
}

namespace troupe::sim {

struct NetworkDirectory;

/// Runs the real gateway actors on the simulated network and disk, from one start until the exit. A restart
/// makes a new object.
class GatewayProcess {
 public:
  GatewayProcess(Simulator& simulator, Host& host);
  GatewayProcess(const GatewayProcess&) = delete;
  GatewayProcess& operator=(const GatewayProcess&) = delete;
  ~GatewayProcess();

  /// Recovers the gateway's state from the host's disk, and starts it. `directory` is where the simulated
  /// gateways find each other. Returns false if the gateway cannot start, as when its disk is full or a fault
  /// interrupts its recovery.
  bool start(NetworkDirectory& directory);
  /// Hands the request on a client's new connection to the gateway, as if it had arrived on the gateway's
  /// socket.
  void ask(const std::shared_ptr<gateway::Connection>& connection);
  /// Asks the gateway to stop. With `by_fault`, it stops as it would if one of its handlers had thrown.
  void stop(bool by_fault);
  void kill();
  /// Whether the process has been told to stop, or has been killed.
  [[nodiscard]] bool terminating() const { return terminating_; }
  /// Whether the process's writes to the disk now fail. If the process is still alive, an injected fault has
  /// interrupted its writing, and is about to kill it.
  [[nodiscard]] bool has_lost_disk() const { return mount_->detached(); }

  Process& process;
  /// Called when the process exits. `clean` is true if it stopped without an error. The callback must
  /// disconnect the clients, so that they release the gateway's shared memory.
  std::function<void(bool clean)> on_exit;

 private:
  /// Runs one turn of the gateway's event loop, and exits if the gateway has stopped.
  void work();
  void exit(bool clean);
  /// Destroys the actors, after detaching the disk so that their destructors cannot write to it.
  void take_down();

  Host& host_;
  std::shared_ptr<DiskMount> mount_;
  Settings settings_;
  gateway::OnRequest on_request_;
  std::unique_ptr<gateway::GatewayRuntime> runtime_;
  bool terminating_ = false;
};

}  // namespace troupe::sim
