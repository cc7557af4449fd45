// Tells this job's words from any others that lie in the region. It is no defence against a forger.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

namespace troupe::mmio {

inline std::uint64_t checksum(std::uint64_t seed, std::span<const std::uint64_t> words) {
  // One-to-one in each argument, so a change to one word always shows.
  const auto mix = [](std::uint64_t sum, std::uint64_t word) {
    return std::rotl((sum ^ word) * 0x9e3779b97f4a7c15, 29);
  };
  // Four chains, so that the multiplications overlap.
  std::uint64_t first = 1;
  std::uint64_t second = 2;
  std::uint64_t third = 3;
  std::uint64_t fourth = 4;
  for (; words.size() >= 4; words = words.subspan(4)) {
    first = mix(first, words[0]);
    second = mix(second, words[1]);
    third = mix(third, words[2]);
    fourth = mix(fourth, words[3]);
  }
  for (const std::uint64_t word : words) seed = mix(seed, word);
  for (const std::uint64_t chain : std::array{first, second, third, fourth}) seed = mix(seed, chain);
  return seed;
}

}  // namespace troupe::mmio
