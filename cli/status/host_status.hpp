// What `troupe status` shows when it is given no gateway: this user's parallel jobs and gateways (message
// brokers) on this host, and which ranks (a job's processes) are holding the others up. Each rank listens on
// an abstract Unix socket, and replies there with its unfinished calls.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <troupe/options.hpp>
#include <vector>

#include "messages/status.hpp"

namespace troupe::cli {

/// Whether a rank replied and, if not, why. It may still be `joining` its job, be `stopped` by a signal, stay
/// `silent` until the timeout, be `gone` from the job, or speak an `incompatible` version of the protocol.
enum class RankPresence : std::uint8_t { answers, joining, stopped, silent, gone, incompatible };

/// Returns the enumerator's name. Users see these names, so the enumerators must not be renamed.
std::string_view name_of(RankPresence presence);

/// One rank's process on this host.
struct RankStatus {
  RankPresence presence = RankPresence::gone;
  /// The process id, or 0 if it is unknown.
  int pid = 0;
  /// The rank's state in each of its communicators, the groups of ranks in which it makes calls. It is empty
  /// unless the rank replied.
  std::vector<MemberStatus> communicators{};
};

/// A job that has at least one rank on this host.
struct JobStatus {
  std::uint32_t id = 0;
  /// The number of ranks on all hosts.
  int size = 0;
  /// True while the ranks are still waiting for each other to join.
  bool at_rendezvous = false;
  /// The process name of one of the ranks.
  std::string program{};
  /// The ranks on this host, by their rank in the job. Two processes can claim the same rank only while the
  /// job is still joining.
  std::multimap<int, RankStatus> ranks{};
};

/// A running gateway (Troupe's message broker). It is only listed, and is not queried.
struct GatewayListing {
  std::string name;
  int pid = 0;
};

struct HostStatus {
  std::vector<JobStatus> jobs;
  std::vector<GatewayListing> gateways;
};

/// Finds the jobs and gateways, and queries all ranks in parallel. Waits at most `timeout` in total for the
/// replies.
HostStatus query_host(Seconds timeout);

/// The state of each rank that replied, within one communicator, by its rank in that communicator.
using CommunicatorStatus = std::map<int, const MemberStatus*>;

/// Groups the ranks' replies by communicator, beginning with the one that has the whole job. The result
/// points into `job`.
std::vector<CommunicatorStatus> communicators_of(const JobStatus& job);

/// A set of ranks that have waited for a second or more, and the rank that holds them up, directly or through
/// other waiting ranks. All numbers are ranks in the job.
struct WaitChain {
  /// The rank at the end of the chain, which is not itself waiting. It is empty if the waits form a cycle.
  std::optional<int> blocker;
  /// The ranks that are held up.
  std::vector<int> waiting;
};

std::vector<WaitChain> wait_chains_of(const JobStatus& job);

// Neither text ends in a newline.
std::string as_table(const HostStatus& host);
std::string as_json(const HostStatus& host, bool one_line);

}  // namespace troupe::cli
