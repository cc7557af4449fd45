// What one rank of a communicator needs for collectives on GPU memory: the path to its peers' memory, and its
// staging buffers. The ranks set it up together, at their first such collective.
#pragma once

#include "actors/rank/gpu/context_peers.hpp"
#include "actors/rank/gpu/gpu_call.hpp"
#include "api/communicator/member.hpp"

namespace troupe::detail {

/// Only the thread that starts a collective may use it.
class GpuGroup {
 public:
  /// Makes up to three collectives with the other ranks, and waits for them. They have the timeout of
  /// `first_call`.
  static std::shared_ptr<GpuGroup> join(Member& member, cuda::Device& device,
                                        const CallArguments& first_call);

  GpuGroup(const GpuGroup&) = delete;
  GpuGroup& operator=(const GpuGroup&) = delete;
  ~GpuGroup();

  [[nodiscard]] cuda::Device& device() const { return device_; }
  /// Chooses the call's path, and returns its job and buffers. Every rank chooses the same path.
  std::shared_ptr<GpuCall> prepare(const CallArguments& call);

 private:
  GpuGroup(cuda::Device& device, const CommunicatorInfo& group);
  /// Returns false if some rank cannot map some other's buffer, as between GPUs with no link.
  bool map_buffers(Member& member, const CallArguments& first_call,
                   const std::vector<std::uint64_t>& devices);
  void unmap_buffers();

  cuda::Device& device_;
  int ranks_;
  /// The path of the calls that the kernel can do.
  GpuPath direct_path_ = GpuPath::staged;
  std::shared_ptr<ContextPeers> context_peers_;

  // A communicator runs one GPU collective at a time, so its calls share this memory.
  std::size_t step_count_;
  cuda::PinnedMemory steps_;
  /// Allocated for the first staged call.
  cuda::PinnedMemory slots_;
  /// For the mapped path: each rank's buffer, this rank's, and those that it has mapped from other processes.
  std::vector<cuda::Address> buffers_;
  cuda::Address own_buffer_ = 0;
  std::vector<cuda::Address> imported_;
};

}  // namespace troupe::detail
