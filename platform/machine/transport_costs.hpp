// What the cost model, which predicts the time of each collective algorithm, needs to know about a transport
// (a way of moving bytes, such as shared memory or TCP). Each transport states its own costs in
// transport/transport.hpp.
#pragma once

#include <string_view>

#include "platform/machine/platform.hpp"

namespace troupe {

/// The processor's share of the cost of a link that does not share memory. The defaults describe a kernel
/// socket.
struct NetworkCosts {
  /// What tuning files call such links. Measurements apply only to jobs whose links have the same name.
  std::string_view name = "tcp";
  /// The processor time that each end spends on a byte, as a multiple of the time to copy it. It comes on top
  /// of the plan's own steps, which fill and read the channel's slots.
  double copies_per_byte = 3;
  /// The platform's figure for the processor time that each end spends on a chunk.
  double Platform::* overhead = &Platform::network_overhead;
};

/// A plan's steps write and read registered slots, and the device moves the bytes between those, so RDMA adds
/// no copy.
inline constexpr NetworkCosts rdma_costs{
    .name = "rdma", .copies_per_byte = 0, .overhead = &Platform::rdma_overhead};

struct TransportCosts {
  /// True if the ranks of a host write straight into each other's memory. The cost of a link within a host
  /// then comes from `link_latency` and `link_overhead` in the machine's description (platform.hpp).
  /// Otherwise it derives from `network_latency` and `network`.
  bool shares_memory = false;
  /// Not used for a transport that shares memory.
  NetworkCosts network{};
};

}  // namespace troupe
