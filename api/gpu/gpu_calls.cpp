#include "api/gpu/gpu_calls.hpp"

#include <fmt/core.h>

#include <thread>

#include "actors/rank/gpu/staged_message.hpp"
#include "api/gpu/gpu_group.hpp"
#include "platform/kernels/strided_layout.hpp"
#include "platform/os/system.hpp"

namespace troupe::detail {
namespace {

[[noreturn]] void refuse(const Call& call, std::string_view reason) {
  throw Error(ErrorCode::invalid_argument, fmt::format("{}: {}", name_of(call.signature.kind), reason));
}

// A kernel that strays would destroy the program's CUDA context, so this checks all that it can.
void check_buffer(const Call& call, const CallBuffer& buffer, std::string_view name,
                  const cuda::Device& device) {
  if (buffer.bytes == 0) return;
  if (call.signature.kind == CallKind::broadcast) name = "buffer";
  const cuda::Address first = cuda::address_of(buffer.data);
  const StridedLayout* const layout = buffer.layout;
  if (!device.owns(first + (layout != nullptr ? layout->low() : 0))) {
    refuse(call,
           fmt::format("{} is not in the memory of the stream's GPU. A call's buffers must all be there, "
                       "or all be in host memory with no stream",
                       name));
  }
  if (!device.owns(first + (layout != nullptr ? layout->high() : buffer.bytes) - 1))
    refuse(call, fmt::format("{} ends outside the GPU's memory", name));
  if (layout == nullptr) return;
  if (layout->axes().size() > cuda::max_axes)
    refuse(call, fmt::format("{} has {} strides, but the limit is {}", name, layout->axes().size(),
                             cuda::max_axes));
  const std::size_t element = size_of(call.signature.type);
  const auto is_unaligned = [element](const Axis& axis) {
    return axis.stride % std::ptrdiff_t(element) != 0;
  };
  if (first % element != 0 || std::ranges::any_of(layout->axes(), is_unaligned))
    refuse(call, fmt::format("{} is not aligned to its {}-byte elements", name, element));
}

// Returns the device of the call's stream.
cuda::Device& check_arguments(const Call& call) {
  int is_capturing = 0;
  const cuda::Status status = cuda::driver().stream_is_capturing(call.stream, &is_capturing);
  if (status == 0 && is_capturing != 0) refuse(call, "a call cannot be captured in a CUDA graph");
  cuda::Device& device = cuda::Device::of(call.stream);
  check_buffer(call, call.input, "in", device);
  check_buffer(call, call.output, "out", device);
  return device;
}

void describe_buffers(const Call& call, GpuCall& gpu) {
  gpu.input = gpu.job->operand(call.input.data, call.input.layout);
  gpu.output = gpu.job->operand(call.output.data, call.output.layout);
}

// The peers would wait for a call that this rank cannot make, so the communicator fails with the cause.
void fail_communicator(Member& member, const std::exception_ptr& thrown) {
  const Error cause = as_error(thrown);
  member.tell(
      Abort{{cause.code(), fmt::format("rank {}: {}", member.rank(), cause.what()), {member.rank()}}});
}

void enqueue(Member& member, cuda::StreamJob& job, CudaStream stream,
             const std::function<void(std::uint32_t)>& before = nullptr) {
  try {
    job.enqueue(stream, before);
  } catch (...) {
    fail_communicator(member, std::current_exception());
  }
}

template <class Condition>
void wait_until(Condition holds) {
  for (const Clock::time_point start = Clock::now(); !holds();) {
    const Seconds waited = Clock::now() - start;
    waited < Seconds(200e-6) ? std::this_thread::yield()
                             : std::this_thread::sleep_for(std::min(waited / 8, Seconds(1e-3)));
  }
}

// Puts a collective on its stream in step with the other ranks of the CUDA context (context_peers.hpp). A
// rank's n-th batch needs only its peers' earlier batches. The high half of a position counts the calls, and the
// low half the launches.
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

  const auto meet_at = [&](std::uint32_t launch) {
    own = start + launch;
    for (const auto& other : positions) wait_until([&] { return other.second >= start + launch; });
  };
  // Without all ranks, the call has failed.
  if (has_all_ranks) enqueue(member, *gpu.job, call.stream, meet_at);
  has_all_ranks ? meet_at(UINT32_MAX) : own.store(start + UINT32_MAX);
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
    if (gpu) gpu->end();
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

unsigned blocks_for(const cuda::Device& device, GpuPath path, std::size_t bytes) {
  // This many keep the bus to the host busy, and leave the rest of the GPU to the program.
  constexpr std::size_t max_staged_blocks = 32;
  const std::size_t useful = bytes / (cuda::threads_per_block * cuda::vector_bytes) + 1;
  return static_cast<unsigned>(
      std::min(useful, path == GpuPath::staged ? max_staged_blocks : device.max_blocks()));
}

TaskPtr start_on_gpu(Member& member, std::shared_ptr<Operation> operation) {
  if (is_collective(operation->signature.kind)) return start_collective(member, std::move(operation));
  TaskPtr task = std::move(operation);
  start_messages_on_gpu(member, {&task, 1});
  return task;
}

void start_messages_on_gpu(Member& member, std::span<const TaskPtr> operations) {
  const auto buffer_of = [](Call& call) -> CallBuffer& {
    return call.signature.kind == CallKind::send ? call.input : call.output;
  };
  std::vector<Operation*> calls;
  cuda::Device* device = nullptr;
  std::size_t launches = 0;
  std::size_t largest = 0;
  for (const TaskPtr& task : operations) {
    auto& call = static_cast<Operation&>(*task);
    if (!call.is_on_gpu) continue;
    device = &check_arguments(call);
    calls.push_back(&call);
    launches += StagedMessage::needs_of(buffer_of(call).bytes).batches;
    largest = std::max(largest, buffer_of(call).bytes);
  }
  const auto job =
      cuda::StreamJob::make(*device, {launches, blocks_for(*device, GpuPath::staged, largest), calls.size()});
  try {
    for (Operation* const call : calls) {
      CallBuffer& buffer = buffer_of(*call);
      const StagedMessage::Needs needs = StagedMessage::needs_of(buffer.bytes);
      GpuCall& gpu = *(call->gpu = std::make_shared<GpuCall>());
      gpu.job = job;
      describe_buffers(*call, gpu);
      gpu.slots = job->allocate(needs.slots * needs.slot_bytes);
      gpu.slot_bytes = needs.slot_bytes;
      buffer = {gpu.slots, buffer.bytes};
    }
  } catch (...) {
    for (std::size_t left = calls.size(); left > 0; --left) job->leave();
    throw;
  }
  CudaStream stream = calls.front()->stream;
  member.submit_together(operations);
  member.driver().wake_progress_thread();
  enqueue(member, *job, stream);
}

}  // namespace troupe::detail

bool troupe::has_gpu_support() { return !cuda::kernel_image().empty(); }
