#include "transport/sockets/keys.hpp"

#include <fmt/format.h>
#include <sodium.h>

#include <troupe/error.hpp>

#include "messages/protocol.hpp"

namespace troupe {
namespace {

void start_sodium() {
  // Call sodium_init only once. Every call takes a lock, and a child that is forked during a handshake would
  // inherit that lock while it is held.
  static const int result = sodium_init();
  if (result < 0) throw Error(ErrorCode::system, "libsodium cannot start");
}

Digest hash(std::string_view text, const Digest& key) {
  start_sodium();
  Digest digest{};
  crypto_generichash(digest.data(), digest.size(), reinterpret_cast<const unsigned char*>(text.data()),
                     text.size(), key.data(), key.size());
  return digest;
}

}  // namespace

Digest random_digest() {
  start_sodium();
  Digest digest{};
  randombytes_buf(digest.data(), digest.size());
  return digest;
}

std::string random_token() {
  const Digest random = random_digest();
  return fmt::format("{:02x}", fmt::join(std::span(random).first(16), ""));
}

Digest derive_key(std::string_view secret, std::string_view token) { return hash(token, hash(secret, {})); }

Digest make_proof(const Digest& key, char role, const Digest& listener_nonce, const Digest& dialler_nonce) {
  std::string text = fmt::format("{}{}", role, protocol_version);
  text.append(listener_nonce.begin(), listener_nonce.end())
      .append(dialler_nonce.begin(), dialler_nonce.end());
  return hash(text, key);
}

bool digests_equal(const Digest& one, const Digest& other) {
  return sodium_memcmp(one.data(), other.data(), one.size()) == 0;
}

}  // namespace troupe
