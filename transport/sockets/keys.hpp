// Random tokens and keyed hashes.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

namespace troupe {

using Digest = std::array<unsigned char, 32>;

/// 32 hexadecimal digits.
std::string random_token();
Digest random_digest();

/// The key of a connection: the user's secret, which may be empty, and a token that names the job.
Digest derive_key(std::string_view secret, std::string_view token);

/// Shows knowledge of `key`. `role` keeps one end's proof from serving as the other's.
Digest make_proof(const Digest& key, char role, const Digest& listener_nonce, const Digest& dialler_nonce);

/// In constant time.
bool digests_equal(const Digest& one, const Digest& other);

}  // namespace troupe
