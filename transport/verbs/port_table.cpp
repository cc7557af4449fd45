#include "transport/verbs/port_table.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <ifaddrs.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>

#include "platform/os/log.hpp"
#include "platform/os/system.hpp"
#include "transport/verbs/device.hpp"
#include "transport/verbs/port_choice.hpp"

namespace troupe::verbs {
namespace {

// The number at the start of one of the device's files in sysfs.
int read_device_number(ibv_context* context, const std::string& file, int otherwise) {
  std::ifstream stream(fmt::format("{}/{}", std::string_view(context->device->ibdev_path), file));
  int number = 0;
  return stream >> number ? number : otherwise;
}

int read_port_megabits(ibv_context* context, int number, const ibv_port_attr& port) {
  constexpr unsigned ndr = 128;
  const int megabits = port_megabits(port.active_width, port.active_speed);
  if (port.active_speed != ndr) return megabits;
  // The field has no room for a lane that is faster than NDR. Sysfs gives the true rate, in Gbit/s.
  return std::max(megabits, 1000 * read_device_number(context, fmt::format("ports/{}/rate", number), 0));
}

Gid as_gid(const sockaddr& address, int family) {
  Gid gid{};
  if (family == AF_INET6) {
    std::memcpy(gid.data(), &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr, sizeof(in6_addr));
  } else {
    gid[10] = gid[11] = 0xff;
    std::memcpy(&gid[12], &reinterpret_cast<const sockaddr_in&>(address).sin_addr, sizeof(in_addr));
  }
  return gid;
}

// The length of the subnet's prefix, counted in a GID's bits, for each IP address of this network namespace.
std::map<Gid, int> read_ip_prefixes() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::map<Gid, int> prefixes;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_netmask == nullptr) continue;
    const int family = entry->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    const Gid mask = as_gid(*entry->ifa_netmask, family);
    int bits = family == AF_INET ? ipv4_prefix : 0;
    for (const std::uint8_t byte : std::span(mask).subspan(bits / 8)) bits += std::popcount(byte);
    prefixes[as_gid(*entry->ifa_addr, family)] = bits;
  }
  return prefixes;
}

std::vector<RdmaAddress> read_addresses(ibv_context* context, int number, int table_length) {
  // A queue pair's address vector has only one byte for the GID's index.
  constexpr int max_entries = 256;
  std::vector<RdmaAddress> addresses;
  for (int index = 0; index < std::min(table_length, max_entries); ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context, number, index, &entry, 0) != 0) continue;  // an unused entry
    RdmaAddress address{index, std::to_array(entry.gid.raw)};
    if (entry.gid_type == IBV_GID_TYPE_ROCE_V1) address.kind = GidKind::roce_v1;
    if (entry.gid_type == IBV_GID_TYPE_IB) {
      // An unused entry of an InfiniBand port may hold the subnet's prefix with no serial number.
      if (entry.gid.global.interface_id == 0) continue;
      address.kind = GidKind::infiniband;
      address.prefix = infiniband_prefix;
    }
    addresses.push_back(address);
  }
  return addresses;
}

// Each entry costs a read of sysfs, and nearly all of a table is empty. Subnet managers fill it from the
// front, in blocks of 32, so a gap as long as a block is taken for the end.
std::vector<std::uint16_t> read_partitions(ibv_context* context, int number, std::size_t table_length) {
  constexpr std::size_t block = 32;
  std::vector<std::uint16_t> keys;
  for (std::size_t index = 0; index < std::min({table_length, max_partitions, keys.size() + block});
       ++index) {
    __be16 key = 0;
    if (ibv_query_pkey(context, static_cast<std::uint8_t>(number), static_cast<int>(index), &key) != 0) {
      // Without a readable table, the first entry is the best guess, and the trial shows whether it works.
      if (index == 0) return RdmaPort().partitions;
      break;
    }
    if ((ntohs(key) & partition_bits) == 0) continue;
    keys.resize(index);
    keys.push_back(ntohs(key));
  }
  return keys;
}

RdmaPort read_port(ibv_context* context, int number) {
  const std::string device = ibv_get_device_name(context->device);
  ibv_port_attr found{};
  if (const int failure = ibv_query_port(context, static_cast<std::uint8_t>(number), &found))
    throw system_failure(fmt::format("query RDMA port {}:{}", device, number), failure);
  RdmaPort port{.device = device,
                .number = number,
                .active = found.state == IBV_PORT_ACTIVE,
                .addresses = read_addresses(context, number, found.gid_tbl_len),
                .needs_gid = (found.flags & IBV_QPF_GRH_REQUIRED) != 0,
                .mtu = 128 << std::clamp<int>(found.active_mtu, IBV_MTU_256, IBV_MTU_4096)};
  // A port that is down reports a default speed, which says nothing about its link.
  if (port.active) port.megabits = read_port_megabits(context, number, found);
  if (port.active && found.link_layer != IBV_LINK_LAYER_ETHERNET) {
    port.partitions = read_partitions(context, number, found.pkey_tbl_len);
    port.lid = found.lid;
    port.manager_lid = found.sm_lid;
  }
  return port;
}

}  // namespace

int port_megabits(unsigned width, unsigned speed) {
  // Each code has one bit set. The speeds are those of SDR, DDR, QDR, FDR10, FDR, EDR, HDR, NDR and XDR.
  constexpr std::array lanes{1, 4, 8, 12, 2};
  constexpr std::array lane_megabits{2'500, 5'000, 10'000, 10'000, 14'000, 25'000, 50'000, 100'000, 200'000};
  const auto look_up = [](std::span<const int> table, unsigned code) {
    const auto bit = static_cast<std::size_t>(std::countr_zero(code));
    return std::has_single_bit(code) && bit < table.size() ? table[bit] : 0;
  };
  return look_up(lanes, width) * look_up(lane_megabits, speed);
}

std::vector<RdmaPort> read_ports(ibv_context* context) {
  ibv_device_attr device{};
  if (const int failure = ibv_query_device(context, &device))
    throw system_failure(fmt::format("query RDMA device {}", ibv_get_device_name(context->device)), failure);
  const int numa_node = read_device_number(context, "device/numa_node", -1);
  const std::map<Gid, int> prefixes = read_ip_prefixes();
  std::vector<RdmaPort> ports;
  for (int number = 1; number <= device.phys_port_cnt; ++number) {
    RdmaPort& port = ports.emplace_back(read_port(context, number));
    port.numa_node = numa_node;
    for (RdmaAddress& address : port.addresses) {
      const auto known = prefixes.find(address.gid);
      if (address.kind != GidKind::infiniband && known != prefixes.end()) address.prefix = known->second;
    }
  }
  return ports;
}

std::vector<RdmaPort> read_host_ports() {
  std::vector<RdmaPort> ports;
  for (const std::shared_ptr<Device>& device : open_devices()) {
    try {
      std::ranges::move(read_ports(device->context()), std::back_inserter(ports));
    } catch (const Error& error) {
      log(LogLevel::warn, error.what());
    }
  }
  return ports;
}

}  // namespace troupe::verbs
