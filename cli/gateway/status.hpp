// The status of a gateway (Troupe's message broker), parsed from the JSON that `Gateway::status` returns, and
// the formats in which `troupe status GATEWAY` prints it.
//
// The fields have the names of the JSON keys, which docs/gateway-cli.md describes. Each `blocked_by` is a
// sentence that says what holds that item up, or is empty if nothing does.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace troupe::cli {

/// A queue, a group of queues, or a gateway channel (a one-way link to another gateway).
struct EntityStatus {
  std::string name, kind, state, durability, transport, blocked_by;
  /// Current values: the waiting messages, those of them that are only on disk, the most that may wait, their
  /// total size, and the messages that were delivered but not yet acknowledged.
  std::uint64_t depth{}, on_disk{}, limit{}, bytes{}, unacknowledged{};
  /// Counts of messages since the gateway started.
  std::uint64_t received{}, sent{}, redelivered{}, dead_lettered{}, dropped{}, late{};
  /// Messages sent per second.
  double rate{};
};

/// A producer or a consumer that is attached to a queue.
struct ClientStatus {
  std::string id, kind, queue, pid, user, state, blocked_by;
  /// The messages that the client holds now, and the total that it has sent or acknowledged.
  std::uint64_t holds{}, messages{};
  double rate{};
};

/// A route, which moves messages from one entity to another.
struct RouteStatus {
  std::string from, to, blocked_by;
};

/// The folder of the stored queues. `error` is empty unless the gateway cannot write there.
struct DiskStatus {
  std::string folder, error;
};

/// Messages on disk for a queue, group or gateway channel that the gateway file no longer declares.
struct UndeclaredStatus {
  std::string name, kind;
  std::uint64_t messages{};
};

/// The whole status of a gateway at one moment.
struct GatewayStatus {
  std::string name, pid, state;
  DiskStatus disk;
  std::vector<EntityStatus> entities;
  std::vector<ClientStatus> clients;
  std::vector<RouteStatus> routes;
  std::vector<UndeclaredStatus> undeclared;
};

/// The names of each group's members, by the group's name.
using GroupMembers = std::map<std::string, std::vector<std::string>>;

/// Parses the result of `Gateway::status`.
GatewayStatus parse_status(const std::string& status);
/// Parses the result of `Gateway::configuration`, since the status does not list a group's members.
GroupMembers parse_group_members(const std::string& configuration);

// None of the texts below ends in a newline.

/// Reformats a JSON document, either on one line or indented.
std::string format_json(const std::string& json, bool one_line);
std::string as_table(const GatewayStatus& gateway);
/// Returns a Graphviz graph.
std::string as_dot(const GatewayStatus& gateway, const GroupMembers& members);
std::string as_prometheus(const GatewayStatus& gateway);

}  // namespace troupe::cli
