// What the cost model needs to know about a transport. Each transport states its own costs (see
// transport/transport.hpp), and they reach the planner as plain data.
#pragma once

namespace troupe {

/// The defaults describe a kernel socket.
struct TransportCosts {
  /// True if the ranks of a host write straight into each other's memory. Their links then have the
  /// platform's `link_latency` and `link_overhead`. Otherwise both derive from its network's figures.
  bool shares_memory = false;
  /// The processor time that sending or receiving a byte takes, as a multiple of the time to copy it. It is
  /// not used for a transport that shares memory.
  double copies_per_byte = 3;
};

}  // namespace troupe
