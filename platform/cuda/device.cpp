#include "platform/cuda/device.hpp"

#include <algorithm>
#include <bit>
#include <random>
#include <troupe/error.hpp>

#include "platform/cuda/stream_job.hpp"
#include "platform/os/log.hpp"

namespace troupe::cuda {
namespace {

// The values of the driver's enums.
constexpr int multiprocessor_count = 16;
constexpr int pointer_memory_type = 2;
constexpr int pointer_buffer_id = 7;
constexpr int pointer_is_managed = 8;
constexpr int pointer_device_ordinal = 9;
constexpr unsigned device_memory = 2;
constexpr unsigned enable_peer_access = 1;
constexpr unsigned portable_and_mapped = 3;

constexpr std::size_t min_pinned_bytes = 4096;

// Reading the count of a copy, and not of the original, synchronises with the thread that let go last.
template <class T>
bool is_unshared(const std::shared_ptr<T>& pointer) {
  return pointer.use_count() == 1 && std::shared_ptr(pointer).use_count() == 2;
}

// Returns a number that no other allocation of the process ever has, or 0 if the memory has been freed.
unsigned long long allocation_id(const void* memory) {
  unsigned long long id = 0;
  void* value = &id;
  return driver().pointer_attributes(1, &pointer_buffer_id, &value, address_of(memory)) == 0 ? id : 0;
}

std::uint64_t random_id() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

}  // namespace

Device& Device::of(CudaStream stream) {
  Context context = nullptr;
  check(driver().stream_context(stream, &context),
        "find the stream's CUDA context (for a default stream, call cudaSetDevice on this thread first)");
  // Unlike its handle, a context's id is not used again after cudaDeviceReset.
  unsigned long long id = 0;
  check(driver().context_id(context, &id), "use the stream's CUDA context");
  // The map is never destroyed, since communicators may be closed while the process exits.
  static auto& devices = *new std::map<unsigned long long, std::unique_ptr<Device>>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Device>& device = devices[id];
  if (!device) device.reset(new Device(context));
  return *device;
}

Device::Device(Context context) : context_(context), id_(random_id()) {
  const CurrentContext current(context);
  int multiprocessors = 0;
  check(driver().context_device(&ordinal_), "find the GPU");
  check(driver().device_attribute(&multiprocessors, multiprocessor_count, ordinal_), "describe the GPU");
  max_blocks_ = 2 * multiprocessors;
  void* module = nullptr;
  check(driver().load_module(&module, kernel_image().data()),
        kernel_image().empty() ? "use the GPU, because Troupe was built without nvcc"
                               : "load Troupe's CUDA kernel");
  check(driver().find_function(&kernel_, module, "troupe_run_batch"), "load Troupe's CUDA kernel");
  sentinel_ = allocate_pinned(1);
  sentinel_id_ = allocation_id(sentinel_.get());
}

bool Device::owns(Address address) const {
  unsigned type = 0;
  unsigned is_managed = 0;
  int ordinal = -1;
  const std::array attributes{pointer_memory_type, pointer_is_managed, pointer_device_ordinal};
  std::array<void*, attributes.size()> values{&type, &is_managed, &ordinal};
  check(driver().pointer_attributes(attributes.size(), attributes.data(), values.data(), address),
        "find out where a buffer is");
  return is_managed != 0 || (type == device_memory && ordinal == ordinal_);
}

PinnedMemory Device::allocate_pinned(std::size_t bytes) {
  const std::size_t size = std::bit_ceil(std::max(bytes, min_pinned_bytes));
  const std::scoped_lock lock(mutex_);
  std::vector<PinnedMemory>& blocks = pool_[size];
  const auto find_unused = [&] { return std::ranges::find_if(blocks, is_unshared<std::byte>); };
  if (const auto unused = find_unused(); unused != blocks.end()) return *unused;
  forget_passed_jobs();
  if (const auto unused = find_unused(); unused != blocks.end()) return *unused;

  const CurrentContext current(context_);
  void* memory = nullptr;
  check(driver().allocate_pinned(&memory, size, portable_and_mapped), "allocate pinned memory");
  // Only `free_disposed_memory` frees a block.
  return blocks.emplace_back(static_cast<std::byte*>(memory), [](std::byte*) {});
}

void Device::track(std::shared_ptr<const StreamJob> job) {
  const std::scoped_lock lock(mutex_);
  jobs_.push_back(std::move(job));
}

void Device::launch(CudaStream stream, unsigned blocks, const Batch* batch, std::uint32_t number) const {
  std::array<void*, 2> arguments{static_cast<void*>(&batch), &number};
  check(driver().launch(kernel_, blocks, 1, 1, threads_per_block, 1, 1, 0, stream, arguments.data(), nullptr),
        "launch Troupe's CUDA kernel");
}

Status Device::import_memory(Address& address, const IpcHandle& handle) {
  const std::scoped_lock lock(imports_mutex_);
  auto known = std::ranges::find(imports_, handle, &Import::handle);
  if (known == imports_.end()) {
    if (const Status status = driver().import_memory(&address, handle, enable_peer_access)) return status;
    known = imports_.insert(known, {handle, address, 0});
  }
  ++known->users;
  address = known->address;
  return 0;
}

void Device::close_import(Address address) {
  const std::scoped_lock lock(imports_mutex_);
  const auto known = std::ranges::find(imports_, address, &Import::address);
  if (--known->users > 0) return;
  imports_.erase(known);
  driver().close_import(address);
}

void Device::dispose(std::function<void()> free_memory) noexcept {
  try {
    const std::scoped_lock lock(mutex_);
    disposed_.push_back(std::move(free_memory));
    if (allocation_id(sentinel_.get()) == sentinel_id_) free_disposed_memory();
  } catch (const std::exception& error) {
    log(LogLevel::info, error.what());
  }
}

void Device::forget_passed_jobs() {
  std::erase_if(jobs_, [](const auto& job) { return is_unshared(job) && !job->is_on_stream(); });
}

// The mutex keeps new jobs off the streams meanwhile.
void Device::free_disposed_memory() {
  forget_passed_jobs();
  if (!std::ranges::all_of(jobs_, &StreamJob::is_released)) return;
  const CurrentContext current(context_);
  for (const std::function<void()>& free_memory : std::exchange(disposed_, {})) free_memory();
  forget_passed_jobs();
  for (auto& [size, blocks] : pool_) {
    std::erase_if(blocks, [](const PinnedMemory& block) {
      return is_unshared(block) && driver().free_pinned(block.get()) == 0;
    });
  }
}

}  // namespace troupe::cuda
