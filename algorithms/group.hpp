// Facts about a communicator that all its ranks agree on. A plan may depend on these and the signature only.
#pragma once

#include <string>

#include "algorithms/selectors/preferences.hpp"
#include "messages/channel.hpp"
#include "platform/machine/platform.hpp"
#include "platform/machine/topology.hpp"

namespace troupe {

/// The link between two ranks that meet on one level.
struct LinkCost {
  double latency = 0;
  double overhead = 0;
  double bandwidth = 1;
  /// Who has `bandwidth` to themselves.
  enum class Owner : std::uint8_t { host, rank, pair } owner = Owner::rank;
  /// What a byte costs each end in its kernel.
  double work_per_byte = 0;
};

struct Group {
  static constexpr std::uint32_t slot_bytes = 256U << 10;

  [[nodiscard]] int size() const { return topology.ranks(); }
  [[nodiscard]] bool networked() const { return !shares_memory || topology.hosts() > 1; }
  [[nodiscard]] LinkCost link_cost(int level) const;

  [[nodiscard]] Geometry collective_geometry() const;
  [[nodiscard]] Geometry message_geometry() const;
  /// What a plan may rely on: a socket returns credit only once half of it is owed.
  [[nodiscard]] int max_in_flight() const;
  /// How much of each slot to use with this many peers, so that their channels stay within one budget.
  [[nodiscard]] std::size_t slot_bytes_for(int peers) const;

  /// Names the kind of job in tuning files.
  [[nodiscard]] std::string job() const;

  Topology topology;
  Platform platform;
  Preferences preferences{};
  /// The ranks of a host use shared memory, not sockets.
  bool shares_memory = true;
  /// Some ranks outnumber their cores.
  bool crowded = false;
  bool strict = false;
};

}  // namespace troupe
