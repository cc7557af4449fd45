#pragma once

#include <cstdint>
#include <string_view>
#include <troupe/error.hpp>

namespace troupe {

/// Covers all that passes between processes: frames, control messages, and the layouts of shared memory and
/// of an MMIO region. Two processes compare it before they read anything else.
///
/// These must stay as they are, for a mismatch to be told: a connection's opening, the first word of an MMIO
/// desk, the `protocol` field of a client's request and of a survey, and the Fault that answers a request.
inline constexpr std::uint16_t protocol_version = 3;

/// `self` is what the error calls this process.
Error protocol_mismatch(std::string_view peer, std::int64_t peer_version, std::string_view self);

}  // namespace troupe
