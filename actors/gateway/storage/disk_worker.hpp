// Does a gateway's disk work in order, away from the actors' thread.
#pragma once

#include <exception>
#include <functional>
#include <memory>

namespace troupe::gateway {

class DiskWorker {
 public:
  /// Gets what the work threw, or null.
  using Done = std::function<void(const std::exception_ptr&)>;

  /// Starts a thread, which calls `wake` when there is something for `poll`.
  static std::unique_ptr<DiskWorker> start(std::function<void()> wake);
  virtual ~DiskWorker() = default;

  /// Both functions are destroyed on the actors' thread.
  virtual void post(std::function<void()> work, Done done) = 0;
  /// Calls `done` for the work that has finished. True if there was any.
  virtual bool poll() = 0;
  /// Waits for all the work that has been posted, and then polls.
  virtual void wait() = 0;
};

}  // namespace troupe::gateway
