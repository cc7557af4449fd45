// How unreliable the RDMA devices of one simulated run are.
#pragma once

#include <cstdint>

namespace troupe::sim {

/// A deliberate bug, which a test plants to prove that the checks notice when a rule of
/// transport/connection/connection.hpp is broken.
enum class RdmaBug : std::uint8_t {
  nothing,
  no_halt,         // Direct writes still land after the receiver has halted its end of the queue pair.
  direct_resends,  // A packet that is sent again is also written directly.
  no_write_order,  // A packet that overlaps an earlier one is written directly, despite `is_ordered`.
};

struct RdmaFaults {
  /// The probability that a queue pair breaks at each piece of a direct write, and at the header behind it.
  /// Other traffic breaks it less often.
  double break_chance = 0;
  /// The probability that a device refuses to register a region.
  double refusal_chance = 0;
  RdmaBug planted_bug = RdmaBug::nothing;
};

}  // namespace troupe::sim
