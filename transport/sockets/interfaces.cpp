#include "transport/sockets/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <memory>

#include "platform/os/system.hpp"

namespace troupe {
namespace {

struct InterfaceAddress {
  std::string interface;
  int family;
  std::string text;
};

std::vector<InterfaceAddress> list_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<InterfaceAddress> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
    const int family = entry->ifa_addr->sa_family;
    const socklen_t length = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(entry->ifa_addr, length, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0)
      continue;
    const bool link_local = std::ranges::count(text, '%') > 0;
    if (!link_local) found.push_back({entry->ifa_name, family, text.data()});
  }
  return found;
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

}  // namespace troupe
