#include "tests/simulation/sim_disk_worker.hpp"

#include <utility>

namespace troupe::sim {

using namespace std::chrono_literals;

SimDiskWorker::SimDiskWorker(Process& process)
    : process_(process), max_delay_(process.simulator.rng.pick<Seconds>({20us, 500us, 500us, 20ms})) {}

void SimDiskWorker::post(std::function<void()> work, Done done) {
  waiting_.push_back({std::move(work), std::move(done), nullptr});
  schedule();
}

// The callbacks can safely capture `this`: the worker is destroyed only after its process has died, and a
// dead process runs no callbacks.
void SimDiskWorker::schedule() {
  if (waiting_.empty() || std::exchange(busy_, true)) return;
  Rng& rng = process_.simulator.rng;
  process_.after(rng.between(0s, max_delay_), [this, &rng] {
    if (!waiting_.empty()) do_next();
    process_.after(rng.between(0s, max_delay_), [this] {
      for (Job& job : std::exchange(unreported_, {})) reported_.push_back(std::move(job));
      busy_ = false;
      schedule();
    });
  });
}

void SimDiskWorker::do_next() {
  Job& job = unreported_.emplace_back(std::move(waiting_.front()));
  waiting_.pop_front();
  try {
    job.work();
  } catch (...) {
    job.thrown = std::current_exception();
  }
}

bool SimDiskWorker::poll() {
  const bool any = !reported_.empty();
  while (!reported_.empty()) {
    const Job job = std::move(reported_.front());
    reported_.pop_front();
    job.done(job.thrown);
  }
  return any;
}

void SimDiskWorker::wait() {
  while (!waiting_.empty()) do_next();
  for (Job& job : std::exchange(unreported_, {})) reported_.push_back(std::move(job));
  poll();
}

}  // namespace troupe::sim
