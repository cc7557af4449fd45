// Keeps blocking disk I/O off the thread that runs the actors of a gateway (Troupe's message broker). The
// gateway uses it to write its state, and to read stored messages back.
#pragma once

#include <exception>
#include <functional>
#include <memory>

namespace troupe::gateway {

/// Runs jobs in order on a background thread, and their completion callbacks on the actors' thread. Only the
/// actors' thread may call its methods. The simulator has an implementation without a thread.
class DiskWorker {
 public:
  /// A completion callback. It gets the exception that the job threw, or null.
  using Done = std::function<void(const std::exception_ptr&)>;

  /// Starts the thread, which calls `wake` whenever a job has finished and `poll` should be called.
  static std::unique_ptr<DiskWorker> start(std::function<void()> wake);
  virtual ~DiskWorker() = default;

  /// Queues `work` for the background thread. Both functions are destroyed on the actors' thread, so they may
  /// own objects that are not thread-safe.
  virtual void post(std::function<void()> work, Done done) = 0;
  /// Calls `done` for each job that has finished. Returns true if there was any.
  virtual bool poll() = 0;
  /// Blocks until all posted jobs have finished, and then polls.
  virtual void wait() = 0;
};

}  // namespace troupe::gateway
