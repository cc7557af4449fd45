#pragma once

#include "platform/settings.hpp"
#include "tests/simulation/disk_mount.hpp"
#include "transport/clients/connection.hpp"

namespace troupe::gateway {
struct Runtime;
}

namespace troupe::sim {

struct Directory;

/// One life of a gateway's process, with the real actors in it.
class Station {
 public:
  Station(World& world, Host& host);
  Station(const Station&) = delete;
  Station& operator=(const Station&) = delete;
  ~Station();

  /// False if its disk is full, or was taken away, so that it could not start.
  bool start(Directory& directory);
  /// As if it came through the gateway's socket.
  void ask(const std::shared_ptr<gateway::Connection>& connection);
  /// If `by_fault`, as when one of its handlers throws.
  void stop(bool by_fault);
  void kill();
  /// It was told to stop, or killed.
  [[nodiscard]] bool doomed() const { return doomed_; }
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
  std::unique_ptr<gateway::Runtime> runtime_;
  bool doomed_ = false;
};

}  // namespace troupe::sim
