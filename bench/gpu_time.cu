// Times an all-reduce between two threads that share a GPU, beside the GPU's own copy of the same buffers.
//
//     nvcc -std=c++20 -O2 bench/gpu_time.cu -o gpu_time $(pkg-config --cflags --libs troupe) && ./gpu_time
//
// A time is the slower rank's median, from before the call until its stream is idle. A rate counts the bytes
// that are read and written: two buffers for the copy, and four for the all-reduce. With TROUPE_TRANSPORT=tcp
// the all-reduce is staged through host memory. The column "staged" forces that over shared memory.
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <troupe/troupe.hpp>
#include <vector>

namespace {

constexpr int ranks = 2;

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "gpu_time: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

__host__ __device__ float input_of(int rank, std::size_t index) {
  return static_cast<float>((index * 2654435761U + rank * 40503U) % 1000003U);
}

__global__ void fill(float* values, std::size_t count, int rank) {
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    values[i] = input_of(rank, i);
}

template <class Prepare, class Action>
double median_seconds(int repeats, Prepare prepare, Action action) {
  std::vector<double> times;
  for (int i = -3; i < repeats; ++i) {
    prepare();
    const auto start = std::chrono::steady_clock::now();
    action();
    if (i >= 0) times.push_back(troupe::Seconds(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// The copy is timed on the GPU, so that its rate is the card's and includes no launch.
double copy_seconds(float* to, const float* from, std::size_t bytes, cudaStream_t stream) {
  constexpr int copies = 20;
  cudaEvent_t start, end;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));
  for (int i = -3; i < copies; ++i) {
    if (i == 0) check(cudaEventRecord(start, stream));
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream));
  }
  check(cudaEventRecord(end, stream));
  check(cudaEventSynchronize(end));
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start, end));
  return milliseconds / 1e3 / copies;
}

void time_size(troupe::Communicator& world, cudaStream_t stream, std::size_t bytes) {
  const std::size_t count = bytes / sizeof(float);
  float* in = nullptr;
  float* out = nullptr;
  check(cudaMalloc(&in, bytes));
  check(cudaMalloc(&out, bytes));
  fill<<<1024, 256, 0, stream>>>(in, count, world.rank());
  check(cudaStreamSynchronize(stream));
  world.barrier().get();
  const double copy = world.rank() == 0 ? copy_seconds(out, in, bytes, stream) : 0;

  const auto time_with = [&](std::string_view algorithm, int repeats) {
    check(cudaMemsetAsync(out, 0xff, bytes, stream));
    std::vector<troupe::Future<void>> sums;
    double seconds = median_seconds(
        repeats, [&] { world.barrier().get(); },
        [&] {
          sums.push_back(world.all_reduce(troupe::on_gpu(in, count), troupe::on_gpu(out, count),
                                          troupe::ReduceOp::sum, {.algorithm = algorithm, .stream = stream}));
          check(cudaStreamSynchronize(stream));
        });
    troupe::when_all(std::move(sums)).get();
    std::vector<float> result(count);
    check(cudaMemcpy(result.data(), out, bytes, cudaMemcpyDeviceToHost));
    for (std::size_t i = 0; i < count; ++i) {
      if (result[i] != input_of(0, i) + input_of(1, i)) throw std::runtime_error("a sum is wrong");
    }
    world.all_reduce(seconds, seconds, troupe::ReduceOp::max).get();
    return seconds;
  };
  const double chosen = time_with("", 41);
  const double staged = time_with("mesh_two_shot", 9);
  const double copy_rate = 2 * bytes / copy;
  const double rate = 2 * ranks * bytes / chosen;
  if (world.rank() == 0) {
    std::printf("%12zu %10.1f %10.0f %10.0f %7.0f%% %12.1f\n", bytes, chosen * 1e6, rate / 1e9,
                copy_rate / 1e9, 100 * rate / copy_rate, staged * 1e6);
  }
  check(cudaFree(in));
  check(cudaFree(out));
}

}  // namespace

int main() {
  cudaDeviceProp gpu{};
  check(cudaGetDeviceProperties(&gpu, 0));
  std::printf("%s\n%12s %10s %10s %10s %8s %12s\n", gpu.name, "bytes", "time, us", "GB/s", "copy GB/s",
              "share", "staged, us");
  std::vector<troupe::Communicator> worlds = troupe::Communicator::in_process(ranks);
  std::vector<std::jthread> threads;
  for (troupe::Communicator& world : worlds) {
    threads.emplace_back([&world] {
      cudaStream_t stream = nullptr;
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      for (const std::size_t kib : {4, 1 << 10, 16 << 10, 256 << 10, 2560 << 10})
        time_size(world, stream, kib << 10);
    });
  }
}
