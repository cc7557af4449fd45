// What the GPU tests need of CUDA, and the fixture that runs their ranks as threads or as processes. The
// tests use NVIDIA's driver or, with the argument --simulated, that of simulated_driver.cpp.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <span>

#include "tests/support/cases.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {

/// Calls a function of the driver's, and returns its status.
template <class... Arguments>
int try_cuda(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver == nullptr ? -1 : reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name))(arguments...);
}

template <class... Arguments>
void cuda(const char* name, Arguments... arguments) {
  if (const int status = try_cuda(name, arguments...))
    throw std::runtime_error(std::string(name) + " gave CUDA error " + std::to_string(status));
}

bool is_simulated();

/// Makes the first GPU the calling thread's.
void use_first_gpu();

/// A new stream on the first GPU.
class Stream {
 public:
  Stream();

  [[nodiscard]] CudaStream handle() const { return handle_; }
  [[nodiscard]] CallOptions options() const { return {.stream = handle_}; }
  void synchronize() const { cuda("cuStreamSynchronize", handle_); }
  [[nodiscard]] bool is_idle() const { return try_cuda("cuStreamQuery", handle_) == 0; }
  /// Makes the stream wait until `release`, as a long kernel would, if `is_held`. All ranks call it, and
  /// first meet: under compute-sanitizer, a thread that is still synchronising would wait for this stream
  /// too.
  void hold(Communicator& world, bool is_held = true) {
    world.barrier().get();
    if (is_held) cuda("cuStreamWaitValue32_v2", handle_, released_, ++holds_, 0U);
  }
  void release() { *released_ = holds_; }

 private:
  CudaStream handle_ = nullptr;
  std::atomic<std::uint32_t>* released_ = nullptr;
  std::uint32_t holds_ = 0;
};

/// GPU memory with a copy in pinned memory. The copies between them take their turn on the stream, and do
/// not block the host.
template <class T>
class GpuArray {
 public:
  GpuArray(const Stream& stream, std::size_t count, T value = {}) : stream_(stream.handle()), count_(count) {
    use_first_gpu();
    cuda("cuMemAlloc_v2", &gpu_, bytes() + 1);
    cuda("cuMemHostAlloc", &host_, bytes() + 1, 0U);
    std::ranges::fill(host(), value);
  }
  GpuArray(const GpuArray&) = delete;
  ~GpuArray() {
    try_cuda("cuStreamSynchronize", stream_);
    try_cuda("cuMemFree_v2", gpu_);
    try_cuda("cuMemFreeHost", host_);
  }

  [[nodiscard]] T* gpu() const { return gpu_; }
  [[nodiscard]] std::span<T> host() const { return {host_, count_}; }
  [[nodiscard]] Buffer buffer() const { return on_gpu(gpu_, count_); }
  void upload(std::size_t count = SIZE_MAX) const {
    cuda("cuMemcpyAsync", gpu_, host_, bytes(count), stream_);
  }
  void download(std::size_t count = SIZE_MAX) const {
    cuda("cuMemcpyAsync", host_, gpu_, bytes(count), stream_);
  }
  /// Downloads, and waits for the stream.
  [[nodiscard]] std::vector<T> read() const {
    download();
    cuda("cuStreamSynchronize", stream_);
    return {host_, host_ + count_};
  }

 private:
  [[nodiscard]] std::size_t bytes(std::size_t count = SIZE_MAX) const {
    return std::min(count, count_) * sizeof(T);
  }

  CudaStream stream_;
  std::size_t count_;
  T* gpu_ = nullptr;
  T* host_ = nullptr;
};

/// Runs a case in `arena`, and checks its result before it looks at the future. Only the stream orders the
/// upload, the call and the download.
testing::AssertionResult run_gpu_case(const Case& call, Communicator& group, const Stream& stream,
                                      const GpuArray<std::byte>& arena);

/// Checks that an all-reduce on the stream gives the right sum. It frees no memory, which could block.
void expect_working_on_gpu(Communicator& group, const Stream& stream, const GpuArray<int>& values);

/// Skips a test if there is no GPU. A process that has used CUDA cannot fork one that does, so each test uses
/// CUDA only in child processes.
class GpuTest : public testing::Test {
 protected:
  void SetUp() override;
};

/// Where a test's ranks run. The transport "tcp" makes every call staged.
struct Placement {
  bool are_threads = true;
  const char* transport = "shm";
  const char* dispatch = "direct";
  /// A rank table puts the last rank on a host of its own, which also makes every call staged.
  bool has_two_hosts = false;
};

inline void PrintTo(const Placement& placement, std::ostream* out) {
  *out << (placement.are_threads ? "threads_" : "processes_")
       << (placement.has_two_hosts ? "hosts" : placement.transport);
}

class PlacementTest : public GpuTest, public testing::WithParamInterface<Placement> {
 protected:
  using Body = std::function<void(Communicator&, Stream&)>;

  static void run(int size, const Body& body, const JoinOptions& options = {});

 private:
  ScopedMode mode_{{GetParam().transport, GetParam().dispatch}};
};

}  // namespace troupe::test

#define TROUPE_IN_ALL_PLACEMENTS(suite)                                                                   \
  INSTANTIATE_TEST_SUITE_P(                                                                               \
      As, suite,                                                                                          \
      testing::Values(Placement{true, "shm"}, Placement{false, "shm"}, Placement{true, "tcp", "mailbox"}, \
                      Placement{false, "tcp"}, Placement{false, "tcp", "direct", true}),                  \
      testing::PrintToStringParamName())
