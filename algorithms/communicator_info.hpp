// Describes a communicator to the planner and the cost model: which ranks are near each other, how fast the
// machine is, and what links the ranks. All ranks of the communicator have equal descriptions. A plan (one
// rank's list of steps for a collective) may depend only on this description and on the arguments that all
// ranks share, so that the ranks make matching plans without communicating.
//
// Two ranks exchange data over a channel, in units called frames. A frame holds one chunk of a collective's
// data, and occupies one of the channel's fixed buffers, called slots, until the receiver has read it.
#pragma once

#include <string>
#include <troupe/options.hpp>

#include "algorithms/overlap_limits.hpp"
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
  /// Who shares `bandwidth`: all ranks of a `host` (one network port), all peers of one `rank` (a port for
  /// each rank), or nobody but the `pair` (a dedicated link).
  enum class Owner : std::uint8_t { host, rank, pair } owner = Owner::rank;
  /// The processor time that each end spends on a byte, as in a kernel's network stack.
  double work_per_byte = 0;
};

/// The ranks of one communicator, and the machine that they run on.
struct CommunicatorInfo {
  /// The size of a slot for collectives, and so the largest chunk.
  static constexpr std::uint32_t slot_bytes = 256U << 10;

  [[nodiscard]] int size() const { return topology.ranks(); }
  /// Whether any two ranks are linked by something other than shared memory.
  [[nodiscard]] bool networked() const { return !shares_memory || topology.hosts() > 1; }
  /// Returns `round_trip` as plans use it: rounded to the nearest of 0.5, 1, 2, 5, 10 ms and so on, so that
  /// most runs of a job make the same choices. It is 0 if the path is too short for its measurement to
  /// matter.
  [[nodiscard]] double planned_round_trip() const;
  /// The link between two ranks. `level` is the index of the lowest level of `topology` on which they share a
  /// group, as `Topology::meeting_level` returns it.
  [[nodiscard]] LinkCost link_cost(int level) const;

  /// The number and size of the slots in a channel for collectives.
  [[nodiscard]] Geometry collective_geometry() const;
  /// The same for a channel for point-to-point messages.
  [[nodiscard]] Geometry message_geometry() const;
  /// How many frames a plan may send on one channel before the peer has read any. It is half the number of
  /// slots, because over a socket the receiver reports freed slots only once half of them are free.
  [[nodiscard]] int max_in_flight() const;
  /// How many bytes of each slot a rank with this many peers should use, so that all its channels fit in 32
  /// MiB. The result is never below 16 KiB, even if that exceeds the budget.
  [[nodiscard]] std::size_t slot_bytes_for(int peers) const;

  /// Returns a line such as "AMD EPYC, shape 4x8, shm". A tuning file, which records measured algorithms,
  /// applies to this communicator only where its entries have the same text.
  [[nodiscard]] std::string tuning_key() const;

  Topology topology;
  /// The machine's latencies, bandwidths and cache sizes.
  Platform platform;
  /// Algorithms that the user has forced, or that tuning has measured as fastest.
  Preferences preferences{};
  /// True if the ranks of each host are linked by shared memory.
  bool shares_memory = true;
  /// The costs of the links that do not share memory.
  NetworkCosts network{};
  /// True if some ranks have to share processors, or have a CPU quota of less than one core each.
  bool crowded = false;
  /// Whether reductions must combine their values in rank order.
  bool strict = false;
  /// How many sends to one peer may wait for their receives. No plan depends on it.
  std::size_t max_waiting_sends = JoinOptions().max_waiting_sends;
  std::size_t small_message_buffer = 0;
  /// The round trip between hosts in seconds, as the job measured it when it joined, or 0. It differs from
  /// run to run, so it must never affect the order of a floating-point reduction.
  double round_trip = 0;
  OverlapLimits overlap{};
};

}  // namespace troupe
