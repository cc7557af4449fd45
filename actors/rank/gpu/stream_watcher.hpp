// Tells a rank when the CUDA stream of one of its calls has got further. A stream only writes a word in
// memory (platform/cuda/stream_job.hpp), which wakes nobody. So while there are such calls, the loop polls
// their words, and a timer keeps its sleeps short.
#pragma once

#include <functional>
#include <vector>

#include "actors/runtime/loop.hpp"
#include "platform/cuda/stream_job.hpp"

namespace troupe {

/// Use it only on the event loop.
class StreamWatcher final : public SocketPoller {
 public:
  /// `report` sends the rank a StreamProgress. `set_timer` makes the rank call `on_timer` after a delay. If
  /// `may_spin` is false, the rank is short of cores.
  StreamWatcher(Loop& loop, bool may_spin, std::function<void()> report,
                std::function<void(Seconds)> set_timer)
      : loop_(loop), may_spin_(may_spin), report_(std::move(report)), set_timer_(std::move(set_timer)) {}

  /// Watches the job until its calls have finished.
  void watch(std::shared_ptr<const cuda::StreamJob> job);
  /// Call this before the watcher is destroyed.
  void clear();
  void on_timer() { has_timer_ = false; }

  void poll() override;
  void arm() override;

 private:
  struct Watched {
    std::shared_ptr<const cuda::StreamJob> job;
    std::uint32_t progress = 0;
  };

  Loop& loop_;
  bool may_spin_;
  std::function<void()> report_;
  std::function<void(Seconds)> set_timer_;
  std::vector<Watched> jobs_;
  Clock::time_point last_activity_;
  /// Whether the last poll found a batch that had been posted and had not run.
  bool is_gpu_busy_ = false;
  bool has_timer_ = false;
};

}  // namespace troupe
