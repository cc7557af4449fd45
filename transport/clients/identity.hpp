// Random ids by which a gateway recognises a producer, a client process or another gateway after a
// reconnection.
#pragma once

#include <cstdint>
#include <cstring>

#include "transport/sockets/keys.hpp"

namespace troupe::gateway {

/// Returns a random id that is never 0.
inline std::uint64_t new_identity() {
  std::uint64_t number = 0;
  std::memcpy(&number, random_digest().data(), sizeof number);
  return number | 1;
}

}  // namespace troupe::gateway
