#include "transport/verbs/gid.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>

namespace troupe::verbs {
namespace {

constexpr std::size_t ipv4_start = ipv4_prefix / 8;

}  // namespace

bool is_ipv4(const Gid& gid) {
  constexpr std::array<std::uint8_t, ipv4_start> prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(prefix.begin(), prefix.end(), gid.begin());
}

bool is_link_local(const Gid& gid) {
  if (is_ipv4(gid)) return gid[ipv4_start] == 169 && gid[ipv4_start + 1] == 254;
  return gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80;
}

Reach reach_of(const RdmaAddress& address) {
  if (address.kind == GidKind::roce_v1) return Reach::roce_v1;
  // InfiniBand's default prefix is fe80::/64 too, but there it spans a whole fabric.
  return address.kind == GidKind::roce_v2 && is_link_local(address.gid) ? Reach::link_local : Reach::routable;
}

int common_bits(const Gid& left, const Gid& right) {
  const auto [left_byte, right_byte] = std::ranges::mismatch(left, right);
  const int equal_bits = 8 * static_cast<int>(left_byte - left.begin());
  return left_byte == left.end()
             ? equal_bits
             : equal_bits + std::countl_zero(static_cast<std::uint8_t>(*left_byte ^ *right_byte));
}

std::string describe(const Gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool short_form = is_ipv4(gid);
  inet_ntop(short_form ? AF_INET : AF_INET6, &gid[short_form ? ipv4_start : 0], text.data(), text.size());
  return text.data();
}

std::string_view name_of(GidKind kind) {
  if (kind == GidKind::infiniband) return "InfiniBand";
  return kind == GidKind::roce_v1 ? "RoCE v1" : "RoCE v2";
}

}  // namespace troupe::verbs
