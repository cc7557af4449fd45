// A StreamJob is the place that one call holds on the program's CUDA stream, and the means by which the event
// loop has the GPU work there without ever calling the driver.
//
// The calling thread puts a fixed sequence on the stream, and returns:
//
//     progress = 1
//     for each i from 1 to n:  wait for doorbell >= i;  launch the kernel;  progress = i + 1
//     wait for doorbell >= n + 1;  progress = n + 2
//
// `progress` and `doorbell` are words in pinned memory. The loop learns from `progress` that the stream's
// earlier work is done. It then decides what each launch does, writes that as a batch of steps (batch.hpp),
// and rings the doorbell. To end the job, after a failure too, it rings the last doorbell: the remaining
// launches find no batch, and the stream goes on. No kernel ever waits, so a late rank takes no GPU time.
#pragma once

#include <atomic>
#include <span>

#include "messages/clock.hpp"
#include "platform/cuda/device.hpp"

namespace troupe {
class StridedLayout;
}

namespace troupe::cuda {

class StreamJob {
 public:
  /// How many batches may be posted and not yet run.
  static constexpr std::uint32_t depth = 2;

  /// Stands for the wait that follows the last launch, and is higher than any launch's number.
  static constexpr std::uint32_t final_wait = UINT32_MAX - 1;

  /// What must be known before the job goes on the stream.
  struct Shape {
    /// The most batches that will be posted.
    std::size_t launches = 0;
    /// The number of thread blocks in each launch.
    unsigned blocks = 1;
    /// The number of calls that share the job. Each must call `leave`, and then `end`.
    std::size_t calls = 1;
  };

  // The program's thread calls these.

  /// `steps` is pinned memory for the steps of `depth` batches, which no other job may use while this one
  /// posts. If it is empty, a batch has room for one step.
  static std::shared_ptr<StreamJob> make(Device& device, const Shape& shape, std::span<Step> steps = {});
  /// Returns pinned memory that lasts as long as the job.
  std::byte* allocate(std::size_t bytes);
  /// Describes a buffer to the kernel. `layout` is null, or has at most `max_axes` axes.
  Operand operand(const void* data, const StridedLayout* layout);
  /// This blocks if the stream's queue in the driver is full, so the loop must have the job already. `before`
  /// is called ahead of each wait, with the number of its launch or with `final_wait`.
  void enqueue(CudaStream stream, const std::function<void(std::uint32_t)>& before = nullptr);

  // The event loop calls these.

  /// Whether the stream has finished its earlier work.
  [[nodiscard]] bool has_started() const { return has_run(0); }
  /// Nothing is posted before the stream has started, so a posted batch waits only for room on the GPU.
  [[nodiscard]] bool can_post() const { return has_run(posted_ < depth ? 0 : posted_ - depth + 1); }
  /// Adds a step to the next batch, unless it has nothing to do. It requires `can_post`.
  void add(StepHeader header, std::span<const Operand> sources, std::span<const Operand> sinks);
  void add_copy(const Operand& from, const Operand& to, std::size_t bytes);
  /// Lets the next launch run the steps that were added, which may be none, and returns `posted`. It requires
  /// `can_post`, and does nothing if no launch is left.
  std::uint32_t post();
  /// The number of the last batch. Batches count from 1.
  [[nodiscard]] std::uint32_t posted() const { return posted_; }
  /// Lets the remaining launches pass with nothing to do, but still holds the stream at its final wait.
  void skip_launches() { control_->doorbell.store(launches_); }
  /// Says that one of the job's calls will post no more. After the last, the stream goes on as soon as the
  /// posted batches have run.
  void leave();

  /// Says that one of the job's calls has finished.
  void end() { --unfinished_calls_; }
  /// The program may then destroy the CUDA context, and with it the job's memory.
  [[nodiscard]] bool has_ended() const { return unfinished_calls_ == 0; }

  // Any thread may call these.

  /// Rises whenever the stream gets further.
  [[nodiscard]] std::uint32_t progress() const { return control_->progress.load(std::memory_order_acquire); }
  [[nodiscard]] bool has_run(std::uint32_t batch) const { return progress() > batch; }
  /// Keeps a posted batch from starting. Some of its thread blocks may have started already.
  void cancel(std::uint32_t batch) const;
  /// Blocks until a cancelled batch can no longer be running. `cancelled` is when `cancel` was called.
  void wait_for(std::uint32_t batch, Clock::time_point cancelled) const;
  [[nodiscard]] bool is_released() const { return control_->doorbell.load() > launches_; }
  /// Whether the stream may still use the job's memory.
  [[nodiscard]] bool is_on_stream() const { return is_enqueued_ && !has_run(launches_ + 1); }

 private:
  // The host and the GPU write to different cache lines.
  struct Control {
    alignas(128) std::atomic<std::uint32_t> progress;
    alignas(128) std::atomic<std::uint32_t> doorbell;
    std::array<Batch, depth> batches;
    std::array<Step, depth> steps;
  };

  StreamJob(Device& device, const Shape& shape, std::span<Step> steps);

  Device& device_;
  std::vector<PinnedMemory> memory_;
  Control* control_;
  std::span<Step> steps_;
  std::uint32_t launches_;
  unsigned blocks_;
  bool is_enqueued_ = false;

  std::size_t posting_calls_;
  std::size_t unfinished_calls_;
  std::uint32_t posted_ = 0;
  /// The number of steps in the batch that is being built.
  std::uint32_t added_ = 0;
};

}  // namespace troupe::cuda
