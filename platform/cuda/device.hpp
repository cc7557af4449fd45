// What Troupe keeps for one CUDA context, which in most programs is the same as one GPU: its kernel, a pool
// of pinned memory, and the jobs that are on its streams.
//
// Only the program's threads may use a Device. The event loop must never call the driver, because a thread
// that is in `cudaFree` blocks the driver for all others until every stream is idle, and the streams may be
// waiting for the loop.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "platform/cuda/batch.hpp"
#include "platform/cuda/driver.hpp"

namespace troupe::cuda {

class StreamJob;

/// Host memory that the GPU can reach at the same address. It is free for reuse once the last copy of the
/// pointer is gone, which may happen on any thread.
using PinnedMemory = std::shared_ptr<std::byte>;

/// Safe on several threads. A Device lasts until the process ends.
class Device {
 public:
  /// Returns the device of the stream's context, and loads the kernel if it is the first use.
  static Device& of(CudaStream stream);

  /// A random number, by which ranks find out whether they share this object.
  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] Context context() const { return context_; }
  /// The number of thread blocks that fill the GPU.
  [[nodiscard]] unsigned max_blocks() const { return max_blocks_; }
  /// Whether the address is in this GPU's memory, or in managed memory.
  [[nodiscard]] bool owns(Address address) const;

  PinnedMemory allocate_pinned(std::size_t bytes);
  /// Keeps the job's memory from being reused until its stream has passed it.
  void track(std::shared_ptr<const StreamJob> job);
  /// Puts a launch of the kernel on the stream. The context must be current.
  void launch(CudaStream stream, unsigned blocks, const Batch* batch, std::uint32_t number) const;

  // These map and unmap another process's memory, and need the context to be current. Each of this context's
  // ranks may ask for the same memory, which the driver can refuse to map twice.
  Status import_memory(Address& address, const IpcHandle& handle);
  void close_import(Address address);

  /// Runs `free_memory` with the context current, and shrinks the pool. Freeing memory waits for every
  /// stream, so if one may be waiting for a rank, this is put off until a later `dispose`.
  void dispose(std::function<void()> free_memory) noexcept;

 private:
  explicit Device(Context context);
  void forget_passed_jobs();
  void free_disposed_memory();

  Context context_;
  std::uint64_t id_;
  int ordinal_ = 0;
  unsigned max_blocks_ = 0;
  void* kernel_ = nullptr;
  /// Shows whether the program has destroyed the context, which frees this and all the other memory.
  PinnedMemory sentinel_;
  unsigned long long sentinel_id_ = 0;

  std::mutex mutex_;
  /// By size, which is a power of two. A block is in use while another pointer to it exists.
  std::map<std::size_t, std::vector<PinnedMemory>> pool_;
  std::vector<std::shared_ptr<const StreamJob>> jobs_;
  std::vector<std::function<void()>> disposed_;

  struct Import {
    IpcHandle handle;
    Address address;
    int users;
  };
  /// `dispose` holds `mutex_` while it closes imports.
  std::mutex imports_mutex_;
  std::vector<Import> imports_;
};

/// The compiled form of kernel.cu. It is empty if the build had no CUDA compiler.
std::string_view kernel_image();

}  // namespace troupe::cuda
