#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <thread>

#include "boundary.hpp"

namespace troupe::hccl {

using Job = std::function<void()>;

/// Starts a thread that leaves every signal to the program's own threads.
std::thread start_thread(Job body);

/// Runs jobs in order on a thread of its own, which finishes them even if the stream is destroyed. A job that
/// throws does not stop the next, unless the stream is set to stop on failure.
class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  ~Stream();

  /// A stream that has stopped runs `if_skipped` in the job's place, to release whoever depends on the job.
  void push(Job job, Job if_skipped = nullptr);

  /// When on, the next job that throws stops the stream for good.
  void set_stop_on_failure(bool stop);

  /// What `synchronize` would throw, or null.
  [[nodiscard]] std::exception_ptr failure() const;

  /// Waits for the jobs so far, and throws the first failure since the last time, or the one that has stopped
  /// the stream. False if `limit` passes.
  bool synchronize(std::optional<std::chrono::milliseconds> limit = std::nullopt);

  [[nodiscard]] int device() const { return device_; }

 private:
  struct Queue;

  std::shared_ptr<Queue> queue_;
  int device_;
};

/// Null for the null stream.
std::shared_ptr<Stream> find_stream(aclrtStream stream);

/// Queues the job, or with no stream runs it here.
void run_on(const std::shared_ptr<Stream>& stream, Job job, Job if_skipped = nullptr);

int& current_device();
int checked_device(std::int32_t device);

}  // namespace troupe::hccl
