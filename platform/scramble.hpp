#pragma once

#include <cstdint>

namespace troupe {

/// SplitMix64's step between the numbers that it scrambles.
inline constexpr std::uint64_t golden_step = 0x9e3779b97f4a7c15;

/// SplitMix64's finaliser: one-to-one, and the same with every standard library.
constexpr std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

}  // namespace troupe
