#include "transport/sockets/paths.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "transport/sockets/socket.hpp"

namespace troupe {
namespace {

// An address of each of the two hosts, on a common subnet.
struct InterfacePair {
  const InterfaceInfo* own;
  const InterfaceInfo* peer;
};

// An address as 4 or 16 bytes. It is empty if the text is not an address.
std::vector<unsigned char> address_bytes(const std::string& ip) {
  const std::optional<asio::ip::address> address = parse_ip_address(ip);
  if (!address) return {};
  const auto copy = [](const auto& bytes) { return std::vector<unsigned char>(bytes.begin(), bytes.end()); };
  return address->is_v4() ? copy(address->to_v4().to_bytes()) : copy(address->to_v6().to_bytes());
}

// Each address must be in the other's subnet, or the replies would take another way.
bool share_subnet(const InterfaceInfo& one, const InterfaceInfo& other) {
  const std::vector<unsigned char> left = address_bytes(one.ip);
  const std::vector<unsigned char> right = address_bytes(other.ip);
  const int prefix = std::max(one.prefix, other.prefix);
  if (left.size() != right.size() || prefix <= 0 || prefix > 8 * std::ssize(left)) return false;
  for (int bit = 0; bit < prefix; ++bit) {
    if (((left[bit / 8] ^ right[bit / 8]) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return true;
}

const InterfaceInfo* find_address(const PeerAddress& host, const std::string& ip) {
  const auto found = std::ranges::find(host.interfaces, ip, &InterfaceInfo::ip);
  return found == host.interfaces.end() ? nullptr : &*found;
}

bool is_main_address(const PeerAddress& host, const InterfaceInfo& address) {
  return std::ranges::count(host.ips, address.ip) > 0;
}

int pair_megabits(const InterfacePair& pair) {
  if (pair.own == nullptr || pair.peer == nullptr) return 0;
  return std::max(0, std::min(pair.own->megabits, pair.peer->megabits));
}

// Lists the pairs in an order that both ends agree on: the fastest first, then IPv4 before IPv6, then by the
// lower rank's list. An address that both hosts have, such as docker0's, leads each host to itself.
std::vector<InterfacePair> candidate_pairs(const PeerAddress& own, const PeerAddress& peer,
                                           bool is_lower_rank) {
  std::vector<InterfacePair> pairs;
  const PeerAddress& lower = is_lower_rank ? own : peer;
  const PeerAddress& higher = is_lower_rank ? peer : own;
  for (const InterfaceInfo& low : lower.interfaces) {
    if (find_address(higher, low.ip) != nullptr) continue;
    for (const InterfaceInfo& high : higher.interfaces) {
      if (share_subnet(low, high) && find_address(lower, high.ip) == nullptr)
        pairs.push_back(is_lower_rank ? InterfacePair{&low, &high} : InterfacePair{&high, &low});
    }
  }
  std::ranges::stable_sort(pairs, std::greater(), [](const InterfacePair& pair) {
    return std::pair(pair_megabits(pair), pair.own->ip.find(':') == std::string::npos);
  });
  return pairs;
}

// The pair that the first path takes, or nothing if that path goes through a router. A rank on the root's
// host has no main address, so one main address is enough.
std::optional<InterfacePair> main_pair(const PeerAddress& own, const PeerAddress& peer,
                                       const std::vector<InterfacePair>& pairs) {
  const auto main_addresses = [&](const InterfacePair& pair) {
    return (is_main_address(own, *pair.own) ? 1 : 0) + (is_main_address(peer, *pair.peer) ? 1 : 0);
  };
  const auto best = std::ranges::max_element(pairs, {}, main_addresses);
  if (best == pairs.end()) return std::nullopt;
  // A router's way between the main addresses could lead through an interface that is ruled out.
  if (main_addresses(*best) == 0 && !own.restricted && !peer.restricted) return std::nullopt;
  return *best;
}

Path bound_path(const InterfacePair& pair) {
  return {pair.own->name, pair.own->ip, {pair.peer->ip}, pair_megabits(pair)};
}

// Unless a setting forbids it, this path falls back on the addresses that are known to work from the join.
Path direct_main_path(const PeerAddress& own, const PeerAddress& peer, const InterfacePair& main,
                      const std::vector<InterfacePair>& pairs) {
  if (own.restricted || peer.restricted) return bound_path(main);
  Path path{"", "", {main.peer->ip}, pair_megabits(main)};
  if (!peer.ips.empty()) {
    for (const std::string& ip : peer.ips) {
      if (ip != main.peer->ip) path.remote_ips.push_back(ip);
    }
    return path;
  }
  // The address by which this rank reached the root could belong to any of that host's interfaces on the
  // subnet. If there are several, name this path's own, so that a later path does not get the same one.
  for (const InterfacePair& pair : pairs) {
    if (pair.own == main.own && pair.peer->name != main.peer->name) path.remote_ips.push_back(pair.peer->ip);
  }
  if (path.remote_ips.size() == 1) path.remote_ips.clear();
  return path;
}

Path routed_main_path(const PeerAddress& own, const PeerAddress& peer, const InterfacePair& main) {
  Path path{"", "", peer.ips, pair_megabits(main)};
  // A restricted rank may offer all its allowed addresses, including some that this host has too.
  const auto is_own = [&](const std::string& ip) { return find_address(own, ip) != nullptr; };
  if (!std::ranges::all_of(path.remote_ips, is_own)) std::erase_if(path.remote_ips, is_own);
  // With several interfaces allowed, only the routing table knows which of them leads to the peer.
  const auto is_on_main = [&](const InterfaceInfo& each) { return each.name == main.own->name; };
  if (own.restricted && main.own != nullptr && std::ranges::all_of(own.interfaces, is_on_main)) {
    path.interface = main.own->name;
    path.local_ip = main.own->ip;
  }
  return path;
}

const InterfaceInfo* first_main_address(const PeerAddress& host) {
  return host.ips.empty() ? nullptr : find_address(host, host.ips.front());
}

}  // namespace

std::vector<Path> paths_between(const RosterEntry& own, const RosterEntry& peer, bool is_lower_rank) {
  if (own.host == peer.host) return {{"", "", peer.address.ips}};
  const std::vector<InterfacePair> pairs = candidate_pairs(own.address, peer.address, is_lower_rank);
  const std::optional<InterfacePair> direct = main_pair(own.address, peer.address, pairs);
  const InterfacePair main =
      direct.value_or(InterfacePair{first_main_address(own.address), first_main_address(peer.address)});
  std::vector<Path> paths{direct ? direct_main_path(own.address, peer.address, main, pairs)
                                 : routed_main_path(own.address, peer.address, main)};

  std::set<std::string> own_used;
  std::set<std::string> peer_used;
  if (main.own != nullptr) own_used.insert(main.own->name);
  if (main.peer != nullptr) peer_used.insert(main.peer->name);
  for (const InterfacePair& pair : pairs) {
    if (paths.size() == max_paths) break;
    if (own_used.contains(pair.own->name) || peer_used.contains(pair.peer->name)) continue;
    own_used.insert(pair.own->name);
    peer_used.insert(pair.peer->name);
    paths.push_back(bound_path(pair));
  }
  return paths;
}

}  // namespace troupe
