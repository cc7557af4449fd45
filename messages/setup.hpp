// The messages that are sent on a new connection, before it carries any data. They travel as JSON, so their
// field names and their order in SetupMessage are part of the wire protocol.
//
// A job is a set of processes (ranks) that communicate. To join one, a rank connects to the job's rendezvous
// server, which rank 0 runs and which is called the root, and sends a Hello. When all ranks have done so, the
// root sends a Welcome, the rank answers with its PeerAddress, and the root sends the Roster.
//
// To open a channel (a connection for data, see channel.hpp), one rank dials its peer and sends a
// ChannelRequest, which gets a ChannelReply. Either end can send a Fault (an error) in place of any message.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "messages/channel.hpp"
#include "messages/notice.hpp"

namespace troupe {

/// An earlier job that a joining process is still in, and whose network the new job may share.
struct LiveJob {
  /// As in the job's Roster.
  std::string job;
  /// The ranks that the process has in that job, in its order of preference. There are several if they are
  /// threads.
  std::vector<int> ranks;
};

/// What a rank tells the root about itself.
struct Hello {
  int rank = 0;
  int size = 0;
  /// Reductions must combine the ranks in a fixed order, so that floating-point results do not depend on the
  /// algorithm. All ranks must agree on this.
  bool strict = false;
  /// How many more seconds the rank will wait for the join to finish.
  double time_left = 0;
  std::vector<std::string> transports;
  /// Ranks with the same `machine` share processors. Ranks with the same `host`, which is a machine and a
  /// network namespace, can also share memory.
  std::string machine;
  std::string host;
  /// The processors on which the rank may run.
  std::vector<int> cpus;
  /// The CPU time that the rank's control group may use, in cores; 0 for no limit.
  double cpu_quota = 0;
  /// Identifies that control group, since all ranks in it share the quota.
  std::string cpu_quota_group;
  /// The NUMA node that has all of `cpus`, or -1 if there is no such node.
  int numa_node = -1;
  /// Rank 0's settings for choosing algorithms (an encoded SelectionConfig), which all ranks must share.
  /// Empty from other ranks.
  std::string selection{};
  /// Nonzero only when a running job grows, for which its ranks and the new processes meet at a root. Each
  /// existing rank then sends the job's old size here. A new process sends 0, and a `rank` of -1.
  int members_before_grow = 0;
  std::vector<LiveJob> live_jobs{};
  /// A random number that is the same in all jobs that the process joins, by which `troupe status` relates
  /// them.
  std::uint64_t process = 0;
};

/// The root's decision that a new job uses the network of an earlier one, which all its ranks are in.
struct SharedJob {
  /// Empty if the new job makes a network of its own.
  std::string job;
  /// The rank that the receiver has in the earlier job.
  int rank = 0;
  /// The id under which the new job's communicator uses that network.
  std::uint64_t communicator = 0;
};

/// The root's answer once every rank has sent its Hello. `token` is random, and goes into the secret key that
/// authenticates the job's connections, so that connections from another job are refused. `spans_hosts` says
/// that the ranks are on several hosts; only then do they listen beyond loopback.
struct Welcome {
  std::string token;
  bool spans_hosts = false;
  // A process that joins a running job learns its rank and the job's size from these two.
  int rank = 0;
  int size = 0;
  /// A rank that shares a network opens no listener, so its PeerAddress has only `transports_with_device`.
  SharedJob shared{};
};

/// One address of one of a host's network interfaces.
struct InterfaceInfo {
  std::string name;
  std::string ip;
  /// The length of the subnet's prefix, in bits.
  int prefix = 0;
  /// The speed that the interface reports, in Mbit/s, or 0 if it reports none.
  int megabits = 0;
};

/// Where a process listens for its peers.
struct PeerAddress {
  std::string local_name;  // an abstract Unix socket, or empty if it has none
  std::uint16_t port = 0;  // a TCP port, or 0 if it has none
  /// Empty for a rank on the root's host: each peer then uses the address by which it reached the root.
  std::vector<std::string> ips;
  /// The names of the transports that the process allows.
  std::vector<std::string> transports{};
  /// The name of a Unix socket that the process keeps bound, so that the ranks of its host can tell when it
  /// has ended (see transport/sockets/presence.hpp).
  std::string presence{};
  /// The interfaces on which the process may be reached, from which its peers work out further paths to it.
  std::vector<InterfaceInfo> interfaces{};
  /// True if TROUPE_INTERFACES is set, so that traffic must keep to `interfaces`.
  bool restricted = false;
  /// The names of the transports for which the process looked for a device, and found a usable one.
  std::vector<std::string> transports_with_device{};
};

/// What every rank knows about one rank of the job.
struct RosterEntry {
  PeerAddress address;
  /// Ranks on the same host have the same number.
  int host = 0;
  /// True if this rank's machine has more ranks than processors for them.
  bool crowded = false;
  /// True if this rank's control group has more ranks than its CPU quota has cores.
  bool rationed = false;
  int numa_node = -1;
  /// As in the rank's Hello.
  std::uint64_t process = 0;
};

/// The list of a job's ranks, which every rank gets at the end of the join. `selection` is rank 0's
/// Hello::selection.
struct Roster {
  std::vector<RosterEntry> ranks;
  /// The transports that every rank allows, in rank 0's order.
  std::vector<std::string> transports;
  std::string selection{};
  /// The round trip between the job's hosts in seconds, as measured during the join. It is 0 on one host.
  double round_trip = 0;
  /// A random name for the job, by which later joins offer its network. It is no secret, and admits nobody.
  /// Empty if the job has no root.
  std::string job{};
  /// If the job shares an earlier job's network, the rank that each of `ranks` has there. Otherwise empty.
  std::vector<int> shared_ranks{};
};

/// Asks a peer to open a channel. `key` identifies the channel, and `geometry` gives the number and size of
/// its buffers, both as the dialling end sees them. `job_rank` is the dialler's rank in the whole job,
/// whereas the key has its rank in one communicator.
struct ChannelRequest {
  ChannelKey key;
  Geometry geometry;
  int job_rank = 0;
  /// The name of the transport that is to carry the channel's frames.
  std::string transport{};
};

/// The listener's decision on a ChannelRequest.
enum class ChannelVerdict : std::uint8_t {
  accepted,
  crossed,  // both ends dialled at once, and the other connection is the one to keep
  gone,     // the listener is not in that communicator, or the request does not match its own view of it
};

struct ChannelReply {
  ChannelVerdict verdict = ChannelVerdict::gone;
};

/// The first message on a socket between two peers. It asks to make the socket one of the streams of their
/// connection (transport/connection/connection.hpp).
struct StreamRequest {
  int job_rank = 0;
  /// Each end numbers its connections, so that a socket never joins two ends that belong to different ones.
  /// `connection` is the dialler's number, and `peer_connection` the listener's, or 0 if that is not known
  /// yet.
  std::uint64_t connection = 0;
  std::uint64_t peer_connection = 0;
  /// The network path that the socket takes, and the socket's number among the streams of that path.
  int path = 0;
  int index = 0;
};

/// Answers a StreamRequest. `connection` is the listener's number for the connection.
struct StreamReply {
  ChannelVerdict verdict = ChannelVerdict::gone;
  std::uint64_t connection = 0;
};

/// What one end of an RDMA link must know about the other.
struct RdmaChannel {
  /// The id of the region that holds the sender's slots for incoming frames.
  std::uint32_t inbox = 0;
  /// The dialler has no other transport, and wants the link even if no queue pair works just now.
  bool insists = false;
};

using SetupMessage = std::variant<Hello, Welcome, PeerAddress, Roster, ChannelRequest, ChannelReply, Fault,
                                  RdmaChannel, StreamRequest, StreamReply>;

/// The content of a RootInfo, the token that a program can pass to its ranks in place of the root's address.
/// It says where the root listens (an abstract Unix socket, or TCP), and has a random key that admits a rank.
struct Invitation {
  std::string local_name;
  std::vector<std::string> hosts;
  std::uint16_t port = 0;
  std::string key;
};

}  // namespace troupe
