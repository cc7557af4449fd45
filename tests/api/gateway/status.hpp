// A gateway's JSON status, parsed into structs for tests to check. Each field has the name of its JSON key.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <troupe/gateway.hpp>
#include <vector>

namespace troupe::test {

/// One queue, group or gateway channel.
struct EntityStatus {
  std::string kind, state, transport, blocked_by;
  std::uint64_t depth, limit, bytes, received, sent, unacknowledged, redelivered, dead_lettered, dropped,
      late, on_disk;
};

/// One connected producer or consumer.
struct ClientStatus {
  std::string kind, queue, blocked_by;
  std::uint64_t pid, holds, messages;
};

struct Status {
  /// Asks the gateway for its current status.
  explicit Status(const Gateway& gateway);

  std::string name;
  std::uint64_t pid = 0;
  std::string disk_error;
  /// The number of messages in each queue that is stored on disk but is not in the gateway file.
  std::map<std::string, std::uint64_t> undeclared;
  std::map<std::string, EntityStatus> entities;
  std::vector<ClientStatus> clients;
  /// Why each route is blocked. The key is "from>to".
  std::map<std::string, std::string> routes;
};

}  // namespace troupe::test
