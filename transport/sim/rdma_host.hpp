// The RDMA side of one simulated process. It makes the library's own RDMA links (transport/rdma/), each on a
// real Connection of its own, whose streams are simulated (sim_supervisor.hpp).
#pragma once

#include "transport/io_context.hpp"
#include "transport/link.hpp"
#include "transport/sim/pipe.hpp"
#include "transport/sim/rdma_faults.hpp"
#include "transport/sim/sim_device.hpp"

namespace troupe {
class Connection;
class PacketPool;
class WindowRegions;
}  // namespace troupe

namespace troupe::sim {

class RdmaHost {
 public:
  /// `io` must outlive every link, and only `before_sleep` may run it.
  RdmaHost(Process& process, asio::io_context& io, const RdmaFaults& faults);

  /// Makes the listener's end of a link. `geometry` is as that end sees it.
  std::shared_ptr<Link> accept(std::shared_ptr<Pipe> pipe, Geometry geometry);
  /// Makes the dialler's end, after the listener has accepted. `on_done` gets null if the pipe ends first.
  void connect(std::shared_ptr<Pipe> pipe, Geometry geometry,
               std::function<void(std::shared_ptr<Link>)> on_done);

  /// Does what a real event loop does when it runs out of work: it runs Asio's handlers, and arms the
  /// connections. Returns true if that may have given the loop more work.
  bool before_sleep();

 private:
  friend class SimSupervisor;

  void wake_for_timers();

  Process& process_;
  asio::io_context& io_;
  RdmaFaults faults_;
  std::vector<std::shared_ptr<SimDevice>> devices_;
  std::shared_ptr<PacketPool> pool_;
  std::shared_ptr<WindowRegions> windows_;
  std::vector<std::weak_ptr<Connection>> connections_;
  /// Every timer that Asio's handlers have set is due by this time.
  Clock::time_point timers_due_;
  bool is_wake_scheduled_ = false;
};

}  // namespace troupe::sim
