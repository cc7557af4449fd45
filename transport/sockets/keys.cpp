#include "transport/sockets/keys.hpp"

#include <fmt/format.h>
#include <sodium.h>

#include <algorithm>
#include <optional>
#include <troupe/error.hpp>

#include "messages/protocol.hpp"
#include "platform/os/forks.hpp"

namespace troupe {

void start_sodium() {
  // Call sodium_init only once. Every call takes a lock, and a child that is forked during a handshake would
  // inherit that lock while it is held.
  static const int result = sodium_init();
  if (result < 0) throw Error(ErrorCode::system, "libsodium cannot start");
}

namespace {

Digest hash(std::string_view text, const Digest& key) {
  start_sodium();
  Digest digest{};
  crypto_generichash(digest.data(), digest.size(), reinterpret_cast<const unsigned char*>(text.data()),
                     text.size(), key.data(), key.size());
  return digest;
}

// Troupe's default secret is 256 random bits in hexadecimal. Only the text decides, because one rank may read
// a secret from that file while another gets it from TROUPE_SECRET.
bool could_be_guessed(std::string_view secret) {
  const bool is_random_key =
      secret.size() == 64 && secret.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  return !secret.empty() && !is_random_key;
}

// Whoever records a handshake can test guesses of the secret against it, so Argon2id makes each guess costly.
// The cost is modest because hundreds of ranks may start on one host at once. The salt is fixed because the
// processes have nothing else in common yet. Changing any of these changes the protocol.
Digest stretch(std::string_view secret) {
  constexpr std::size_t memory_bytes = 8 << 20;
  constexpr unsigned passes = 4;
  constexpr std::string_view salt = "Troupe's secrets";
  static_assert(salt.size() == crypto_pwhash_SALTBYTES);
  Digest key{};
  if (crypto_pwhash(key.data(), key.size(), secret.data(), secret.size(),
                    reinterpret_cast<const unsigned char*>(salt.data()), passes, memory_bytes,
                    crypto_pwhash_ALG_ARGON2ID13) != 0)
    throw Error(ErrorCode::system, "there is not enough memory (8 MiB) to make a key from the secret");
  return key;
}

struct StretchedSecret {
  std::optional<Digest> plain_hash;
  Digest key{};
};

std::mutex stretching_mutex;
[[maybe_unused]] const int stretching_fork_handlers = hold_across_fork<stretching_mutex>();
// The latest comes first. A process rarely has more than one secret.
std::array<StretchedSecret, 8> stretched_secrets{};

Digest key_of_secret(std::string_view secret) {
  const Digest plain_hash = hash(secret, {});
  if (!could_be_guessed(secret)) return plain_hash;
  const std::scoped_lock lock(stretching_mutex);
  for (const StretchedSecret& known : stretched_secrets) {
    if (known.plain_hash == plain_hash) return known.key;
  }
  const Digest key = stretch(secret);
  std::shift_right(stretched_secrets.begin(), stretched_secrets.end(), 1);
  stretched_secrets.front() = {plain_hash, key};
  return key;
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

Digest derive_key(std::string_view secret, std::string_view token) {
  return hash(token, key_of_secret(secret));
}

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
