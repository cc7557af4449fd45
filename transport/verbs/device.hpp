// Owners for libibverbs objects: RDMA devices, and the memory that is registered with them.
#pragma once

#include <infiniband/verbs.h>
#include <unistd.h>

#include <map>
#include <memory>

#include "platform/os/window_memory.hpp"
#include "transport/verbs/address.hpp"

namespace troupe::verbs {

/// A deleter that frees the object only in the process that created it. In a forked child the handle still
/// refers to the parent's object, which the child must leave alone.
template <auto Free>
struct FreeInCreator {
  void operator()(auto* object) const {
    if (getpid() == creator) Free(object);
  }
  pid_t creator = getpid();
};

template <class T, auto Free>
using Owned = std::unique_ptr<T, FreeInCreator<Free>>;

/// Makes the Error for a failed call that pins memory. `doing` says what was attempted, such as "make an RDMA
/// queue pair", and `error_number` is the errno. The text includes advice on the memlock limit if that may be
/// the cause.
Error pinning_failure(std::string_view doing, int error_number);

/// The ports of every InfiniBand or RoCE device. Empty on a host with none.
std::vector<DevicePort> list_ports();

/// Memory that is registered with a device. The region keeps the device and the memory's owner alive.
struct MemoryRegion {
  /// Whether the range lies wholly inside the region.
  [[nodiscard]] bool holds(const std::byte* data, std::size_t bytes) const;
  /// The keys with which this process and the peer name the region in work requests. Both are 0 if the region
  /// has no bytes.
  [[nodiscard]] std::uint32_t local_key() const { return handle ? handle->lkey : 0; }
  [[nodiscard]] std::uint32_t remote_key() const { return handle ? handle->rkey : 0; }

  std::shared_ptr<const void> device;
  std::shared_ptr<const void> owner;
  std::span<std::byte> memory;
  Owned<ibv_mr, ibv_dereg_mr> handle;
};

/// An open RDMA device with one protection domain, which all of a rank's connections through that device
/// share. It must be owned by a shared_ptr.
class Device : public std::enable_shared_from_this<Device> {
 public:
  explicit Device(const std::string& name);

  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }

  /// Pins the memory, and throws if it cannot. `owner` keeps the memory alive. `access` is a set of
  /// IBV_ACCESS_ flags.
  MemoryRegion register_memory(std::span<std::byte> memory, std::shared_ptr<const void> owner,
                               unsigned access);
  /// Registers a window (memory that the rank has allocated for its peers to access directly) for remote
  /// reads and writes. Repeated calls for one window share one region, for as long as any caller holds it.
  std::shared_ptr<const MemoryRegion> register_memory(const std::shared_ptr<WindowMemory>& window);

 private:
  Owned<ibv_context, ibv_close_device> context_;
  /// Closes the device's descriptor in a forked child.
  CloseOnFork close_on_fork_;
  Owned<ibv_pd, ibv_dealloc_pd> domain_;
  /// Keyed by the window object and not by the memory's address, which a later window may reuse. A live
  /// region keeps its window object alive, so its key cannot be reused.
  std::map<const WindowMemory*, std::weak_ptr<const MemoryRegion>> windows_;
};

/// Opens every InfiniBand or RoCE device. It returns none on a host that has none, and throws only if the
/// host has some and none of them can be opened.
std::vector<std::shared_ptr<Device>> open_devices();

}  // namespace troupe::verbs
