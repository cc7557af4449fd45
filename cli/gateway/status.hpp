// A gateway's status, and the forms in which `troupe status` shows it. None ends in a newline.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace troupe::cli {

// The fields are named as in the JSON.
struct EntityStatus {
  std::string name, kind, state, durability, transport, blocked_by;
  std::uint64_t depth{}, on_disk{}, limit{}, bytes{}, unacknowledged{};
  std::uint64_t received{}, sent{}, redelivered{}, dead_lettered{}, dropped{}, late{};
  double rate{};
};

struct ClientStatus {
  std::string id, kind, queue, pid, user, state, blocked_by;
  std::uint64_t holds{}, messages{};
  double rate{};
};

struct RouteStatus {
  std::string from, to, blocked_by;
};

struct DiskStatus {
  std::string folder, error;
};

/// Stored messages whose queue, group or channel is no longer in the gateway's file.
struct UndeclaredStatus {
  std::string name, kind;
  std::uint64_t messages{};
};

struct GatewayStatus {
  std::string name, pid, state;
  DiskStatus disk;
  std::vector<EntityStatus> entities;
  std::vector<ClientStatus> clients;
  std::vector<RouteStatus> routes;
  std::vector<UndeclaredStatus> undeclared;
};

/// By group.
using GroupMembers = std::map<std::string, std::vector<std::string>>;

GatewayStatus parse_status(const std::string& status);
GroupMembers parse_group_members(const std::string& configuration);

std::string format_json(const std::string& json, bool one_line);
std::string as_table(const GatewayStatus& gateway);
std::string as_dot(const GatewayStatus& gateway, const GroupMembers& members);
std::string as_prometheus(const GatewayStatus& gateway);

}  // namespace troupe::cli
