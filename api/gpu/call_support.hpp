// The steps that starting a collective and starting a message on GPU memory have in common (gpu_calls.hpp).
#pragma once

#include "actors/rank/gpu/gpu_call.hpp"
#include "api/communicator/member.hpp"

namespace troupe::detail {

/// Throws `invalid_argument`.
[[noreturn]] void refuse(const Call& call, std::string_view reason);
/// Throws if the call's stream or buffers cannot be used, and otherwise returns the stream's device.
cuda::Device& check_arguments(const Call& call);
/// The number of thread blocks for a call whose larger buffer has `bytes`.
unsigned blocks_for(const cuda::Device& device, GpuPath path, std::size_t bytes);
/// Sets the input and the output of `gpu`, which must have its job.
void describe_buffers(const Call& call, GpuCall& gpu);

/// For a call that this rank cannot make, and for which its peers would wait.
void fail_communicator(Member& member, const std::exception_ptr& thrown);
/// As `StreamJob::enqueue`, but an error fails the communicator.
void enqueue(Member& member, cuda::StreamJob& job, CudaStream stream,
             const std::function<void(std::uint32_t)>& before = nullptr);
/// Polls for something that another thread of the process does, with sleeps that grow.
void wait_until(const std::function<bool()>& holds);

}  // namespace troupe::detail
