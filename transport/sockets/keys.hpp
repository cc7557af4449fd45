// The cryptography behind the handshake that authenticates connections: random values and keyed hashes, from
// libsodium.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace troupe {

/// A key, a nonce or a hash.
using Digest = std::array<unsigned char, 32>;

/// Must be called before any other use of libsodium. Throws if the library cannot start.
void start_sodium();

/// Returns 128 random bits as 32 hexadecimal digits.
std::string random_token();
Digest random_digest();
/// Inline, because the simulator replaces `random_digest` only for callers outside its own object file.
inline std::uint64_t random_number() {
  std::uint64_t number = 0;
  std::memcpy(&number, random_digest().data(), sizeof number);
  return number;
}

/// Derives a connection's key from the user's secret, which may be empty, and a token that identifies the
/// job. Two jobs of one user thus have different keys if their tokens differ. A secret that a person may
/// have typed is stretched with a password hash, which takes 10 to 20 ms the first time that a process uses
/// it.
Digest derive_key(std::string_view secret, std::string_view token);

/// Returns a hash of the two nonces and the protocol's version that only a holder of `key` can compute.
/// `role` is 'D' for the dialler (the end that connected) and 'L' for the listener, so that one end's proof
/// cannot be replayed as the other's. With 'T' the result is never sent, and is the connection's TLS key.
Digest make_proof(const Digest& key, char role, const Digest& listener_nonce, const Digest& dialler_nonce);

/// Compares in constant time, so that the timing reveals nothing about the expected value.
bool digests_equal(const Digest& one, const Digest& other);

}  // namespace troupe
