// What a rank says of itself to `troupe status`, and the name of the socket at which it does.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// All that a socket's name tells, so that a rank which cannot answer is still known.
struct RankIdentity {
  /// The same on all ranks of a job. Until they have met, it stands for their root's address.
  std::uint32_t job = 0;
  int rank = 0;
  int size = 0;
  /// The rank is waiting for the others to reach the root, and answers nothing.
  bool at_rendezvous = false;
};

/// The start of an abstract socket's name, for this user. Any text may follow.
std::string socket_name(const RankIdentity& identity);
/// Empty unless the name is that of one of this user's ranks.
std::optional<RankIdentity> parse_socket_name(std::string_view name);

struct CallStatus {
  std::string call;
  double seconds = 0;
  /// Numbered as in the communicator.
  std::vector<int> waits_for;
};

/// A rank in one communicator.
struct MemberStatus {
  std::uint64_t communicator = 0;
  /// "world", "split" or "shrunk".
  std::string kind;
  /// The job rank of each rank.
  std::vector<int> members;
  int rank = 0;
  std::string state;
  std::string error;
  /// The last collective that it began, if any.
  std::string last_call;
  std::uint64_t unfinished = 0;
  /// The first few of those, collectives before others.
  std::vector<CallStatus> calls;
};

struct StatusReport {
  /// The job ranks on this host.
  std::vector<int> local_ranks;
  std::vector<MemberStatus> communicators;
};

std::string encode(const StatusReport& report);
bool has_other_protocol_version(std::string_view text);
/// Empty if the text is no survey, or names ranks that a job of this size lacks.
std::optional<StatusReport> decode_status(std::string_view text, int job_size);

}  // namespace troupe
