// This user's jobs and gateways on this host, and the forms in which `troupe status` shows them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <troupe/options.hpp>
#include <vector>

#include "messages/status.hpp"

namespace troupe::cli {

enum class Presence : std::uint8_t { answers, joining, stopped, silent, gone, incompatible };

std::string_view name_of(Presence presence);

struct RankStatus {
  Presence presence = Presence::gone;
  /// 0 if it is not known.
  int pid = 0;
  std::vector<MemberStatus> seats{};
};

struct JobStatus {
  std::uint32_t id = 0;
  int size = 0;
  /// Its ranks have yet to meet.
  bool at_rendezvous = false;
  std::string program{};
  /// Those of this host. Only a job that has yet to meet can have two of one number.
  std::multimap<int, RankStatus> ranks{};
};

struct GatewayListing {
  std::string name;
  int pid = 0;
};

struct HostStatus {
  std::vector<JobStatus> jobs;
  std::vector<GatewayListing> gateways;
};

/// Asks all ranks at once, and waits no longer than `timeout` for those that say nothing.
HostStatus query_host(Seconds timeout);

/// The seats of the ranks that answered, by their rank in the communicator.
using CommunicatorStatus = std::map<int, const MemberStatus*>;

/// The world comes first. They point into `job`.
std::vector<CommunicatorStatus> communicators_of(const JobStatus& job);

/// Job ranks that have waited a while, directly or through others, for one that waits for nobody.
struct WaitChain {
  /// Empty if their waits go round in a circle.
  std::optional<int> by;
  std::vector<int> waiting;
};

std::vector<WaitChain> wait_chains_of(const JobStatus& job);

// Neither ends in a newline.
std::string as_table(const HostStatus& host);
std::string as_json(const HostStatus& host, bool one_line);

}  // namespace troupe::cli
