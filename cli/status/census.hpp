// This user's jobs and gateways on this host, and the forms in which `troupe status` shows them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <troupe/options.hpp>
#include <vector>

#include "messages/survey.hpp"

namespace troupe::cli {

enum class Presence : std::uint8_t { answers, joining, stopped, silent, gone, incompatible };

std::string_view name_of(Presence presence);

struct RankStatus {
  Presence presence = Presence::gone;
  /// 0 if it is not known.
  int pid = 0;
  std::vector<RankSeat> seats{};
};

struct JobStatus {
  std::uint32_t id = 0;
  int size = 0;
  /// Its ranks have yet to meet.
  bool meeting = false;
  std::string program{};
  /// Those of this host. Only a job that has yet to meet can have two of one number.
  std::multimap<int, RankStatus> ranks{};
};

struct GatewayListing {
  std::string name;
  int pid = 0;
};

struct Census {
  std::vector<JobStatus> jobs;
  std::vector<GatewayListing> gateways;
};

/// Asks all ranks at once, and waits no longer than `patience` for those that say nothing.
Census take_census(Seconds patience);

/// The seats of the ranks that answered, by their rank in the communicator.
using CommunicatorStatus = std::map<int, const RankSeat*>;

/// The world comes first. They point into `job`.
std::vector<CommunicatorStatus> communicators_of(const JobStatus& job);

/// Job ranks that have waited a while, directly or through others, for one that waits for nobody.
struct Holdup {
  /// Empty if their waits go round in a circle.
  std::optional<int> by;
  std::vector<int> waiting;
};

std::vector<Holdup> holdups_of(const JobStatus& job);

// Neither ends in a newline.
std::string as_table(const Census& census);
std::string as_json(const Census& census, bool one_line);

}  // namespace troupe::cli
