// The version of the protocol between Troupe's processes, and the error for a peer that has another version.
#pragma once

#include <cstdint>
#include <string_view>
#include <troupe/error.hpp>

namespace troupe {

/// Raise this whenever anything that passes between processes changes: the headers of data frames, control
/// messages, or the layout of shared memory or of a region of the memory-mapped I/O (MMIO) transport. Two
/// processes compare their versions before they read anything else.
///
/// Any two versions must be able to find and report a mismatch, so the following must never change:
/// - The first bytes of a connection's handshake, and the first word of an MMIO region's control block.
/// - The `protocol` field in a client's request to a gateway, and in a rank's reply to `troupe status`.
/// - The error message (Fault) with which a gateway refuses a client's request.
inline constexpr std::uint16_t protocol_version = 10;

/// Builds the error for a peer of another version. `peer` and `self` are how its text names the two
/// processes, such as "rank 1" and "rank 0".
Error protocol_mismatch(std::string_view peer, std::int64_t peer_version, std::string_view self);

}  // namespace troupe
