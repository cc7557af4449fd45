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
/// throws does not stop the next.
class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  ~Stream();

  void push(Job job);

  /// Waits for the jobs so far, and throws the first failure since the last time. False if `limit` passes.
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
void run_on(const std::shared_ptr<Stream>& stream, Job job);

int& current_device();
int checked_device(std::int32_t device);

}  // namespace troupe::hccl
