#include "transport/verbs/device.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <cerrno>

namespace troupe::verbs {
namespace {

using Context = Owned<ibv_context, ibv_close_device>;

// A connection's address vector has only one byte for the GID's index.
constexpr int max_gids = 256;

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

Context open_named(const std::string& name) {
  const DeviceList devices;
  for (ibv_device* device : devices.all()) {
    if (name == ibv_get_device_name(device)) return open_context(device);
  }
  throw system_failure("open RDMA device " + name, ENODEV);
}

std::vector<GidEntry> read_gids(ibv_context* context, int port, int table_length) {
  std::vector<GidEntry> entries;
  for (int index = 0; index < std::min(table_length, max_gids); ++index) {
    ibv_gid_entry found{};
    if (ibv_query_gid_ex(context, port, index, &found, 0) != 0) continue;  // an unused entry
    GidEntry& entry = entries.emplace_back(GidEntry{index, std::to_array(found.gid.raw)});
    if (found.gid_type == IBV_GID_TYPE_IB) entry.kind = GidKind::infiniband;
    if (found.gid_type == IBV_GID_TYPE_ROCE_V1) entry.kind = GidKind::roce_v1;
  }
  return entries;
}

void add_ports(ibv_device* device, std::vector<DevicePort>& ports) {
  const Context context = open_context(device);
  ibv_device_attr attributes{};
  if (const int failure = ibv_query_device(context.get(), &attributes))
    throw system_failure("query an RDMA device", failure);
  for (int number = 1; number <= attributes.phys_port_cnt; ++number) {
    ibv_port_attr port{};
    if (const int failure = ibv_query_port(context.get(), static_cast<std::uint8_t>(number), &port))
      throw system_failure("query an RDMA port", failure);
    ports.push_back({.device = ibv_get_device_name(device),
                     .number = number,
                     .active = port.state == IBV_PORT_ACTIVE,
                     .gids = read_gids(context.get(), number, port.gid_tbl_len),
                     .lid = port.lid,
                     .needs_gid = (port.flags & IBV_QPF_GRH_REQUIRED) != 0,
                     .limits = {port.active_mtu, port.max_msg_sz, attributes.max_qp_wr, attributes.max_cqe,
                                attributes.max_qp_rd_atom, attributes.max_qp_init_rd_atom}});
  }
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

std::vector<DevicePort> list_ports() {
  std::vector<DevicePort> ports;
  std::optional<Error> open_failure;
  const DeviceList devices;
  for (ibv_device* device : devices.all()) {
    // Other kinds of device, such as iWARP, cannot be connected just by exchanging addresses.
    if (device->transport_type != IBV_TRANSPORT_IB) continue;
    try {
      add_ports(device, ports);
    } catch (const Error& error) {
      open_failure = error;  // a container may see devices that it cannot open
    }
  }
  if (ports.empty() && open_failure) throw Error(*open_failure);
  return ports;
}

std::vector<std::shared_ptr<Device>> open_devices() {
  std::vector<std::shared_ptr<Device>> opened;
  const DeviceList devices;
  for (ibv_device* device : devices.all()) {
    if (device->transport_type == IBV_TRANSPORT_IB)
      opened.push_back(std::make_shared<Device>(ibv_get_device_name(device)));
  }
  return opened;
}

bool MemoryRegion::holds(const std::byte* data, std::size_t bytes) const {
  const auto offset =
      reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(memory.data());
  return offset <= memory.size() && bytes <= memory.size() - offset;
}

Device::Device(const std::string& name)
    : context_(open_named(name)), close_on_fork_(context_->cmd_fd), domain_(ibv_alloc_pd(context_.get())) {
  if (!domain_) throw system_failure("make an RDMA protection domain", errno);
}

MemoryRegion Device::register_memory(std::span<std::byte> memory, std::shared_ptr<const void> owner,
                                     unsigned access) {
  MemoryRegion region{shared_from_this(), std::move(owner), memory, nullptr};
  if (memory.empty()) return region;
  region.handle.reset(ibv_reg_mr(domain(), memory.data(), memory.size(), access));
  const int cause = errno;
  if (!region.handle) throw pinning_failure(fmt::format("register {} bytes for RDMA", memory.size()), cause);
  return region;
}

std::shared_ptr<const MemoryRegion> Device::register_memory(const std::shared_ptr<WindowMemory>& window) {
  std::erase_if(windows_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const MemoryRegion>& known = windows_[window.get()];
  std::shared_ptr<const MemoryRegion> region = known.lock();
  if (!region) {
    known = region = std::make_shared<MemoryRegion>(
        register_memory({window->data(), window->bytes()}, window,
                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ));
  }
  return region;
}

}  // namespace troupe::verbs
