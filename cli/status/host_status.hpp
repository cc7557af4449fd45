// The data behind plain `troupe status`: this user's parallel jobs and gateways (message brokers) on this
// host, and which ranks are holding the others up. Each rank listens on an abstract Unix socket, and replies
// there with its unfinished calls. `troupe status GATEWAY` is a separate report, in cli/gateway/.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <troupe/options.hpp>
#include <vector>

#include "messages/status.hpp"

namespace troupe::cli {

/// Whether a rank replied and, if not, why.
enum class RankPresence : std::uint8_t {
  answers,      // it replied
  joining,      // it is still waiting for the other ranks to join the job
  stopped,      // a signal such as SIGSTOP has suspended it
  silent,       // it did not reply within the timeout
  gone,         // it was exiting, or another rank lists it but it has no socket
  incompatible  // it speaks another version of the protocol
};

/// Returns the enumerator's name. Users see these names, so the enumerators must not be renamed.
std::string_view name_of(RankPresence presence);

/// One rank's process on this host.
struct RankStatus {
  RankPresence presence = RankPresence::gone;
  /// The process id, or 0 if it is unknown.
  int pid = 0;
  /// One entry for each communicator that the rank belongs to, with its state and its unfinished calls there
  /// (messages/status.hpp). Empty unless the rank replied.
  std::vector<MemberStatus> communicators{};
  /// The rank's network paths to peers on other hosts, which users know as links.
  std::vector<PathStatus> paths{};
  /// The deadlocks that the rank is part of, or is held up by. It has one at most, unless jobs were merged.
  std::vector<Deadlock> deadlocks{};
};

/// A job that has at least one rank on this host.
struct JobStatus {
  /// A hash that is the same on all the job's ranks, by which their sockets are grouped.
  std::uint32_t id = 0;
  /// The number of ranks on all hosts.
  int size = 0;
  /// True if the ranks are still joining the job (`RankPresence::joining`).
  bool at_rendezvous = false;
  /// The process name of one of the ranks.
  std::string program{};
  /// The ranks on this host, by their rank in the job. Two processes can claim the same rank only while the
  /// job is still joining.
  std::multimap<int, RankStatus> ranks{};
  /// For each rank, a number that identifies its process in other jobs too. Empty if no rank replied.
  std::vector<std::uint64_t> processes{};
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

/// Joins the jobs that have named communicators and share a process, as a PyTorch program's groups do.
std::vector<JobStatus> merge_jobs(std::vector<JobStatus> jobs);

/// Whether a communicator of the job has failed, or one of its ranks has ended.
bool has_failure(const JobStatus& job);

/// The state of each rank that replied, within one communicator, by its rank in that communicator.
using CommunicatorStatus = std::map<int, const MemberStatus*>;

/// Groups the ranks' replies by communicator, beginning with the one that has the whole job. The result
/// points into `job`.
std::vector<CommunicatorStatus> communicators_of(const JobStatus& job);

/// A set of ranks that have waited for a second or more, and the rank that holds them up, directly or through
/// other waiting ranks. All numbers are ranks in the job.
struct WaitChain {
  /// The rank at the end of the chain: others wait for it, but it has reported no such wait of its own. A
  /// rank that did not reply or is on another host reports nothing, so the real cause may lie beyond it.
  /// Empty if the waits form a cycle.
  std::optional<int> blocker;
  /// The ranks that are held up.
  std::vector<int> waiting;
};

std::vector<WaitChain> wait_chains_of(const JobStatus& job);

/// The deadlocks that the job's ranks have reported, each once. They may include ranks on other hosts.
std::vector<Deadlock> deadlocks_of(const JobStatus& job);

/// A table of the job's links to other hosts. It starts with two
/// newlines, and is empty if there are no links. Its length is bounded however many there are.
std::string links_table(const JobStatus& job);

// These format the report for printing, with no final newline. The JSON is indented unless `one_line` is set.
std::string as_table(const HostStatus& host);
std::string as_json(const HostStatus& host, bool one_line);

}  // namespace troupe::cli
