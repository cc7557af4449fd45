// Owners for libibverbs objects: RDMA devices, and the memory that is registered with them.
#pragma once

#include <infiniband/verbs.h>
#include <unistd.h>

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "platform/os/system.hpp"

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

/// A registration with a device. It must not outlive the device.
using MemoryRegistration = Owned<ibv_mr, ibv_dereg_mr>;

/// An open RDMA device with one protection domain and one completion channel, which all of a process's queue
/// pairs on that device share.
class Device {
 public:
  explicit Device(ibv_device* device);

  [[nodiscard]] std::string name() const { return ibv_get_device_name(context_->device); }
  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }
  /// Its descriptor is non-blocking, as is the context's `async_fd`.
  [[nodiscard]] ibv_comp_channel* channel() const { return channel_.get(); }

  /// Pins the memory, and throws if it cannot. `access` is a set of IBV_ACCESS_ flags.
  [[nodiscard]] MemoryRegistration register_memory(std::span<std::byte> memory, unsigned access) const;

 private:
  Owned<ibv_context, ibv_close_device> context_;
  Owned<ibv_pd, ibv_dealloc_pd> domain_;
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  /// These close the device's descriptors in a forked child.
  std::array<CloseOnFork, 3> close_on_fork_;
};

/// Opens every InfiniBand or RoCE device, or those whose names are `wanted`. It returns none on a host that
/// has none, and throws only if there are some and none of them can be opened.
std::vector<std::shared_ptr<Device>> open_devices(const std::function<bool(const std::string&)>& wanted = {});

}  // namespace troupe::verbs
