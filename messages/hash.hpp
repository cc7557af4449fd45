// The one integer hash, for ids, cache indices and seeded test data. Unlike std::hash, it gives the same
// values with every standard library, so processes can compare its results. It is not cryptographic.
#pragma once

#include <cstdint>

namespace troupe {

/// 2^64 divided by the golden ratio. It is SplitMix64's increment. Multiplying by it is also a cheap hash,
/// whose high bits are the well-mixed ones.
inline constexpr std::uint64_t golden_gamma = 0x9e3779b97f4a7c15;

/// SplitMix64's finaliser. Each input bit affects every output bit, and no two inputs give the same result.
constexpr std::uint64_t mix64(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/// Adds `value` to a running hash. The result depends on the order in which values are added.
constexpr std::uint64_t hash_combine(std::uint64_t hash, std::uint64_t value) {
  return mix64(mix64(hash + golden_gamma) + value);
}

}  // namespace troupe
