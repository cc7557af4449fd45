// A gateway's status, read from its JSON.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <troupe/gateway.hpp>
#include <vector>

namespace troupe::test {

struct EntityStatus {
  std::string kind, state, transport, blocked_by;
  std::uint64_t depth, limit, bytes, received, sent, unacknowledged, redelivered, dead_lettered, dropped,
      late, on_disk;
};

struct ClientStatus {
  std::string kind, queue, blocked_by;
  std::uint64_t pid, holds, messages;
};

struct Status {
  explicit Status(const Gateway& gateway);

  std::string name;
  std::uint64_t pid = 0;
  std::string disk_error;
  /// The messages in each stored queue that the file does not declare.
  std::map<std::string, std::uint64_t> undeclared;
  std::map<std::string, EntityStatus> entities;
  std::vector<ClientStatus> clients;
  /// What blocks each route, by "from>to".
  std::map<std::string, std::string> routes;
};

}  // namespace troupe::test
