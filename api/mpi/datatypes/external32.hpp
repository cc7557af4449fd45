// Converts packed bytes to and from external32, the standard's portable format. Its numbers are big-endian, a
// `long` has 4 bytes, a `wchar_t` has 2, and a `long double` is IEEE's 128-bit format.
#pragma once

#include "datatypes/signature.hpp"

namespace troupe::mpi {

/// Converts `count` items. Fails if an integer does not fit.
void to_external32(const TypeSignature& signature, std::size_t count, const std::byte* packed,
                   std::byte* external);
void from_external32(const TypeSignature& signature, std::size_t count, const std::byte* external,
                     std::byte* packed);

}  // namespace troupe::mpi
