// What the ranks of a communicator share if they are threads that use one CUDA context.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <troupe/error.hpp>

#include "actors/rank/gpu/gpu_call.hpp"

namespace troupe {

/// Safe on any thread. It has two jobs.
///
/// The ranks' threads put a collective on their streams in lockstep: none adds a wait before all have added
/// the work that can end it. That rules out two deadlocks. The driver may map several streams to one hardware
/// queue, in which a wait holds up whatever was added after it. And some CUDA calls, such as `cudaFree` or a
/// kernel's first launch, hold up all new work in the context until its streams are idle.
///
/// It also keeps a rank from returning its buffers to the program while a peer's kernel is using them.
class ContextPeers {
 public:
  /// Returns the same object to all ranks that give this `key`. `ranks` are those that share the context.
  static std::shared_ptr<ContextPeers> find(std::uint64_t key, const std::vector<int>& ranks);

  /// How far each rank's thread has got, as a number that only rises. The set of ranks never changes.
  std::map<int, std::atomic<std::uint64_t>> positions;

  /// Posts a batch that uses the peers' buffers, and returns its number. Throws like `throw_if_cut_off`.
  std::uint32_t post(int rank, GpuCall& call);
  /// Refuses all later batches, cancels those that were posted, and waits until none is running.
  void cut_off(const Error& cause);
  /// Throws the error of a rank that has called `cut_off`, if one has.
  void throw_if_cut_off();
  /// Orders this thread's memory accesses with those of the others that call it. The ranks' frames do that
  /// already, but the thread sanitizer cannot see it, since each rank maps a ring at an address of its own.
  void synchronize() { ++synchronizations_; }

 private:
  struct Posted {
    std::shared_ptr<const cuda::StreamJob> job;
    std::uint32_t batch = 0;
  };

  std::atomic<std::uint64_t> synchronizations_ = 0;
  std::mutex mutex_;
  std::optional<Error> failure_;
  /// Each rank's latest batch.
  std::map<int, Posted> posted_;
};

}  // namespace troupe
