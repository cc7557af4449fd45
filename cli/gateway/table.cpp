// Formats a gateway's status as tables, which is the default for `troupe status GATEWAY`.
#include <fmt/core.h>

#include "cli/gateway/status.hpp"
#include "cli/text.hpp"

namespace troupe::cli {
namespace {

std::string remarks_on(const EntityStatus& entity) {
  std::string text = entity.transport.empty() ? "" : "over " + entity.transport;
  const auto note = [&](std::uint64_t count, std::string_view fate) {
    if (count > 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, fate);
  };
  note(entity.redelivered, "redelivered");
  note(entity.dead_lettered, "dead-lettered");
  note(entity.dropped, "dropped");
  note(entity.late, "late");
  return text;
}

std::string entity_table(const GatewayStatus& gateway) {
  std::vector<TableRow> rows{{"NAME", "KIND", "STATE", "DURABILITY", "DEPTH", "ON DISK", "BYTES", "UNACKED",
                              "RECEIVED", "SENT", "RATE/S", ""}};
  for (const EntityStatus& entity : gateway.entities) {
    rows.push_back({entity.name, entity.kind, entity.state, entity.durability,
                    fmt::format("{}/{}", entity.depth, entity.limit), std::to_string(entity.on_disk),
                    std::to_string(entity.bytes), std::to_string(entity.unacknowledged),
                    std::to_string(entity.received), std::to_string(entity.sent),
                    fmt::format("{:.0f}", entity.rate), remarks_on(entity)});
  }
  return format_table(std::move(rows), 4);
}

std::string client_table(const GatewayStatus& gateway) {
  if (gateway.clients.empty()) return "";
  std::vector<TableRow> rows{{"CLIENT", "QUEUE", "USER", "STATE", "PID", "HOLDS", "MESSAGES", "RATE/S", ""}};
  for (const ClientStatus& client : gateway.clients) {
    rows.push_back({client.kind + " " + client.id, client.queue, client.user, client.state,
                    client.pid == "0" ? "-" : client.pid, std::to_string(client.holds),
                    std::to_string(client.messages), fmt::format("{:.0f}", client.rate), ""});
  }
  return format_table(std::move(rows), 4);
}

std::string undeclared_list(const GatewayStatus& gateway) {
  if (gateway.undeclared.empty()) return "";
  std::string text = "\n\nStored, but no longer declared (declare them again to get their messages):";
  for (const UndeclaredStatus& stored : gateway.undeclared) {
    text += fmt::format("\n  {} {}: {}", stored.kind, printable(stored.name),
                        counted(stored.messages, "message"));
  }
  return text;
}

std::string blocked_list(const GatewayStatus& gateway) {
  std::string text;
  const auto note = [&](const std::string& what, const std::string& cause) {
    if (!cause.empty()) text += "\n  " + printable(what + ": " + cause);
  };
  note("disk", gateway.disk.error);
  for (const RouteStatus& route : gateway.routes)
    note("route " + route.from + " -> " + route.to, route.blocked_by);
  for (const EntityStatus& entity : gateway.entities)
    note(entity.kind + " " + entity.name, entity.blocked_by);
  for (const ClientStatus& client : gateway.clients) note(client.kind + " " + client.id, client.blocked_by);
  return text.empty() ? "\n\nNothing is blocked." : "\n\nBlocked:" + text;
}

}  // namespace

std::string as_table(const GatewayStatus& gateway) {
  const std::string folder =
      gateway.disk.folder.empty() ? "" : ", state in " + printable(gateway.disk.folder);
  return fmt::format("gateway {} (pid {}): {}, {}{}", printable(gateway.name), gateway.pid, gateway.state,
                     counted(gateway.routes.size(), "route"), folder) +
         entity_table(gateway) + client_table(gateway) + undeclared_list(gateway) + blocked_list(gateway);
}

}  // namespace troupe::cli
