#pragma once

#include "platform/settings/settings.hpp"
#include "tests/simulation/disk_mount.hpp"
#include "transport/clients/connection.hpp"

namespace troupe::gateway {
struct GatewayRuntime;
}

namespace troupe::sim {

struct NetworkDirectory;

/// One life of a gateway's process, with the real actors in it.
class GatewayProcess {
 public:
  GatewayProcess(Simulator& simulator, Host& host);
  GatewayProcess(const GatewayProcess&) = delete;
  GatewayProcess& operator=(const GatewayProcess&) = delete;
  ~GatewayProcess();

  /// False if its disk is full, or was taken away, so that it could not start.
  bool start(NetworkDirectory& directory);
  /// As if it came through the gateway's socket.
  void ask(const std::shared_ptr<gateway::Connection>& connection);
  /// If `by_fault`, as when one of its handlers throws.
  void stop(bool by_fault);
  void kill();
  /// It was told to stop, or killed.
  [[nodiscard]] bool terminating() const { return terminating_; }
  /// A fault has struck in one of its commits, and is about to kill it.
  [[nodiscard]] bool has_lost_disk() const { return mount_->detached(); }

  Process& process;
  /// Told whether the gateway stopped without an error. Its clients must let go of its memory here.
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
