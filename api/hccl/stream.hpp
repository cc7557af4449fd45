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

/// One item of work on a stream.
using WorkItem = std::function<void()>;

/// Starts a thread with all signals blocked, so that signals go to the program's own threads.
std::thread start_thread(WorkItem body);

/// The object behind an aclrtStream handle. Runs work items in order on its own thread, which finishes the
/// queued items even if the stream is destroyed. An item that throws does not stop later ones, unless
/// `set_stop_on_failure` says so.
class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  ~Stream();

  /// Queues `item`. If a failure has stopped the stream before its turn, `if_skipped` runs instead, and
  /// should release anything that waits for `item`.
  void push(WorkItem item, WorkItem if_skipped = nullptr);

  /// If `stop` is true, the next item that throws stops the stream permanently.
  void set_stop_on_failure(bool stop);

  /// Returns the exception that `synchronize` would throw, or null.
  [[nodiscard]] std::exception_ptr failure() const;

  /// Waits for the items that are queued now, and returns false if `limit` passes first. Rethrows the first
  /// exception from an item since the previous `synchronize`. A stopped stream throws its failure every time.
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

/// Queues `item` on `stream` or, if that is null, runs it on the calling thread.
void run_on(const std::shared_ptr<Stream>& stream, WorkItem item, WorkItem if_skipped = nullptr);

/// The calling thread's device, which aclrtSetDevice changes.
int& current_device();
/// Returns `device`, or throws if there is no such device.
int checked_device(std::int32_t device);

}  // namespace troupe::hccl
