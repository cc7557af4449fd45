// The bytes of a simulated message, which follow from its number.
#pragma once

#include <span>

#include "platform/hash/mix.hpp"
#include "transport/sim/rng.hpp"

namespace troupe::sim {

/// Marks stand this far apart, which spares touching all of a payload. None is zero.
inline constexpr std::size_t marker_spacing = 61;

inline std::byte mark(std::uint32_t number, std::size_t at) {
  return static_cast<std::byte>(hash_combine(number, at) | 1);
}

inline void fill_payload(std::uint32_t number, std::span<std::byte> payload) {
  for (std::size_t at = 0; at < payload.size(); at += marker_spacing) payload[at] = mark(number, at);
}

inline bool is_payload_of(std::uint32_t number, std::span<const std::byte> payload) {
  for (std::size_t at = 0; at < payload.size(); at += marker_spacing) {
    if (payload[at] != mark(number, at)) return false;
  }
  return true;
}

}  // namespace troupe::sim
