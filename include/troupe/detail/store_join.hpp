// Lets the PyTorch backend join ranks that find each other through a key-value store, which strangers may be
// able to read. This is not part of the API.
//
// These functions read the usual settings. If TROUPE_INTERFACES is not set, GLOO_SOCKET_IFNAME takes its
// place.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <troupe/communicator.hpp>
#include <troupe/detail/export.hpp>
#include <vector>

namespace troupe::detail {

/// The keys of a libsodium sealed box, as raw bytes.
struct KeyPair {
  std::string public_key;
  std::string secret_key;
};

TROUPE_API KeyPair make_key_pair();
/// Encrypts `text` so that only the holder of the matching secret key can read it. Returns nothing if
/// `public_key` is not a valid key.
TROUPE_API std::optional<std::string> seal(std::string_view text, std::string_view public_key);
/// Returns nothing unless `box` was sealed to this pair.
TROUPE_API std::optional<std::string> unseal(std::string_view box, const KeyPair& keys);

struct AllowedAddresses {
  /// Each as "192.0.2.1/24", or without a prefix length if its subnet is of no use. None is on loopback.
  std::vector<std::string> addresses;
  /// Whether a variable names the interfaces, so that no other address may be used.
  bool restricted = false;
};

/// The addresses by which other hosts may reach this one. Throws if a variable names a wrong interface.
TROUPE_API AllowedAddresses allowed_addresses();

/// Starts a root, the server at which the ranks meet, and returns its invitation. The root listens on a Unix
/// socket and, if `spans_hosts` is set, on a TCP port.
TROUPE_API std::string start_root(bool spans_hosts, Seconds timeout);

/// Joins at a root from `start_root`, which is dialled on its Unix socket and then at each of `hosts`. `name`
/// is what `troupe status` calls the communicator.
TROUPE_API Communicator join_root(const std::string& invitation, std::vector<std::string> hosts, int rank,
                                  int size, Seconds timeout, std::string name);

}  // namespace troupe::detail
