#include "api/gpu/call_support.hpp"
#include "api/gpu/gpu_calls.hpp"
#include "api/gpu/gpu_group.hpp"

namespace troupe::detail {
namespace {

// Puts a collective on its stream in step with the other ranks of the CUDA context (context_peers.hpp). A
// rank's n-th batch needs only its peers' earlier batches. The high half of a position counts the calls, and
// the low half the launches.
void enqueue_in_lockstep(Member& member, Operation& call, GpuCall& gpu) {
  auto& positions = gpu.context_peers->positions;
  std::atomic<std::uint64_t>& own = positions.at(member.rank());
  const std::uint64_t start = ((own >> 32) + 1) << 32;
  own = start;
  bool has_all_ranks = true;
  for (const auto& other : positions) {
    gpu.awaited_rank = other.second < start ? other.first : -1;
    wait_until([&] { return other.second >= start || call.state().is_finished(); });
    has_all_ranks = has_all_ranks && other.second >= start;
  }
  gpu.awaited_rank = -1;
  constexpr std::uint32_t done = UINT32_MAX;
  // Without all ranks, the call has failed. A rank that comes late must not wait for this one.
  if (!has_all_ranks) return own.store(start + done);

  const auto meet_at = [&](std::uint32_t launch) {
    own = start + launch;
    for (const auto& other : positions) wait_until([&] { return other.second >= start + launch; });
  };
  enqueue(member, *gpu.job, call.stream, meet_at);
  meet_at(done);
}

TaskPtr start_collective(Member& member, std::shared_ptr<Operation> call) {
  cuda::Device& device = check_arguments(*call);
  if (member.gpu_group && &member.gpu_group->device() != &device)
    refuse(*call, "the stream has another GPU or CUDA context than the communicator's earlier collectives");
  std::shared_ptr<GpuCall> gpu;
  try {
    if (!member.gpu_group) member.gpu_group = GpuGroup::join(member, device, *call);
    gpu = member.gpu_group->prepare(*call);
    describe_buffers(*call, *gpu);
  } catch (...) {
    fail_communicator(member, std::current_exception());
    // The rank has failed, or is about to, so it refuses the call with the communicator's error.
    return member.submit(std::move(call));
  }
  call->gpu = gpu;
  TaskPtr task = member.submit(call);
  // The program need not wait for the future, so the progress thread must run the call.
  member.driver().wake_progress_thread();
  enqueue_in_lockstep(member, *call, *gpu);
  return task;
}

}  // namespace

TaskPtr start_on_gpu(Member& member, std::shared_ptr<Operation> operation) {
  if (is_collective(operation->signature.kind)) return start_collective(member, std::move(operation));
  TaskPtr task = std::move(operation);
  start_messages_on_gpu(member, {&task, 1});
  return task;
}

}  // namespace troupe::detail
