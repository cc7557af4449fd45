// The simulated replacement for the thread on which a gateway (a message broker) does its disk I/O. A
// simulation has only one thread, so each piece of work (a "job") runs as an event of the gateway's process.
#pragma once

#include <deque>

#include "actors/gateway/storage/disk_worker.hpp"
#include "transport/sim/simulator.hpp"

namespace troupe::sim {

/// Runs each disk job after one random delay, and reports its completion after another. The actors keep
/// running in between, and a fault can occur before either step.
class SimDiskWorker final : public gateway::DiskWorker {
 public:
  explicit SimDiskWorker(Process& process);

  /// Queues `work`. A later `poll` calls `done`, with the exception that `work` threw, if any.
  void post(std::function<void()> work, Done done) override;
  bool poll() override;
  void wait() override;

 private:
  struct Job {
    std::function<void()> work;
    Done done;
    std::exception_ptr thrown;
  };

  void schedule();
  void do_next();

  Process& process_;
  Seconds max_delay_;
  // A job moves through these three queues in order: not yet run, run, and ready for `poll`.
  std::deque<Job> waiting_;
  std::deque<Job> unreported_;
  std::deque<Job> reported_;
  bool busy_ = false;
};

}  // namespace troupe::sim
