#include "algorithms/communicator_info.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

namespace troupe {
namespace {

// The extra latency, in seconds, of waiting for a rank that must first be scheduled on a core.
constexpr double context_switch = 3e-6;
// More ranks than this are assumed not to have a link for each pair, whatever their fabric is called.
constexpr int max_mesh_ranks = 64;

LinkCost cost_within_host(const CommunicatorInfo& communicator, int level) {
  const Platform& platform = communicator.platform;
  if (!communicator.shares_memory)
    return {platform.network_latency / 4, platform.*communicator.network.overhead, platform.link_bandwidth};

  LinkCost cost{platform.link_latency, platform.link_overhead, platform.link_bandwidth};
  const Wiring& wiring = communicator.topology.wiring;
  const bool crosses_numa = level > 0 && communicator.topology.levels[0].reach == LevelKind::numa;
  if (crosses_numa || (wiring.pcie_mixed && level == communicator.topology.host_level())) {
    cost.latency *= 2;
    cost.bandwidth /= 2;
  }
  if (platform.own_ports > 0 && level == 0 && wiring.fabric != Fabric::clos &&
      std::ranges::max(communicator.topology.levels[0].sizes()) <= max_mesh_ranks) {
    cost.owner = LinkCost::Owner::pair;
  }
  return cost;
}

// These names are part of the tuning file's format, in which a plain "shm" means sockets between hosts.
std::string name_of_links(const CommunicatorInfo& communicator) {
  const std::string_view network = communicator.network.name;
  if (!communicator.shares_memory) return std::string(network);
  if (!communicator.networked() || network == NetworkCosts().name) return "shm";
  return fmt::format("shm+{}", network);
}

}  // namespace

double CommunicatorInfo::planned_round_trip() const {
  // Within one data centre, the measurement mostly shows how busy the hosts were while the job started.
  constexpr double shortest = 0.32e-3;
  constexpr std::array steps{0.5e-3, 1e-3, 2e-3, 5e-3, 10e-3, 20e-3, 50e-3, 0.1, 0.2, 0.5, 1.0};
  if (!(round_trip >= shortest) || topology.hosts() == 1) return 0;
  std::size_t step = 0;
  // The geometric mean of two steps separates them.
  while (step + 1 < steps.size() && round_trip * round_trip > steps[step] * steps[step + 1]) ++step;
  return steps[step];
}

LinkCost CommunicatorInfo::link_cost(int level) const {
  const int above_host = level - topology.host_level();
  LinkCost cost{platform.network_latency, platform.*network.overhead, platform.network_bandwidth,
                platform.own_ports > 0 ? LinkCost::Owner::rank : LinkCost::Owner::host};
  if (above_host <= 0) cost = cost_within_host(*this, level);
  if (above_host > 1) {
    cost.latency = platform.spine_latency;
    cost.bandwidth = platform.spine_bandwidth;
  }
  if (above_host > 0) cost.latency = std::max(cost.latency, planned_round_trip() / 2);
  const bool through_network = above_host > 0 ? platform.own_ports == 0 : !shares_memory;
  if (through_network) cost.work_per_byte = network.copies_per_byte / platform.copy_bandwidth;
  if (crowded) cost.latency += context_switch;
  return cost;
}

// Pages that are never touched take no memory, so every slot can have room for the largest chunk.
Geometry CommunicatorInfo::collective_geometry() const {
  const auto depth = static_cast<std::uint32_t>(platform.channel_depth);
  return {depth, depth, slot_bytes};
}

Geometry CommunicatorInfo::message_geometry() const {
  const auto depth = static_cast<std::uint32_t>(max_in_flight());
  return {depth, depth, static_cast<std::uint32_t>(slot_bytes_for(size()))};
}

int CommunicatorInfo::max_in_flight() const {
  return std::max(static_cast<int>(platform.channel_depth) / 2, 1);
}

std::size_t CommunicatorInfo::slot_bytes_for(int peers) const {
  constexpr std::size_t budget = 32U << 20;
  constexpr std::size_t min_bytes = 16U << 10;
  const auto slots = 2 * static_cast<std::size_t>(platform.channel_depth) * std::max(peers, 1);
  return std::clamp<std::size_t>(std::bit_floor(budget / slots), min_bytes, slot_bytes);
}

std::string CommunicatorInfo::tuning_key() const {
  return fmt::format("{}, shape {}, {}{}{}", platform.name, topology.shape(), name_of_links(*this),
                     crowded ? ", crowded" : "", strict ? ", strict" : "");
}

}  // namespace troupe
