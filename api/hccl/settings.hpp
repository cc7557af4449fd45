// Reads the settings of HCCL, Huawei's NCCL-like C API, and translates them into Troupe's options. They come
// from the HCCL_* environment variables, and from the HcclCommConfig that a program may pass when it creates
// a communicator. docs/hccl.md lists them.
#pragma once

#include <array>
#include <troupe/options.hpp>

#include "entry_points.hpp"

namespace troupe::hccl {

/// The collectives for which HCCL_ALGO can name separate algorithms. A collective with a separate count for
/// each rank, such as HcclAllGatherV, belongs to the family of the one without the V.
enum class OperationFamily {
  all_reduce,
  all_gather,
  reduce_scatter,
  broadcast,
  reduce,
  scatter,
  all_to_all,
  other
};

/// HCCL_OP_EXPANSION_MODE, which on Huawei's Ascend accelerators says which processor runs a collective. Here
/// it only selects the broadcast algorithm that HCCL would use in that mode.
enum class ExpansionMode { host, ai_cpu, aiv, ccu_ms };

/// One communicator's settings.
struct Settings {
  /// A field that is set in `config` overrides its environment variable. `config` may be null. Throws if a
  /// value is invalid.
  explicit Settings(const HcclCommConfig* config);

  [[nodiscard]] JoinOptions join_options() const;
  /// Returns the value for `CallOptions::algorithm`. An empty name leaves the choice to Troupe.
  [[nodiscard]] std::string_view algorithm(OperationFamily family, std::size_t bytes, int ranks) const;

  /// The communicator's name, which HcclGetCommName returns.
  std::string name;
  /// The size of the scratch buffer that HcclGetHcclBuffer returns.
  std::size_t buffer_bytes;
  /// True if HCCL_DETERMINISTIC is "strict", which fixes the order of every reduction.
  bool strict;
  ExpansionMode expansion;
  /// HCCL_CONNECT_TIMEOUT, the limit for creating the communicator, and for setting up its one-sided access.
  Seconds connect_timeout;
  /// HCCL_EXEC_TIMEOUT, the limit for one operation.
  Seconds exec_timeout;
  /// For each family, Troupe's name for the algorithm that HCCL_ALGO asks for, or an empty string.
  std::array<std::string, static_cast<int>(OperationFamily::other) + 1> algorithms;
};

/// Returns HCCL_EXEC_TIMEOUT, for work that belongs to no communicator.
Seconds execution_timeout();

/// Returns the address at which other ranks should reach this one to join, or "" to offer all of this host's
/// addresses. `one_host` says that every rank is on this host.
std::string root_address(bool one_host);

/// Returns a hash of this host's network addresses, by which ranks tell whether they share a host.
std::uint64_t host_fingerprint();

/// Converts one of HCCL's timeouts, in which 0 means no limit.
inline Seconds limit_of(double seconds) { return seconds > 0 ? Seconds(seconds) : never; }

}  // namespace troupe::hccl
