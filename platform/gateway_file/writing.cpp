// Writes a gateway file for people to read. Each queue, group, channel and route takes one line, and most
// settings appear only if they differ from their defaults.
#include <fmt/format.h>

#include "messages/enum_names.hpp"
#include "platform/gateway_file/draft.hpp"

namespace troupe::gateway {
namespace {

using Parts = std::vector<std::string>;

template <class Value>
std::string field(std::string_view key, const Value& value) {
  return fmt::format("\"{}\": {}", key, value);
}

std::string object(const Parts& fields) { return fmt::format("{{{}}}", fmt::join(fields, ", ")); }

template <class Items>
std::string list(const Items& items) {
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string to_json_text(Seconds time) {
  return time == never ? "\"never\"" : fmt::format("\"{}s\"", time.count());
}

std::string to_json_text(const std::pair<const std::string, QueueConfig>& entry) {
  const auto& [name, queue] = entry;
  const QueueConfig defaults = queue_defaults(name);
  Parts fields{field("name", json_string(name)), field("depth", queue.depth)};
  if (queue.durability != defaults.durability)
    fields.push_back(field("durability", json_string(enum_name(queue.durability))));
  if (queue.replacement_timeout != defaults.replacement_timeout)
    fields.push_back(field("replacement_timeout", to_json_text(queue.replacement_timeout)));
  if (queue.max_bytes != defaults.max_bytes) fields.push_back(field("max_bytes", queue.max_bytes));
  if (queue.overwrite) fields.push_back(field("when_full", "\"overwrite\""));
  if (queue.producers != defaults.producers) fields.push_back(field("producers", queue.producers));
  if (queue.ack_timeout != defaults.ack_timeout)
    fields.push_back(field("ack_timeout", to_json_text(queue.ack_timeout)));
  if (queue.max_deliveries != defaults.max_deliveries)
    fields.push_back(field("max_deliveries", queue.max_deliveries));
  if (queue.dead_letter != defaults.dead_letter)
    fields.push_back(field("dead_letter", json_string(queue.dead_letter)));
  if (queue.batch_count != 0) {
    fields.push_back(field("batch", object({field("count", queue.batch_count),
                                            field("timeout", to_json_text(queue.batch_timeout))})));
  }
  return object(fields);
}

std::string to_json_text(const std::pair<const std::string, GroupConfig>& entry) {
  const auto& [name, group] = entry;
  const GroupConfig defaults;
  Parts members;
  members.reserve(group.members.size());
  for (const std::string& member : group.members) members.push_back(json_string(member));
  Parts fields{field("name", json_string(name)), field("policy", json_string(enum_name(group.policy))),
               field("members", list(members))};
  if (group.gap_timeout != defaults.gap_timeout)
    fields.push_back(field("gap_timeout", to_json_text(group.gap_timeout)));
  if (group.depth != defaults.depth) fields.push_back(field("depth", group.depth));
  return object(fields);
}

std::string to_json_text(const std::pair<const std::string, ChannelConfig>& entry) {
  const auto& [name, channel] = entry;
  return object({field("name", json_string(name)), field("peer_rank", channel.peer_rank),
                 field("tag", channel.tag), field("depth", channel.depth)});
}

std::string to_json_text(const Route& route) {
  return object({field("from", json_string(route.from)), field("to", json_string(route.to))});
}

template <class Entries>
std::string lines(const Entries& entries) {
  Parts parts;
  parts.reserve(entries.size());
  for (const auto& entry : entries) parts.push_back(to_json_text(entry));
  return parts.empty() ? "[]" : fmt::format("[\n    {}\n  ]", fmt::join(parts, ",\n    "));
}

std::string by_rank(const std::map<int, HostPort>& peers) {
  Parts entries;
  for (const auto& [rank, address] : peers) {
    entries.resize(rank, "null");
    entries.push_back(json_string(describe(address)));
  }
  return list(entries);
}

}  // namespace

std::string describe(const HostPort& address) {
  return address.host.find(':') == std::string::npos ? fmt::format("{}:{}", address.host, address.port)
                                                     : fmt::format("[{}]:{}", address.host, address.port);
}

std::string write_config(const Config& config) {
  Parts fields{field("version", 1), field("name", json_string(config.name)), field("rank", config.rank),
               field("peers", by_rank(config.peers))};
  if (config.listen.port != 0) fields.push_back(field("listen", json_string(describe(config.listen))));
  if (!config.secret_file.empty()) fields.push_back(field("secret_file", json_string(config.secret_file)));
  if (!config.socket.empty()) fields.push_back(field("socket", json_string(config.socket)));
  if (!config.state.empty()) fields.push_back(field("state", json_string(config.state)));
  if (config.skip_damage) fields.push_back(field("on_damage", "\"skip\""));
  if (!config.allowed_users.empty() || !config.allowed_groups.empty()) {
    fields.push_back(field("allow", object({field("users", list(config.allowed_users)),
                                            field("groups", list(config.allowed_groups))})));
  }
  fields.push_back(field("drain_timeout", to_json_text(config.drain_timeout)));
  fields.push_back(field("queues", lines(config.queues)));
  fields.push_back(field("groups", lines(config.groups)));
  fields.push_back(field("channels", lines(config.channels)));
  fields.push_back(field("routes", lines(config.routes)));
  return fmt::format("{{\n  {}\n}}\n", fmt::join(fields, ",\n  "));
}

}  // namespace troupe::gateway
