// What the cost model, which predicts the time of each collective algorithm, needs to know about a transport
// (a way of moving bytes, such as shared memory or TCP). Each transport states its own costs in
// transport/transport.hpp.
#pragma once

namespace troupe {

/// The defaults describe a kernel socket.
struct TransportCosts {
  /// True if the ranks of a host write straight into each other's memory. The cost of a link within a host
  /// then comes from `link_latency` and `link_overhead` in the machine's description (platform.hpp).
  /// Otherwise it derives from `network_latency` and `network_overhead`.
  bool shares_memory = false;
  /// The processor time that sending or receiving a byte takes, as a multiple of the time to copy it. It is
  /// not used for a transport that shares memory.
  double copies_per_byte = 3;
};

}  // namespace troupe
