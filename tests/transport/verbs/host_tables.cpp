#include "tests/transport/verbs/host_tables.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <gtest/gtest.h>

namespace troupe::test {

using enum GidKind;

RdmaAddress entry(int index, const std::string& text, GidKind kind) {
  RdmaAddress address{.index = index, .kind = kind};
  const std::size_t slash = text.find('/');
  const bool ipv4 = text.find(':') == std::string::npos;
  const std::string ip = (ipv4 ? "::ffff:" : "") + text.substr(0, slash);
  EXPECT_EQ(inet_pton(AF_INET6, ip.c_str(), address.gid.data()), 1) << text;
  if (slash != std::string::npos) address.prefix = std::stoi(text.substr(slash + 1)) + (ipv4 ? 96 : 0);
  return address;
}

RdmaPort ib_port(int host, int nic, int gigabits, int numa_node) {
  return {.device = fmt::format("mlx5_{}", nic),
          .addresses = {entry(0, fmt::format("fe80::{}:{}/64", host, nic), infiniband)},
          .lid = static_cast<std::uint16_t>(100 * host + nic),
          .manager_lid = 1,
          .megabits = 1000 * gigabits,
          .mtu = 4096,
          .numa_node = numa_node};
}

RdmaPort roce_port(int host, int nic, int gigabits, const Names& ips, int numa_node) {
  RdmaPort port{.device = fmt::format("mlx5_{}", nic), .megabits = 1000 * gigabits, .numa_node = numa_node};
  Names all{fmt::format("fe80::{}:{}/64", host, nic)};
  all.insert(all.end(), ips.begin(), ips.end());
  for (const std::string& ip : all) {
    for (const GidKind kind : {roce_v1, roce_v2})
      port.addresses.push_back(entry(static_cast<int>(port.addresses.size()), ip, kind));
  }
  return port;
}

Host eight_rails(int host) {
  Host ports;
  for (int nic = 0; nic < 8; ++nic) ports.push_back(ib_port(host, nic, 400, nic / 4));
  return ports;
}

Host several_fabrics(int host) {
  Host ports{roce_port(host, 0, 25, {fmt::format("192.0.2.{}/24", host)}, 0),
             ib_port(host, 1, 100, 0),
             ib_port(host, 2, 400, 0),
             ib_port(host, 3, 400, 1),
             roce_port(host, 4, 400, {fmt::format("198.51.100.{}/24", host)}, 1),
             ib_port(host, 5, 0, 1),
             roce_port(host, 6, 800, {}, 1)};
  ports[1].manager_lid = 7;
  ports[5].active = false;
  return ports;
}

}  // namespace troupe::test
