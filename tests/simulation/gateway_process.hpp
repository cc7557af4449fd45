// A simulated gateway process.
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

  /// Returns false if the gateway cannot start, as when its disk is full or a fault interrupts its recovery.
  bool start(NetworkDirectory& directory);
  /// Hands a client's request to the gateway, as if it had arrived on the gateway's socket.
  void ask(const std::shared_ptr<gateway::Connection>& connection);
  /// Asks the gateway to stop. With `by_fault`, it stops as it would if one of its handlers had thrown.
  void stop(bool by_fault);
  void kill();
  /// Whether the process has been told to stop, or has been killed.
  [[nodiscard]] bool terminating() const { return terminating_; }
  /// Whether its disk is detached. In a live process, that means that a fault has interrupted a commit and is
  /// about to kill it.
  [[nodiscard]] bool has_lost_disk() const { return mount_->detached(); }

  Process& process;
  /// Called when the process exits. `clean` is true if it stopped without an error. The callback must make
  /// the clients release the gateway's memory.
  std::function<void(bool clean)> on_exit;

 private:
  void work();
  void exit(bool clean);
  void take_down();

  Host& host_;
  std::shared_ptr<DiskMount> mount_;
  Settings settings_;
  gateway::OnRequest on_request_;
  std::unique_ptr<gateway::GatewayRuntime> runtime_;
  bool terminating_ = false;
};

}  // namespace troupe::sim
