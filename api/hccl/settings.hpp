// HCCL's environment variables and HcclCommConfig, in Troupe's terms.
#pragma once

#include <array>
#include <troupe/options.hpp>

#include "boundary.hpp"

namespace troupe::hccl {

/// The operations that HCCL_ALGO tells apart. The V forms go with their plain ones.
enum class Family { all_reduce, all_gather, reduce_scatter, broadcast, reduce, scatter, all_to_all, other };

enum class Expansion { host, ai_cpu, aiv, ccu_ms };

struct Settings {
  /// With no config, the environment alone counts.
  explicit Settings(const HcclCommConfig* config);

  [[nodiscard]] JoinOptions join_options() const;
  /// As `CallOptions::algorithm` takes it; empty leaves the choice to Troupe.
  [[nodiscard]] std::string_view algorithm(Family family, std::size_t bytes, int ranks) const;

  std::string name;
  std::size_t buffer_bytes;
  bool strict;
  Expansion expansion;
  Seconds connect_timeout;
  Seconds exec_timeout;
  std::array<std::string, static_cast<int>(Family::other) + 1> algorithms;
};

/// HCCL_EXEC_TIMEOUT, for work that belongs to no communicator.
Seconds execution_timeout();

/// The address that a root info offers, or "" for all of this host's. `one_host` says that every rank is
/// here.
std::string root_address(bool one_host);

/// It comes of this host's addresses, so it differs between hosts that can reach each other.
std::uint64_t host_fingerprint();

/// In HCCL's timeouts, 0 means none.
inline Seconds limit_of(double seconds) { return seconds > 0 ? Seconds(seconds) : never; }

}  // namespace troupe::hccl
