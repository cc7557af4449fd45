// The version of the protocol between Troupe's processes, and the error for a peer that has another version.
#pragma once

#include <cstdint>
#include <string_view>
#include <troupe/error.hpp>

namespace troupe {

/// Raise this whenever anything that passes between processes changes: frames, control messages, or the
/// layout of shared memory or of an MMIO region. Two processes compare their versions before they read
/// anything else.
///
/// So that a mismatch can be reported, the following must never change: the opening of a connection's
/// handshake, the first word of an MMIO control block, the `protocol` field of a gateway client's request and
/// of a rank's status reply, and the Fault that answers a client's request.
inline constexpr std::uint16_t protocol_version = 3;

/// Builds the error for a peer of another version. `peer` and `self` are how its text names the two
/// processes, such as "rank 1" and "rank 0".
Error protocol_mismatch(std::string_view peer, std::int64_t peer_version, std::string_view self);

}  // namespace troupe
