#include "api/gpu/call_support.hpp"

#include <fmt/core.h>

#include <thread>

#include "platform/kernels/strided_layout.hpp"
#include "platform/os/system.hpp"

namespace troupe::detail {
namespace {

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

}  // namespace

void refuse(const Call& call, std::string_view reason) {
  throw Error(ErrorCode::invalid_argument, fmt::format("{}: {}", name_of(call.signature.kind), reason));
}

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

void fail_communicator(Member& member, const std::exception_ptr& thrown) {
  const Error cause = as_error(thrown);
  member.tell(
      Abort{{cause.code(), fmt::format("rank {}: {}", member.rank(), cause.what()), {member.rank()}}});
}

void enqueue(Member& member, cuda::StreamJob& job, CudaStream stream,
             const std::function<void(std::uint32_t)>& before) {
  try {
    job.enqueue(stream, before);
  } catch (...) {
    fail_communicator(member, std::current_exception());
  }
}

void wait_until(const std::function<bool()>& holds) {
  for (const Clock::time_point start = Clock::now(); !holds();) {
    const Seconds waited = Clock::now() - start;
    waited < Seconds(200e-6) ? std::this_thread::yield()
                             : std::this_thread::sleep_for(std::min(waited / 8, Seconds(1e-3)));
  }
}

unsigned blocks_for(const cuda::Device& device, GpuPath path, std::size_t bytes) {
  // This many keep the bus to the host busy, and leave the rest of the GPU to the program.
  constexpr std::size_t max_staged_blocks = 32;
  const std::size_t useful = bytes / (cuda::threads_per_block * cuda::vector_bytes) + 1;
  return static_cast<unsigned>(
      std::min(useful, path == GpuPath::staged ? max_staged_blocks : device.max_blocks()));
}

}  // namespace troupe::detail

bool troupe::has_gpu_support() { return !cuda::kernel_image().empty(); }
