// Fits a plan to a call: how its buffers are cut into blocks and chunks.
#pragma once

#include <cstddef>

#include "algorithms/plan.hpp"
#include "algorithms/registry.hpp"
#include "messages/channel.hpp"
#include "platform/kernels/kernels.hpp"

namespace troupe {

/// All sizes are in elements.
struct Schedule {
  const Plan* plan = nullptr;
  kernels::Reduction reduction{};
  std::size_t element_bytes = 1;
  /// Of each block but the last ones, which `total` may cut short; for unequal parts, of the largest.
  std::size_t block = 0;
  std::size_t total = 0;
  std::size_t chunk = 1;
  /// At least one, so that an empty call still compares signatures.
  std::size_t rounds = 1;
  /// The output is too large to stay in the cache.
  bool streaming = false;
  int ranks = 1;
};

Geometry collective_geometry(const Group& group);
Geometry message_geometry(const Group& group);

/// `count` is the size of the vector or of the largest part. Every rank gets the same chunk size.
Schedule make_schedule(const Plan& plan, const Signature& signature, std::size_t count, const Group& group);

}  // namespace troupe
