#include "actors/rank/gpu/stream_watcher.hpp"

namespace troupe {

void StreamWatcher::watch(std::shared_ptr<const cuda::StreamJob> job) {
  jobs_.push_back({std::move(job)});
  if (jobs_.size() == 1) loop_.watch(*this);
  last_activity_ = Clock::now();
}

void StreamWatcher::clear() {
  jobs_.clear();
  loop_.forget(*this);
}

void StreamWatcher::poll() {
  constexpr std::chrono::milliseconds spin_time{1};
  std::erase_if(jobs_, [](const Watched& each) { return each.job->has_ended(); });
  bool has_progressed = false;
  const bool was_gpu_busy = std::exchange(is_gpu_busy_, false);
  for (Watched& each : jobs_) {
    const std::uint32_t progress = each.job->progress();
    if (std::exchange(each.progress, progress) != progress) has_progressed = true;
    if (progress > 0 && progress <= each.job->posted()) is_gpu_busy_ = true;
  }
  if (jobs_.empty()) clear();

  const Clock::time_point now = Clock::now();
  if (has_progressed || (is_gpu_busy_ && !was_gpu_busy)) last_activity_ = now;
  // Most batches take less time than a sleep and a wake-up would.
  if (has_progressed || (may_spin_ && now - last_activity_ < spin_time)) loop_.note_traffic();
  if (has_progressed) report_();
}

// The sleeps grow with the wait, so they add at most an eighth to it.
void StreamWatcher::arm() {
  if (std::exchange(has_timer_, true)) return;
  set_timer_(std::clamp<Seconds>((Clock::now() - last_activity_) / 8, Seconds(20e-6), Seconds(1e-3)));
}

}  // namespace troupe
