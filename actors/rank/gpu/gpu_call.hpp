// What a call on GPU memory has in addition to its Call (messages/call.hpp). The program's thread fills it in
// (api/gpu/), before the rank actor gets the call.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <troupe/error.hpp>

#include "messages/stopwatch.hpp"
#include "platform/cuda/stream_job.hpp"

namespace troupe {

class Call;
class ContextPeers;

/// How a call's data gets from one rank's GPU memory to another's.
enum class GpuPath : std::uint8_t {
  /// Through pinned host memory, and from there over the ordinary links.
  staged,
  /// All ranks are threads with one CUDA context, so the kernel works on the buffers where they are.
  same_context,
  /// Through a buffer on each rank's GPU, which its peers have mapped with CUDA IPC.
  mapped,
};

struct GpuCall {
  /// A staged collective has four slots of this size: two for the input and two for the output, so that the
  /// GPU copies one segment while the host works on another.
  static constexpr std::size_t staged_slot_bytes = 8U << 20;
  /// A mapped buffer has two slots of this size: one for the input, and one for the output. Processes that
  /// share a GPU take turns on it, so each segment costs several context switches.
  static constexpr std::size_t mapped_slot_bytes = 32U << 20;

  /// Tells the job that this call will post no more batches. Later calls do nothing.
  void leave_job() {
    if (!std::exchange(has_left_, true)) job->leave();
  }
  /// Posts the job's next batch for this call, and returns its number.
  std::uint32_t post() {
    previous_batch_ = last_batch_;
    return last_batch_ = job->post();
  }
  [[nodiscard]] std::uint32_t last_batch() const { return last_batch_; }
  /// Releases the stream, and returns when the GPU has stopped using the call's buffers. It blocks only if
  /// the call has failed.
  void end();

  std::shared_ptr<cuda::StreamJob> job;
  cuda::Operand input{};
  cuda::Operand output{};
  GpuPath path = GpuPath::staged;
  /// The slots of a staged call, in pinned memory.
  std::byte* slots = nullptr;
  std::size_t slot_bytes = 0;
  /// A receive has no timeout by default. This one limits how long its message may wait for the GPU.
  Seconds stream_timeout = never;
  Stopwatch stream_wait;

  // These are for collectives, and point to memory of the communicator's.

  /// For the mapped path, the address of each rank's buffer.
  std::span<const cuda::Address> mapped_buffers;
  ContextPeers* context_peers = nullptr;
  /// The rank for whose thread the calling thread is waiting before it can use its stream, or -1.
  std::atomic<int> awaited_rank = -1;

 private:
  bool has_left_ = false;
  std::uint32_t previous_batch_ = 0;
  std::uint32_t last_batch_ = 0;
};

/// The error for a call that has timed out while it waited for its own stream, on the rank `rank`.
Error stream_timeout_error(const Call& call, Seconds timeout, int rank);

}  // namespace troupe
