#include "transport/sockets/interfaces.hpp"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <map>
#include <memory>
#include <set>

#include "platform/os/system.hpp"

namespace troupe {
namespace {

using InterfaceList = std::unique_ptr<ifaddrs, void (*)(ifaddrs*)>;

InterfaceList ask_for_interfaces() {
  ifaddrs* first = nullptr;
  return {getifaddrs(&first) == 0 ? first : nullptr, freeifaddrs};
}

// The kernel sets IFF_RUNNING up to a second after the carrier appears, and some sandboxes never set
// IFF_LOWER_UP, so either will do. The header that defines the second clashes with <net/if.h>.
bool is_up_with_carrier(const ifaddrs& entry) {
  constexpr unsigned lower_up = 1U << 16;
  return (entry.ifa_flags & IFF_UP) != 0 && (entry.ifa_flags & (IFF_RUNNING | lower_up)) != 0;
}

int prefix_length(const sockaddr* mask, int family) {
  if (mask == nullptr) return 0;
  if (family == AF_INET) return std::popcount(reinterpret_cast<const sockaddr_in*>(mask)->sin_addr.s_addr);
  int bits = 0;
  for (const std::uint8_t byte : reinterpret_cast<const sockaddr_in6*>(mask)->sin6_addr.s6_addr)
    bits += std::popcount(byte);
  return bits;
}

struct InterfaceAddress {
  std::string interface;
  int family;
  std::string text;
  int prefix;
  bool has_carrier;
};

std::vector<InterfaceAddress> list_addresses(bool even_if_down = false) {
  const InterfaceList list = ask_for_interfaces();
  std::vector<InterfaceAddress> found;
  for (const ifaddrs* entry = list.get(); entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_LOOPBACK) != 0) continue;
    if ((entry->ifa_flags & IFF_UP) == 0 && !even_if_down) continue;
    const int family = entry->ifa_addr->sa_family;
    const socklen_t length = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(entry->ifa_addr, length, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0)
      continue;
    const bool link_local = std::ranges::count(text, '%') > 0;
    if (link_local) continue;
    // An alias such as "eth0:1" is a label on an address of eth0, and not an interface of its own.
    const std::string label = entry->ifa_name;
    found.push_back({label.substr(0, label.find(':')), family, text.data(),
                     prefix_length(entry->ifa_netmask, family), is_up_with_carrier(*entry)});
  }
  return found;
}

// /sys/class/net would show the interfaces of whichever network namespace mounted it, so ask a socket.
int reported_megabits(const std::string& interface) {
  const FileDescriptor probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ethtool_cmd link{};
  link.cmd = ETHTOOL_GSET;
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = reinterpret_cast<char*>(&link);
  if (ioctl(probe.get(), SIOCETHTOOL, &request) != 0) return 0;
  // Drivers report an unknown speed as all ones, in 16 or 32 bits.
  const std::uint32_t speed = ethtool_cmd_speed(&link);
  return speed == UINT16_MAX || speed > INT_MAX ? 0 : static_cast<int>(speed);
}

bool is_allowed_interface(std::string_view name, const std::vector<std::string>& patterns) {
  return patterns.empty() || std::ranges::any_of(patterns, [&](std::string_view pattern) {
           return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1))
                                         : name == pattern;
         });
}

// Every rank gets every other rank's list, and a container host can have hundreds of addresses. This keeps
// the main addresses, then those of the fastest interfaces.
std::vector<InterfaceInfo> shortlist(std::vector<InterfaceInfo> all, const std::vector<std::string>& main) {
  constexpr std::size_t max_addresses = 32;
  constexpr int max_per_interface_and_family = 2;
  std::ranges::stable_sort(all, std::greater(), [&](const InterfaceInfo& each) {
    return std::pair(std::ranges::count(main, each.ip) > 0, each.megabits);
  });
  std::vector<InterfaceInfo> kept;
  std::map<std::pair<std::string, bool>, int> counts;
  for (InterfaceInfo& each : all) {
    const bool is_v6 = each.ip.find(':') != std::string::npos;
    if (kept.size() < max_addresses && ++counts[{each.name, is_v6}] <= max_per_interface_and_family)
      kept.push_back(std::move(each));
  }
  return kept;
}

}  // namespace

std::vector<std::string> external_addresses() {
  std::vector<std::string> addresses;
  for (const InterfaceAddress& address : list_addresses()) addresses.push_back(address.text);
  return addresses;
}

bool names_this_host(const std::string& host) {
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, nullptr, &first) != 0) return false;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const FileDescriptor probe(socket(entry->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (bind(probe.get(), entry->ai_addr, entry->ai_addrlen) == 0) return true;
  }
  return false;
}

std::vector<std::string> with_other_family(const std::string& address) {
  const std::vector<InterfaceAddress> all = list_addresses();
  const auto own = std::ranges::find(all, address, &InterfaceAddress::text);
  if (own == all.end()) return {address};
  const auto other = std::ranges::find_if(all, [&](const InterfaceAddress& each) {
    return each.interface == own->interface && each.family != own->family;
  });
  if (other == all.end()) return {address};
  return {address, other->text};
}

std::vector<InterfaceInfo> usable_interfaces(const Settings& settings) {
  std::vector<InterfaceInfo> usable;
  std::vector<InterfaceInfo> link_local;
  std::set<std::string> others;
  std::map<std::string, int> speeds;
  for (const InterfaceAddress& each : list_addresses()) {
    if (!each.has_carrier) continue;
    if (each.text.starts_with("169.254.")) {
      if (std::ranges::count(settings.interfaces, each.interface) > 0)
        link_local.push_back({each.interface, each.text, each.prefix, reported_megabits(each.interface)});
      continue;
    }
    if (!is_allowed_interface(each.interface, settings.interfaces)) {
      others.insert(each.interface);
      continue;
    }
    if (!speeds.contains(each.interface)) speeds[each.interface] = reported_megabits(each.interface);
    usable.push_back({each.interface, each.text, each.prefix, speeds[each.interface]});
  }
  if (usable.empty()) usable = std::move(link_local);
  if (usable.empty() && !settings.interfaces.empty()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("finds no interface for {}={} that is up and has an address which "
                            "other hosts can reach. This host has {}",
                            settings.interfaces_variable, fmt::join(settings.interfaces, ","),
                            others.empty() ? "none" : fmt::to_string(fmt::join(others, ", "))));
  }
  return usable;
}

void describe_interfaces(PeerAddress& address, const Settings& settings) {
  if (!address.ips.empty() && (address.ips[0] == "::1" || address.ips[0].starts_with("127."))) return;
  address.interfaces = shortlist(usable_interfaces(settings), address.ips);
  address.restricted = !settings.interfaces.empty();
  if (!address.restricted) return;
  std::erase_if(address.ips, [&](const std::string& ip) {
    return std::ranges::count(address.interfaces, ip, &InterfaceInfo::ip) == 0;
  });
  if (!address.ips.empty()) return;
  // Which of the allowed addresses a peer can reach is not known here, so offer them all.
  for (const InterfaceInfo& each : address.interfaces) address.ips.push_back(each.ip);
}

std::string interface_with_address(const std::string& ip) {
  const std::vector<InterfaceAddress> all = list_addresses(true);
  const auto found = std::ranges::find(all, ip, &InterfaceAddress::text);
  return found == all.end() ? "" : found->interface;
}

bool is_interface_up(const std::string& name) {
  const InterfaceList list = ask_for_interfaces();
  for (const ifaddrs* entry = list.get(); entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_name == name) return is_up_with_carrier(*entry);
  }
  return false;
}

}  // namespace troupe
