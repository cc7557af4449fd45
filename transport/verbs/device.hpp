// RDMA devices, and the memory that is registered with them.
#pragma once

#include <infiniband/verbs.h>
#include <unistd.h>

#include <map>
#include <memory>

#include "platform/os/window_memory.hpp"
#include "transport/verbs/address.hpp"

namespace troupe::verbs {

/// A forked child's handles name its parent's objects, so it leaves them alone.
template <auto Free>
struct FreeInCreator {
  void operator()(auto* object) const {
    if (getpid() == maker) Free(object);
  }
  pid_t maker = getpid();
};

template <class T, auto Free>
using Owned = std::unique_ptr<T, FreeInCreator<Free>>;

/// As `system_failure`, for a call that pins memory: it names the memlock limit if that may be the cause.
Error pinning_failure(std::string_view doing, int error_number);

/// The ports of every device that can make reliable connections. Empty on a host with none.
std::vector<Port> list_ports();

/// Registered memory. It keeps the memory and the device for as long as it lives.
struct MemoryRegion {
  [[nodiscard]] bool holds(const std::byte* data, std::size_t bytes) const;
  /// Both are 0 for an empty region.
  [[nodiscard]] std::uint32_t local_key() const { return handle ? handle->lkey : 0; }
  [[nodiscard]] std::uint32_t remote_key() const { return handle ? handle->rkey : 0; }

  std::shared_ptr<const void> device;
  std::shared_ptr<const void> owner;
  std::span<std::byte> memory;
  Owned<ibv_mr, ibv_dereg_mr> handle;
};

class Device : public std::enable_shared_from_this<Device> {
 public:
  explicit Device(const std::string& name);

  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }

  MemoryRegion register_memory(std::span<std::byte> memory, std::shared_ptr<const void> owner,
                               unsigned access);
  /// One region for a window, however many links ask.
  std::shared_ptr<const MemoryRegion> register_memory(const std::shared_ptr<WindowMemory>& window);

 private:
  Owned<ibv_context, ibv_close_device> context_;
  CloseOnFork hidden_;
  Owned<ibv_pd, ibv_dealloc_pd> domain_;
  /// Never by address, which a later window may have too. A live region keeps its key from being reused.
  std::map<const WindowMemory*, std::weak_ptr<const MemoryRegion>> windows_;
};

}  // namespace troupe::verbs
