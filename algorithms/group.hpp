// Describes a communicator to the planner: its topology, its platform and its kind of links. All ranks of the
// communicator have equal descriptions. A plan may depend only on the Group and on the call's signature, so
// that every rank makes a matching plan without communicating.
#pragma once

#include <string>

#include "algorithms/selectors/preferences.hpp"
#include "messages/channel.hpp"
#include "platform/machine/platform.hpp"
#include "platform/machine/topology.hpp"
#include "platform/machine/transport_costs.hpp"

namespace troupe {

/// The cost model's figures for the link between two ranks. Times are in seconds, and the bandwidth is in
/// bytes a second.
struct LinkCost {
  double latency = 0;
  /// The processor time that each end spends on a frame, whatever its size.
  double overhead = 0;
  double bandwidth = 1;
  /// Whether `bandwidth` is shared by all ranks of a host, by all peers of one rank, or belongs to one pair.
  enum class Owner : std::uint8_t { host, rank, pair } owner = Owner::rank;
  /// The processor time that each end spends on a byte, as in a kernel's network stack.
  double work_per_byte = 0;
};

struct Group {
  /// The size of a slot for collectives, and so the largest chunk.
  static constexpr std::uint32_t slot_bytes = 256U << 10;

  [[nodiscard]] int size() const { return topology.ranks(); }
  /// Whether any two ranks are linked by something other than shared memory.
  [[nodiscard]] bool networked() const { return !shares_memory || topology.hosts() > 1; }
  /// The link between two ranks whose lowest common level of the topology is `level`.
  [[nodiscard]] LinkCost link_cost(int level) const;

  /// The slots of the channels for collectives, and of those for point-to-point messages.
  [[nodiscard]] Geometry collective_geometry() const;
  [[nodiscard]] Geometry message_geometry() const;
  /// How many frames a plan may send on one channel before the peer has read any. It is half of the channel's
  /// depth, because a socket link returns credit only when half of its slots are owed.
  [[nodiscard]] int max_in_flight() const;
  /// How many bytes of each slot to use with this many peers, so that all their channels fit one memory
  /// budget.
  [[nodiscard]] std::size_t slot_bytes_for(int peers) const;

  /// A text that describes the platform, shape and links. It is the key of this group's entries in tuning
  /// files.
  [[nodiscard]] std::string job() const;

  Topology topology;
  Platform platform;
  /// Algorithms that the user has forced, or that tuning has measured as fastest.
  Preferences preferences{};
  /// True if the ranks of each host are linked by shared memory.
  bool shares_memory = true;
  /// The processor time for a byte on a link that does not share memory, as a multiple of the time to copy
  /// it.
  double copies_per_byte = TransportCosts().copies_per_byte;
  /// True if some ranks have fewer processors, or less CPU quota, than one for each.
  bool crowded = false;
  /// Whether reductions must combine their values in rank order.
  bool strict = false;
};

}  // namespace troupe
