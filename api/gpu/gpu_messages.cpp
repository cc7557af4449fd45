// Starts sends and receives on GPU memory.
//
// Ranks that are threads of one process may share a CUDA context. No stream may then wait for work that is
// added to another stream later (actors/rank/gpu/context_peers.hpp says why). So a send to such a rank is
// staged whole, which lets its stream go on without the receiver, and a receive from one goes on its stream
// only once it has matched.
#include <ranges>

#include "actors/rank/gpu/staged_message.hpp"
#include "api/gpu/call_support.hpp"
#include "api/gpu/gpu_calls.hpp"

namespace troupe::detail {
namespace {

bool is_send(const Call& call) { return call.signature.kind == CallKind::send; }

// Whether the call's peer may be another rank of this process.
bool has_thread_as_peer(const Member& member, const Call& call) {
  const auto process_of = [&](int rank) {
    const RosterEntry& entry = member.job()->roster.ranks[member.members()[rank]];
    return std::pair(entry.host, entry.process);
  };
  const auto is_thread = [&](int rank) {
    return rank != member.rank() && process_of(rank) == process_of(member.rank());
  };
  return call.peer == any_source ? std::ranges::any_of(std::views::iota(0, member.size()), is_thread)
                                 : is_thread(call.peer);
}

// Gives the calls one job, and points their buffers at pinned memory. Returns null if there are no calls.
std::shared_ptr<cuda::StreamJob> stage(const Member& member, cuda::Device& device,
                                       const std::vector<Operation*>& calls, bool whole) {
  if (calls.empty()) return nullptr;
  const auto buffer_of = [](Call& call) -> CallBuffer& { return is_send(call) ? call.input : call.output; };
  std::size_t launches = 0;
  std::size_t largest = 0;
  for (Operation* const call : calls) {
    launches += StagedMessage::needs_of(buffer_of(*call).bytes, whole).batches;
    largest = std::max(largest, buffer_of(*call).bytes);
  }
  auto job =
      cuda::StreamJob::make(device, {launches, blocks_for(device, GpuPath::staged, largest), calls.size()});
  for (Operation* const call : calls) {
    CallBuffer& buffer = buffer_of(*call);
    const StagedMessage::Needs needs = StagedMessage::needs_of(buffer.bytes, whole);
    GpuCall& gpu = *(call->gpu = std::make_shared<GpuCall>());
    gpu.job = job;
    describe_buffers(*call, gpu);
    gpu.slots = job->allocate(needs.slots * needs.slot_bytes);
    gpu.slot_bytes = needs.slot_bytes;
    gpu.stream_timeout = member.job()->settings.timeout;
    buffer = {gpu.slots, buffer.bytes};
  }
  return job;
}

}  // namespace

void start_messages_on_gpu(Member& member, std::span<const TaskPtr> operations) {
  std::vector<Operation*> sends_to_threads;
  std::vector<Operation*> receives_from_threads;
  std::vector<Operation*> others;
  cuda::Device* device = nullptr;
  CudaStream stream = nullptr;
  for (const TaskPtr& task : operations) {
    auto& call = static_cast<Operation&>(*task);
    if (!call.is_on_gpu) continue;
    device = &check_arguments(call);
    stream = call.stream;
    const bool with_thread = has_thread_as_peer(member, call);
    (with_thread && is_send(call) ? sends_to_threads : others).push_back(&call);
    if (with_thread && !is_send(call)) receives_from_threads.push_back(&call);
  }
  const auto early_job = stage(member, *device, sends_to_threads, true);
  const auto job = stage(member, *device, others, false);

  member.gpu_device = device;
  member.submit_together(operations);
  // The program need not wait for the future, so the progress thread must run the calls.
  member.driver().wake_progress_thread();
  if (early_job) enqueue(member, *early_job, stream);
  for (Operation* const receive : receives_from_threads)
    wait_until(
        [&state = receive->state()] { return !state.has(CallState::unmatched) || state.is_finished(); });
  if (job) enqueue(member, *job, stream);
}

}  // namespace troupe::detail
