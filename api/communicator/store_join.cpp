// What the PyTorch backend needs in order to join through a key-value store.
#include <fmt/format.h>
#include <net/if.h>

#include <set>
#include <sstream>
#include <troupe/detail/store_join.hpp>

#include "api/communicator/joining.hpp"
#include "messages/wire.hpp"
#include "platform/os/system.hpp"
#include "transport/sockets/interfaces.hpp"
#include "transport/sockets/sealed_box.hpp"

namespace troupe::detail {
namespace {

constexpr const char* gloo_variable = "GLOO_SOCKET_IFNAME";

// As in Gloo, every name must exist. A mistyped one would otherwise leave a link unused, unnoticed.
std::vector<std::string> parse_gloo_interfaces(const std::string& text) {
  std::vector<std::string> names;
  std::istringstream list(text);
  for (std::string item; std::getline(list, item, ',');) {
    // An alias such as "eth0:1" is a label on an address of eth0.
    const std::string name(without_outer_blanks(item.substr(0, item.find(':'))));
    if (name.empty()) continue;
    if (if_nametoindex(name.c_str()) == 0) {
      std::set<std::string> known{"lo"};
      for (const InterfaceInfo& each : usable_interfaces({})) known.insert(each.name);
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("{} names \"{}\", but this host has no such interface. It has {}",
                              gloo_variable, item, fmt::join(known, ", ")));
    }
    names.push_back(name);
  }
  return names;
}

Settings store_settings(const JoinOptions& options) {
  Settings settings = apply_settings(options);
  if (const auto text = process_environment(gloo_variable); text && settings.interfaces.empty()) {
    settings.interfaces = parse_gloo_interfaces(*text);
    if (!settings.interfaces.empty()) settings.interfaces_variable = gloo_variable;
  }
  return settings;
}

}  // namespace

KeyPair make_key_pair() {
  BoxKeys keys = make_box_keys();
  return {std::move(keys.public_key), std::move(keys.secret_key)};
}

std::optional<std::string> seal(std::string_view text, std::string_view public_key) {
  return seal_box(text, public_key);
}

std::optional<std::string> unseal(std::string_view box, const KeyPair& keys) {
  return open_box(box, {keys.public_key, keys.secret_key});
}

AllowedAddresses allowed_addresses() {
  const Settings settings = store_settings({});
  AllowedAddresses allowed{{}, !settings.interfaces.empty()};
  std::vector<InterfaceInfo> usable;
  try {
    usable = usable_interfaces(settings);
  } catch (const Error& error) {
    // Loopback is enough for a job that stays on this host.
    if (std::ranges::count(settings.interfaces, "lo") == 0)
      throw Error(error.code(), fmt::format("this rank {}", error.what()));
  }
  for (const InterfaceInfo& each : usable)
    allowed.addresses.push_back(fmt::format("{}/{}", each.ip, each.prefix));
  if (allowed.restricted) return allowed;
  for (const std::string& ip : external_addresses()) {
    if (std::ranges::count(usable, ip, &InterfaceInfo::ip) == 0) allowed.addresses.push_back(ip);
  }
  return allowed;
}

std::string start_root(bool spans_hosts, Seconds timeout) {
  const Settings settings = store_settings({.timeout = timeout});
  const bool keeps_to_loopback = settings.interfaces == std::vector<std::string>{"lo"};
  std::vector<std::string> hosts;
  if (spans_hosts) hosts.emplace_back(keeps_to_loopback ? "127.0.0.1" : "0.0.0.0");
  return encode(invite(std::move(hosts), settings));
}

Communicator join_root(const std::string& invitation, std::vector<std::string> hosts, int rank, int size,
                       Seconds timeout, std::string name) {
  const Invitation root = decode_invitation(invitation);
  JoinRequest join_request;
  join_request.placement.rank = rank;
  join_request.placement.size = size;
  join_request.placement.root = {root.local_name, std::move(hosts), root.port};
  join_request.key = root.key;
  join_request.refusal_is_final = true;
  join_request.name = std::move(name);
  return join_invited(std::move(join_request), store_settings({.timeout = timeout}));
}

}  // namespace troupe::detail
