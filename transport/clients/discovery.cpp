#include "transport/clients/discovery.hpp"

#include <fmt/core.h>

#include <atomic>
#include <cerrno>
#include <random>

#include "platform/os/abstract_sockets.hpp"
#include "platform/os/local_socket.hpp"
#include "platform/os/log.hpp"
#include "transport/clients/control_socket.hpp"
#include "transport/clients/trust.hpp"

namespace troupe::gateway {
namespace {

// While a gateway is down, each of its clients retries many times a second, and the kernel's list of sockets
// can be long. So a process that has just found no fallback address for a name waits before it reads the list
// again.
std::vector<std::string> fallback_addresses_throttled(const std::string& name) {
  constexpr Seconds interval{0.1};
  static std::atomic<std::size_t> missed_name = 0;
  static std::atomic<Clock::time_point> next_search{};
  const std::size_t hash = std::hash<std::string>()(name);
  if (missed_name == hash && Clock::now() < next_search.load()) return {};
  std::vector<std::string> found = fallback_addresses(name);
  if (found.empty()) {
    next_search = deadline_after(interval);
    missed_name = hash;
  }
  return found;
}

// Tries the addresses of one gateway name, and keeps the connection to the most trusted listener.
class Candidates {
 public:
  explicit Candidates(std::string name) : name_(std::move(name)) {}

  void try_address(const std::string& address) {
    auto [socket, cause] = connect_locally(address);
    if (cause == ECONNREFUSED || cause == ENOENT) return;
    if (cause != 0 && cause != EAGAIN)
      throw system_failure(fmt::format("reach gateway \"{}\"", name_), cause);
    std::optional<uid_t> user;
    if (cause == 0) {
      user = peer_credentials(socket.get()).uid;
    } else {
      socket = {};
      if (address.starts_with('\0')) user = owner_of_listener(address.substr(1));
    }
    if (!user) return;
    const TrustLevel trust = is_own_user(*user)         ? TrustLevel::own
                             : is_trusted(*user, name_) ? TrustLevel::trusted
                                                        : TrustLevel::untrusted;
    if (trust <= best_) return;
    best_ = trust;
    user_ = *user;
    socket_ = std::move(socket);
  }

  [[nodiscard]] bool none() const { return best_ == TrustLevel::absent; }
  [[nodiscard]] bool has_own() const { return best_ == TrustLevel::own; }

  FileDescriptor take_best() {
    if (best_ == TrustLevel::untrusted) throw untrusted_gateway(user_, name_);
    if (socket_) return std::move(socket_);
    throw Error(
        ErrorCode::peer_lost,
        none()
            ? fmt::format("no gateway \"{}\" answers on this host. `troupe gateway FILE` starts one", name_)
            : fmt::format("gateway \"{}\" accepts no more connections: it is frozen, or flooded", name_));
  }

 private:
  enum class TrustLevel : std::uint8_t { absent, untrusted, trusted, own };

  std::string name_;
  TrustLevel best_ = TrustLevel::absent;
  uid_t user_ = 0;
  /// Closed if the best listener's backlog is full.
  FileDescriptor socket_;
};

}  // namespace

std::string make_fallback_address(const std::string& name) {
  std::random_device random;
  return fmt::format("{}/{:08x}{:08x}", address_of(name), random(), random());
}

std::vector<std::string> fallback_addresses(const std::string& name) {
  constexpr std::size_t suffix_letters = 16;
  const std::string prefix = address_of(name).substr(1) + '/';
  std::vector<std::string> addresses;
  try {
    for (const std::string& found : abstract_listeners(prefix)) {
      if (found.size() == prefix.size() + suffix_letters) addresses.push_back('\0' + found);
    }
  } catch (const Error& error) {
    // A sandbox may hide the list of sockets. That is not fatal, because the normal address works without it.
    log(LogLevel::info, error.what());
  }
  return addresses;
}

bool own_user_listens_on(const std::string& address) {
  const auto [socket, cause] = connect_locally(address);
  if (cause == 0) return is_own_user(peer_credentials(socket.get()).uid);
  const std::optional<uid_t> owner = cause == EAGAIN ? owner_of_listener(address.substr(1)) : std::nullopt;
  return owner && is_own_user(*owner);
}

FileDescriptor connect_to_gateway(const std::string& name) {
  const std::string usual = address_of(name);
  Candidates candidates(name);
  candidates.try_address(usual);
  if (usual == name || candidates.has_own()) return candidates.take_best();
  for (const std::string& address :
       candidates.none() ? fallback_addresses_throttled(name) : fallback_addresses(name)) {
    candidates.try_address(address);
    if (candidates.has_own()) break;
  }
  return candidates.take_best();
}

}  // namespace troupe::gateway
