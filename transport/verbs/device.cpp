#include "transport/verbs/device.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <cerrno>
#include <optional>

#include "platform/os/log.hpp"

namespace troupe::verbs {
namespace {

using Context = Owned<ibv_context, ibv_close_device>;

void prepare_for_forks() {
  static const int failure = ibv_is_fork_initialized() == IBV_FORK_DISABLED ? ibv_fork_init() : 0;
  if (failure != 0) {
    warn_unless_repeated(
        "RDMA is not safe across fork here, since the program registered memory before Troupe. "
        "Set RDMAV_FORK_SAFE=1");
  }
}

class DeviceList {
 public:
  DeviceList() {
    // On a host without RDMA, libibverbs may print a complaint when it starts, so do not start it there.
    if (access("/dev/infiniband", F_OK) != 0) return;
    prepare_for_forks();
    list_.reset(ibv_get_device_list(&count_));
    if (!list_ && errno != ENOSYS) throw system_failure("list the RDMA devices", errno);
  }

  [[nodiscard]] std::span<ibv_device*> all() const { return std::span(list_.get(), list_ ? count_ : 0); }

 private:
  Owned<ibv_device*, ibv_free_device_list> list_;
  int count_ = 0;
};

Context open_context(ibv_device* device) {
  Context context(ibv_open_device(device));
  const int cause = errno;
  if (!context) throw pinning_failure(fmt::format("open RDMA device {}", ibv_get_device_name(device)), cause);
  return context;
}

Owned<ibv_comp_channel, ibv_destroy_comp_channel> create_channel(ibv_context* context) {
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel(ibv_create_comp_channel(context));
  if (!channel) throw system_failure("make an RDMA completion channel", errno);
  return channel;
}

}  // namespace

Error pinning_failure(std::string_view doing, int error_number) {
  Error plain = system_failure(doing, error_number);
  rlimit limit{};
  if ((error_number != ENOMEM && error_number != EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
      limit.rlim_cur == RLIM_INFINITY) {
    return plain;
  }
  return {ErrorCode::system,
          fmt::format("{}. The memlock limit is {} bytes: raise it (ulimit -l unlimited, or in Docker "
                      "--ulimit memlock=-1)",
                      plain.what(), limit.rlim_cur)};
}

Device::Device(ibv_device* device)
    : context_(open_context(device)),
      channel_(create_channel(context_.get())),
      close_on_fork_{CloseOnFork(context_->cmd_fd), CloseOnFork(context_->async_fd),
                     CloseOnFork(channel_->fd)} {
  domain_.reset(ibv_alloc_pd(context_.get()));
  if (!domain_) throw system_failure("make an RDMA protection domain", errno);
  for (const int events : {context_->async_fd, channel_->fd})
    checked(fcntl(events, F_SETFL, O_NONBLOCK), "make an RDMA device's events non-blocking");
}

// With relaxed ordering, the adapter's writes to memory may pass each other, which some processors and
// hypervisors need for full speed. Troupe reads data only after a completion, which cannot pass them. A
// device or kernel that lacks the option ignores it.
MemoryRegistration Device::register_memory(std::span<std::byte> memory, unsigned access) const {
  MemoryRegistration registration(
      ibv_reg_mr(domain(), memory.data(), memory.size(), access | IBV_ACCESS_RELAXED_ORDERING));
  const int cause = errno;
  if (!registration) throw pinning_failure(fmt::format("register {} bytes for RDMA", memory.size()), cause);
  return registration;
}

std::vector<std::shared_ptr<Device>> open_devices(const std::function<bool(const std::string&)>& wanted) {
  std::vector<std::shared_ptr<Device>> opened;
  std::optional<Error> failure;
  const DeviceList devices;
  for (ibv_device* device : devices.all()) {
    // Other kinds of device, such as iWARP, cannot be connected just by exchanging addresses.
    if (device->transport_type != IBV_TRANSPORT_IB || (wanted && !wanted(ibv_get_device_name(device))))
      continue;
    try {
      opened.push_back(std::make_shared<Device>(device));
    } catch (const Error& error) {
      failure = error;  // a container may see devices that it cannot open
    }
  }
  if (opened.empty() && failure) throw Error(*failure);
  return opened;
}

}  // namespace troupe::verbs
