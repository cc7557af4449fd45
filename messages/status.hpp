// The protocol between a running rank and the `troupe status` command. Each rank listens on a Unix socket in
// Linux's abstract namespace, and sends a StatusReport, as JSON, to any process of the same user that
// connects. A "job" is the whole set of ranks that joined each other at start-up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// The facts that are encoded in the socket's name, so that even a rank which cannot answer can be listed.
struct RankIdentity {
  /// An id that is the same on all ranks of a job. While `at_rendezvous` is set, it is a temporary id made
  /// from the address at which the ranks meet.
  std::uint32_t job = 0;
  /// The rank in the whole job, and the job's size.
  int rank = 0;
  int size = 0;
  /// The rank is still waiting for the others to start and join. It does not answer connections yet.
  bool at_rendezvous = false;
};

/// Returns the start of the socket's name, which includes this user's id. The rank may append any text.
std::string socket_name(const RankIdentity& identity);
/// Returns nothing unless the name belongs to a rank of this user.
std::optional<RankIdentity> parse_socket_name(std::string_view name);

/// An unfinished call: its description, and how long it has waited.
struct CallStatus {
  std::string call;
  double seconds = 0;
  /// The ranks that it waits for, numbered as in its communicator.
  std::vector<int> waits_for;
};

/// The state of the process as a member of one communicator.
struct MemberStatus {
  std::uint64_t communicator = 0;
  /// How the communicator was made: "world" has all the job's ranks, "split" is a subset, "shrunk" has the
  /// survivors of a failure, and "joined" comes from a later join among the job's processes.
  std::string kind;
  /// For each rank of the communicator, its rank in the whole job.
  std::vector<int> members;
  int rank = 0;
  /// The name of a state in fsm/rank_table.hpp.
  std::string state;
  /// Empty unless the communicator has failed.
  std::string error;
  /// The last collective that the rank began, or empty.
  std::string last_call;
  /// The number of unfinished calls.
  std::uint64_t unfinished = 0;
  /// The first few of the unfinished calls, with collectives before messages and one-sided calls.
  std::vector<CallStatus> calls;
  /// The name of the PyTorch group that the communicator serves, or empty.
  std::string name{};
};

/// One network path of the TCP connection to a peer.
struct PathStatus {
  /// The peer's rank in the whole job.
  int peer = 0;
  /// The local interface, or empty if the routing table chose it, and the addresses of the two ends.
  std::string interface;
  std::string local_ip;
  std::string remote_ip;
  /// "up", "down", "opening" for an RDMA path on its first trial, or "standby" for a path that is too slow to
  /// be used while a faster one works.
  std::string state;
  int streams = 0;
  bool encrypted = false;
  /// The rate in bytes a second when this end last kept the path busy, or 0 if it never has.
  double rate = 0;
  /// In seconds.
  double round_trip = 0;
  /// "tcp" or "verbs". For "verbs", `interface` and `remote_ip` name the two RDMA ports, as in "mlx5_0:1".
  std::string transport = "tcp";
  /// In bytes, or 0 if it is not known. For "verbs" it is the largest payload of a packet.
  int mtu = 0;
};

/// One rank of a deadlock, by its rank in the whole job, and descriptions of the first few calls that it
/// waits in. These also name peers by their ranks in the job.
struct DeadlockedRank {
  int rank = 0;
  std::vector<std::string> calls;

  bool operator==(const DeadlockedRank&) const = default;
};

/// Ranks that have waited only for each other for the peer timeout.
struct Deadlock {
  /// In rising order of rank.
  std::vector<DeadlockedRank> cycle;
  /// The ranks that are not in the cycle, but wait for it, directly or through others.
  std::vector<int> held_up;
};

/// Formats one rank of a deadlock, as in "rank 0 waits in recv from rank 1 (16 fp32, tag 7)".
std::string describe(const DeadlockedRank& member);

/// A process's whole answer.
struct StatusReport {
  /// The ranks of the job that were started on this host, so that `troupe status` can tell which are missing.
  std::vector<int> local_ranks;
  std::vector<MemberStatus> communicators;
  std::vector<PathStatus> paths;
  /// For each rank of the job, a number that identifies its process in other jobs too.
  std::vector<std::uint64_t> processes{};
  /// The deadlock that this process is part of, or is held up by. Its cycle is empty if there is none.
  Deadlock deadlock{};
};

std::string encode(const StatusReport& report);
/// Whether the text is a report from an incompatible release of Troupe.
bool has_other_protocol_version(std::string_view text);
/// Returns nothing if the text is not a valid report, or names ranks that a job of this size does not have.
std::optional<StatusReport> decode_status(std::string_view text, int job_size);

}  // namespace troupe
