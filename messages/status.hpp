// The protocol between a running rank and `troupe status`. Each rank listens on an abstract Unix socket, and
// sends a StatusReport, as JSON, to whoever connects.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// The facts that are encoded in the socket's name, so that even a rank which cannot answer can be listed.
struct RankIdentity {
  /// An id that is the same on all ranks of a job. During the rendezvous it is a hash of the root's address.
  std::uint32_t job = 0;
  int rank = 0;
  int size = 0;
  /// The rank is still waiting for the others to reach the root, and does not answer connections.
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
  /// How the communicator was made: "world", "split" or "shrunk".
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
};

/// A process's whole answer.
struct StatusReport {
  /// The ranks of the job that run on this host, so that the reader can tell which are missing.
  std::vector<int> local_ranks;
  std::vector<MemberStatus> communicators;
};

std::string encode(const StatusReport& report);
/// Whether the text is a report from an incompatible release of Troupe.
bool has_other_protocol_version(std::string_view text);
/// Returns nothing if the text is not a valid report, or names ranks that a job of this size does not have.
std::optional<StatusReport> decode_status(std::string_view text, int job_size);

}  // namespace troupe
