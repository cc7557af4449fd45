// Stands in for NVIDIA's driver, as libcuda.so.1, so that the GPU tests also run on a machine without a GPU.
// GPU memory is shared host memory, each stream is a thread, and the kernel is Troupe's own source compiled
// for the CPU. It checks Troupe's protocols and arithmetic, but says nothing about a real GPU's memory
// ordering.
//
// Like the real driver, it blocks all new work while `cuMemFree` waits for the streams, and a stream's queue
// is bounded.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <thread>

#include "platform/cuda/driver.hpp"
#include "platform/cuda/run_step.hpp"

namespace {

using namespace troupe::cuda;

constexpr Status success = 0;
constexpr Status refused = 1;

class Stream {
 public:
  Stream() { std::thread(&Stream::run, this).detach(); }

  void add(std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    queue_.push_back(std::move(work));
    changed_.notify_all();
  }
  void wait_for_room() {
    constexpr std::size_t capacity = 1024;
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return queue_.size() < capacity; });
  }
  bool is_idle() {
    const std::scoped_lock lock(mutex_);
    return queue_.empty();
  }
  void synchronize() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return queue_.empty(); });
  }

  bool is_capturing = false;

 private:
  [[noreturn]] void run() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this] { return !queue_.empty(); });
      const std::function<void()> work = queue_.front();
      lock.unlock();
      work();
      lock.lock();
      queue_.pop_front();
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
};

struct Allocation {
  std::size_t bytes;
  int file;
};

struct Exported {
  pid_t process;
  Allocation allocation;
  /// Makes the handle unique, as the real driver's are.
  std::uint64_t serial;
};

struct Gpu {
  std::mutex mutex;
  std::deque<Stream> streams;
  /// Unlike `streams`, this may be used without the mutex.
  Stream& default_stream = streams.emplace_back();
  std::map<Address, Allocation, std::greater<>> allocations;
  std::uint64_t exports = 0;
  std::set<std::pair<pid_t, std::uint64_t>> imports;
};

// It is never destroyed, because its threads never end.
Gpu& gpu() {
  static Gpu& only = *new Gpu;
  return only;
}

Stream& stream_of(Stream* handle) { return handle != nullptr ? *handle : gpu().default_stream; }

template <class T>
T* pointer_to(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Troupe's event loop must never call the driver (platform/cuda/device.hpp).
std::unique_lock<std::mutex> enter() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  if (std::string_view(name.data()) == "troupe-progress") std::abort();
  return std::unique_lock(gpu().mutex);
}

Status add(Stream* handle, std::function<void()> work) {
  if (handle != nullptr) handle->wait_for_room();
  const auto lock = enter();
  stream_of(handle).add(std::move(work));
  return success;
}

Status map(Address* address, Allocation allocation) {
  void* const memory =
      mmap(nullptr, allocation.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, allocation.file, 0);
  if (memory == MAP_FAILED) return refused;
  const auto lock = enter();
  gpu().allocations[*address = address_of(memory)] = allocation;
  return success;
}

std::unique_lock<std::mutex> enter_when_idle() {
  auto lock = enter();
  for (Stream& stream : gpu().streams) stream.synchronize();
  return lock;
}

template <class T>
Status give(T* result, T value) {
  *result = value;
  return success;
}

