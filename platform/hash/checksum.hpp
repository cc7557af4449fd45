// The checksum that protects the records in the message broker's files, and the packets of the MMIO
// (memory-mapped I/O) transport.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace troupe {

/// The 64-bit XXH3 of `bytes`. It detects accidental damage, and is no defence against a forger. To cover
/// several ranges, pass the checksum of one as the `seed` of the next.
std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed = 0);

}  // namespace troupe
