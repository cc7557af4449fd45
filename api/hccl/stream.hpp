// Streams and devices for Troupe's implementation of HCCL, Huawei's NCCL-like C API. On an accelerator, a
// stream is a queue of work that runs in the background. Here each stream is a host thread, and a device is
// only a number.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <thread>

#include "entry_points.hpp"

namespace troupe::hccl {

/// One item of work on a stream. It has nothing to do with a parallel job of ranks.
using Job = std::function<void()>;

/// Starts a thread with all signals blocked, so that signals go to the program's own threads.
std::thread start_thread(Job body);

/// The object behind an aclrtStream handle. Runs jobs in order on its own thread, which finishes the queued
/// jobs even if the stream is destroyed. A job that throws does not stop later jobs, unless the stream is set
/// to stop on failure.
class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  ~Stream();

  /// Queues `job`. If the stream has stopped by the time the job's turn comes, it runs `if_skipped` instead,
  /// which should release anything that waits for the job.
  void push(Job job, Job if_skipped = nullptr);

  /// If `stop` is true, the next job that throws stops the stream permanently.
  void set_stop_on_failure(bool stop);

  /// Returns the exception that `synchronize` would throw, or null.
  [[nodiscard]] std::exception_ptr failure() const;

  /// Waits for the jobs that are queued now, and returns false if `limit` passes first. Rethrows the first
  /// exception from a job since the previous `synchronize`. A stopped stream throws its failure every time.
  bool synchronize(std::optional<std::chrono::milliseconds> limit = std::nullopt);

  [[nodiscard]] int device() const { return device_; }

 private:
  struct Queue;

  /// Shared with the thread, which may outlive this object.
  std::shared_ptr<Queue> queue_;
  int device_;
};

/// Returns null for a null handle, which means "run on the calling thread", and throws for an invalid handle.
std::shared_ptr<Stream> find_stream(aclrtStream stream);

/// Queues the job on `stream` or, if that is null, runs it on the calling thread.
void run_on(const std::shared_ptr<Stream>& stream, Job job, Job if_skipped = nullptr);

/// The calling thread's device, which aclrtSetDevice changes.
int& current_device();
/// Returns `device`, or throws if there is no such device.
int checked_device(std::int32_t device);

}  // namespace troupe::hccl
