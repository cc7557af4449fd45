// What is said on a fresh connection: to the root while joining, and to a peer to open a channel.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "messages/channel.hpp"
#include "messages/notice.hpp"

namespace troupe {

struct Hello {
  int rank = 0;
  int size = 0;
  bool strict = false;
  /// Seconds for which the rank will still wait.
  double patience = 0;
  std::vector<std::string> transports;
  /// Ranks on one machine share cores. Those on one host (a machine and a network namespace) can share
  /// memory.
  std::string machine;
  std::string host;
  std::vector<int> cpus;
  /// Cores' worth of time that the rank's control group may use; 0 for no limit.
  double cpu_quota = 0;
  std::string cpu_quota_group;
  /// -1 unless all its cores are on one.
  int numa_node = -1;
  /// From rank 0 only: see platform/settings/selection_config.hpp.
  std::string policy{};
  /// While a job grows, how many ranks it had. A process that asks to be one of the rest has a rank of -1.
  int veterans = 0;
};

/// Everyone has said hello. `token` keeps this job's connections apart from any other's.
struct Welcome {
  std::string token;
  bool spans_hosts = false;
  // News to a newcomer.
  int rank = 0;
  int size = 0;
};

struct PeerAddress {
  std::string local_name;  // an abstract Unix socket; empty without shared memory
  std::uint16_t port = 0;  // 0 without TCP and verbs
  /// Empty for a rank on the root's host: each peer then uses the address by which it reached the root.
  std::vector<std::string> ips;
  /// Those that the rank allows.
  std::vector<std::string> transports{};
  /// The name of its Presence, by which the ranks of its host can tell that it has ended.
  std::string presence{};
};

struct RosterEntry {
  PeerAddress address;
  int host = 0;
  /// The ranks on its machine outnumber their cores.
  bool crowded = false;
  /// The ranks in its control group outnumber the cores' worth of time that they may use.
  bool rationed = false;
  int numa_node = -1;
};

struct Roster {
  std::vector<RosterEntry> ranks;
  /// The transports that every rank allows, in rank 0's order.
  std::vector<std::string> transports;
  std::string policy{};
};

/// Key and geometry as the dialling end sees them.
struct ChannelRequest {
  ChannelKey key;
  Geometry geometry;
  int job_rank = 0;
};

enum class ChannelVerdict : std::uint8_t {
  accepted,
  crossed,  // both ends dialled, and the other connection wins
  gone,     // the rank has left that communicator
};

struct ChannelReply {
  ChannelVerdict verdict = ChannelVerdict::gone;
};

/// How much of a byte stream's frames and notices has come whole. Both wrap.
struct StreamPosition {
  std::uint32_t frames = 0;
  std::uint32_t notices = 0;
};

/// Stands for a ChannelRequest where a link has lost its connection, and answers one such.
struct ReconnectMessage {
  ChannelRequest request;
  /// Counts the lower rank's attempts, so that a late one is known.
  std::uint64_t attempt = 0;
  StreamPosition position;
};

using Gid = std::array<std::uint8_t, 16>;

enum class GidKind : std::uint8_t { infiniband, roce_v1, roce_v2 };

/// One end of an RDMA connection. The two ends swap these before a ChannelRequest.
struct QueuePairInfo {
  Geometry geometry;
  Gid gid{};
  GidKind kind = GidKind::infiniband;
  std::uint16_t lid = 0;
  /// Its port cannot be addressed by LID alone.
  bool needs_gid = false;
  std::uint32_t queue_pair = 0;
  std::uint32_t first_packet = 0;
  /// As verbs numbers it.
  int mtu = 0;
  std::uint32_t largest_message = 0;
  /// How many reads it can serve at once.
  int reads = 0;
  std::uint64_t inbox = 0;
  std::uint32_t inbox_key = 0;
};

using SetupMessage = std::variant<Hello, Welcome, PeerAddress, Roster, ChannelRequest, ChannelReply, Fault,
                                  QueuePairInfo, ReconnectMessage>;

/// What a RootInfo's text holds.
struct Invitation {
  std::string local_name;
  std::vector<std::string> hosts;
  std::uint16_t port = 0;
  std::string key;
};

}  // namespace troupe
