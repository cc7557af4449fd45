// Reads HCCL's rank tables: versions 1.0, 1.2 and 2.0, and the legacy form that has no version.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "platform/machine/topology.hpp"

namespace troupe {

struct RankTable {
  Topology topology;
  /// Where the table says that rank 0 is; empty if it does not.
  std::string root_host;
  /// Where it may be, if it does not: at a device's address, or at its server's id taken as a host name.
  std::vector<std::string> guessed_root_hosts;
  std::uint16_t root_port = 0;
  std::vector<std::string> warnings;
};

/// Throws an error with the file, the place and the cause.
RankTable read_rank_table(const std::string& path);

}  // namespace troupe
