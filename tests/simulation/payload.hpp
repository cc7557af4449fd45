// The payload of a simulated message. It is derived from the message's number, so any receiver can verify it.
#pragma once

#include <span>

#include "messages/hash.hpp"
#include "transport/sim/rng.hpp"

namespace troupe::sim {

/// Only one byte in this many, a "marker", is written and checked, to keep the simulation fast. The spacing
/// is under 64, so that every whole cache line has a marker.
inline constexpr std::size_t marker_spacing = 61;

/// The marker at offset `at` of message `number`. It is never zero, so zeroed memory fails the check.
inline std::byte marker(std::uint32_t number, std::size_t at) {
  return static_cast<std::byte>(hash_combine(number, at) | 1);
}

inline void fill_payload(std::uint32_t number, std::span<std::byte> payload) {
  for (std::size_t at = 0; at < payload.size(); at += marker_spacing) payload[at] = marker(number, at);
}

/// Whether `payload` has the markers that `fill_payload` writes. It checks neither the length nor other
/// bytes.
inline bool is_payload_of(std::uint32_t number, std::span<const std::byte> payload) {
  for (std::size_t at = 0; at < payload.size(); at += marker_spacing) {
    if (payload[at] != marker(number, at)) return false;
  }
  return true;
}

}  // namespace troupe::sim