void run_batch(const Batch* batch, std::uint32_t number) {
  constexpr int threads = 3;
  if (std::atomic_ref(const_cast<Batch*>(batch)->number).load() != number) return;
  // The steps of a batch must not depend on their order.
  for (std::size_t step = batch->step_count; step-- > 0;) {
    for (int thread = 0; thread < threads; ++thread) StepRunner(batch->steps[step], thread, threads).run();
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

Status cuInit(unsigned) { return success; }
Status cuGetErrorString(Status, const char** text) { return give(text, "the simulated driver refuses"); }
Status cuDevicePrimaryCtxRetain(Context* context, int) { return give<Context>(context, &gpu()); }
Status cuCtxSetCurrent(Context) { return success; }
Status cuCtxPushCurrent_v2(Context) { return success; }
Status cuCtxPopCurrent_v2(Context*) { return success; }
Status cuCtxGetId(Context, unsigned long long* id) { return give(id, 1ULL); }
Status cuCtxGetDevice(int* device) { return give(device, 0); }
Status cuDeviceGetAttribute(int* value, int, int) { return give(value, 1); }
Status cuModuleLoadData(void**, const void*) { return success; }
Status cuModuleGetFunction(void**, void*, const char*) { return success; }

Status cuMemHostAlloc(void** memory, std::size_t bytes, unsigned) {
  constexpr std::size_t page = 4096;
  return give(memory, std::aligned_alloc(page, (bytes + page) / page * page));
}
Status cuMemFreeHost(void* memory) {
  const auto lock = enter_when_idle();
  std::free(memory);
  return success;
}

Status cuMemAlloc_v2(Address* address, std::size_t bytes) {
  const int file = memfd_create("gpu", MFD_CLOEXEC);
  return ftruncate(file, static_cast<off_t>(bytes)) == 0 ? map(address, {bytes, file}) : refused;
}
Status cuMemFree_v2(Address address) {
  const auto lock = enter_when_idle();
  const Allocation freed = gpu().allocations.extract(address).mapped();
  munmap(pointer_to<void>(address), freed.bytes);
  close(freed.file);
  return success;
}

Status cuIpcGetMemHandle(IpcHandle* handle, Address address) {
  const auto lock = enter();
  const Exported exported{getpid(), gpu().allocations.at(address), ++gpu().exports};
  std::memcpy(handle, &exported, sizeof exported);
  return success;
}
Status cuIpcOpenMemHandle_v2(Address* address, IpcHandle handle, unsigned) {
  if (std::getenv("TEST_REFUSE_IPC") != nullptr) return refused;
  Exported exported{};
  std::memcpy(&exported, &handle, sizeof exported);
  // The real driver can refuse a second mapping, and Troupe would then stage its calls without a word.
  if (const auto lock = enter(); !gpu().imports.emplace(exported.process, exported.serial).second)
    std::abort();
  const std::string path =
      "/proc/" + std::to_string(exported.process) + "/fd/" + std::to_string(exported.allocation.file);
  return map(address, {exported.allocation.bytes, open(path.c_str(), O_RDWR | O_CLOEXEC)});
}
Status cuIpcCloseMemHandle(Address address) { return cuMemFree_v2(address); }

// Every attribute is 0, except for the first of GPU memory, which is taken to be the type.
Status cuPointerGetAttributes(unsigned count, const int*, void** values, Address address) {
  const auto lock = enter();
  for (void* const value : std::span(values, count)) *static_cast<int*>(value) = 0;
  const auto below = gpu().allocations.lower_bound(address);
  if (below != gpu().allocations.end() && address < below->first + below->second.bytes)
    *static_cast<int*>(values[0]) = 2;
  return success;
}

Status cuStreamCreate(Stream** stream, unsigned) {
  const auto lock = enter();
  return give(stream, &gpu().streams.emplace_back());
}
Status cuStreamGetCtx(Stream*, Context* context) { return give<Context>(context, &gpu()); }
Status cuStreamQuery(Stream* stream) { return stream_of(stream).is_idle() ? success : refused; }
Status cuStreamSynchronize(Stream* stream) {
  stream_of(stream).synchronize();
  return success;
}
Status cuStreamBeginCapture_v2(Stream* stream, int) { return give(&stream->is_capturing, true); }
Status cuStreamEndCapture(Stream* stream, void**) { return give(&stream->is_capturing, false); }
Status cuStreamIsCapturing(Stream* stream, int* status) {
  return give(status, stream_of(stream).is_capturing ? 1 : 0);
}

Status cuMemcpyAsync(void* to, const void* from, std::size_t bytes, Stream* stream) {
  return add(stream, [=] { std::memcpy(to, from, bytes); });
}
Status cuStreamWriteValue32_v2(Stream* stream, Address word, std::uint32_t value, unsigned) {
  return add(stream, [=] { pointer_to<std::atomic<std::uint32_t>>(word)->store(value); });
}
Status cuStreamWaitValue32_v2(Stream* stream, Address word, std::uint32_t value, unsigned) {
  return add(stream, [=] {
    while (pointer_to<std::atomic<std::uint32_t>>(word)->load() < value) usleep(50);
  });
}
Status cuLaunchKernel(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                      Stream* stream, void** arguments, void**) {
  return add(stream, std::bind_front(run_batch, *static_cast<const Batch**>(arguments[0]),
                                     *static_cast<std::uint32_t*>(arguments[1])));
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
