#pragma once

#include <deque>

#include "actors/gateway/storage/disk_worker.hpp"
#include "transport/sim/simulator.hpp"

namespace troupe::sim {

/// Stands in for a gateway's disk thread. A job is done after one delay and reported after another, so that
/// the actors go on meanwhile, and a fault can strike before either.
class SimDiskWorker final : public gateway::DiskWorker {
 public:
  explicit SimDiskWorker(Process& process);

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
  std::deque<Job> waiting_;
  std::deque<Job> unreported_;
  std::deque<Job> reported_;
  bool busy_ = false;
};

}  // namespace troupe::sim
