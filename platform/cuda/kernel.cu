// Troupe's only CUDA kernel. It is one function, because loading a function waits for the whole GPU, which
// must not happen while a stream waits for another rank.
#include "platform/cuda/run_step.hpp"

namespace troupe::cuda {
namespace {

// Every read of pinned memory crosses the bus, so a block reads each struct once, into shared memory.
__device__ void fetch(void* shared, const void* pinned, unsigned bytes) {
  for (unsigned word = threadIdx.x; word < bytes / sizeof(std::uint64_t); word += blockDim.x)
    static_cast<std::uint64_t*>(shared)[word] = static_cast<const std::uint64_t*>(pinned)[word];
  __syncthreads();
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads_per_block, 2)
    troupe_run_batch(const Batch* pinned, std::uint32_t number) {
  __shared__ Batch batch;
  __shared__ Step step;
  __shared__ Layout layouts[2 * max_sources];
  fetch(&batch, pinned, sizeof batch);
  if (batch.number != number || batch.step_count == 0) return;

  // The blocks are dealt out to the steps. If there are too few, each takes several steps in turn.
  const unsigned blocks_per_step = max(gridDim.x / batch.step_count, 1U);
  for (unsigned share = blockIdx.x; share < batch.step_count * blocks_per_step; share += gridDim.x) {
    const Step& original = batch.steps[share / blocks_per_step];
    fetch(&step, &original, sizeof(StepHeader));
    const unsigned operands = step.sources + step.sinks;
    fetch(step.operands, original.operands, operands * sizeof(Operand));
    if (threadIdx.x < operands && step.operands[threadIdx.x].layout != nullptr) {
      layouts[threadIdx.x] = *step.operands[threadIdx.x].layout;
      step.operands[threadIdx.x].layout = &layouts[threadIdx.x];
    }
    __syncthreads();
    StepRunner(step, share % blocks_per_step * blockDim.x + threadIdx.x, blocks_per_step * blockDim.x).run();
    __syncthreads();
  }
}

}  // namespace troupe::cuda
