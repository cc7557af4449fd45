// Reads a rank table: the JSON file in which HCCL, Huawei's collective library, lists a job's ranks and their
// servers. Versions 1.0, 1.2 and 2.0 are supported, and so is the legacy form without a version.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "platform/machine/topology.hpp"

namespace troupe {

/// What Troupe takes from a rank table: which ranks are near each other, and the address of the root. The
/// root is the rendezvous server that rank 0 runs, which all ranks contact at start-up to find each other.
struct RankTable {
  Topology topology;
  /// The IP address of rank 0's host, or empty if the table does not give one.
  std::string root_host;
  /// Addresses to try if `root_host` is empty: the IP addresses of rank 0's accelerator, and the table's id
  /// for rank 0's server, read as a host name.
  std::vector<std::string> guessed_root_hosts;
  std::uint16_t root_port = 0;
  /// Oddities that did not stop the reading, for the caller to show to the user.
  std::vector<std::string> warnings;
};

/// For an invalid table, throws an error that gives the file, the location in it and the cause.
RankTable read_rank_table(const std::string& path);

}  // namespace troupe
