#include "platform/gateway_file/draft.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "platform/gateway_file/values.hpp"

namespace troupe::gateway {
namespace {

enum class WhenFull : std::uint8_t { wait, overwrite };

constexpr int max_deliveries_limit = 255;
constexpr std::size_t max_producers = 65'536;

void read_batch(const JsonNode& node, QueueConfig& queue) {
  node.allow_only({"count", "timeout"});
  if (const auto timeout = node.find("timeout")) queue.batch_timeout = read_positive_time(*timeout);
  const auto count = node.find("count");
  if (!count && queue.batch_timeout == never) node.refuse("a batch needs a count, a timeout or both");
  queue.batch_count = count ? read_count(*count, max_batch) : std::min(queue.depth, max_batch);
  if (queue.batch_count > queue.depth) {
    count->refuse(
        fmt::format("it is {}, which is above the queue's depth of {}", queue.batch_count, queue.depth));
  }
}

int only_other_peer(const Config& config, const JsonNode& channel) {
  const std::size_t others = config.peers.size() - config.peers.count(config.rank);
  if (others != 1)
    channel.refuse(fmt::format("the key \"peer_rank\" is missing, and there are {} other peers", others));
  const int first = config.peers.begin()->first;
  return first == config.rank ? config.peers.rbegin()->first : first;
}

}  // namespace

std::string_view kind_of(const Config& config, const std::string& name) {
  if (config.queues.contains(name)) return "queue";
  if (config.groups.contains(name)) return "group";
  return config.channels.contains(name) ? "channel" : "";
}

QueueConfig queue_defaults(std::string_view name) {
  if (name != default_dead_letters) return {};
  return {.depth = max_queue_depth, .max_deliveries = 0, .dead_letter = ""};
}

void ConfigDraft::add(const JsonNode& parent) {
  for (const JsonNode& node : list_at(parent, "queues", max_entities + 1)) add_queue(node);
  for (const JsonNode& node : list_at(parent, "groups", max_entities)) add_group(node);
  for (const JsonNode& node : list_at(parent, "channels", max_entities)) add_channel(node);
  route_locations_ = list_at(parent, "routes", max_routes);
  for (const JsonNode& node : route_locations_) config_.routes.insert(read_route(node));
}

void ConfigDraft::add_dead_letters() {
  config_.queues.emplace(default_dead_letters, queue_defaults(default_dead_letters));
}

const JsonNode& ConfigDraft::location_of(const std::string& name) const {
  const auto found = entity_locations_.find(name);
  return found == entity_locations_.end() ? root_ : found->second;
}

const JsonNode& ConfigDraft::location_of(const std::set<Route>& routes, const JsonNode& otherwise) const {
  const auto found = std::find_if(route_locations_.rbegin(), route_locations_.rend(),
                                  [&](const JsonNode& node) { return routes.contains(read_route(node)); });
  return found == route_locations_.rend() ? otherwise : *found;
}

std::string ConfigDraft::claim_name(const JsonNode& entity) {
  const JsonNode node = entity.at("name");
  std::string name = read_name(node);
  if (const auto [first, is_new] = entity_locations_.emplace(name, entity); !is_new)
    node.refuse(fmt::format("the name {} is also at {}", json_string(name), first->second.location()));
  if (const std::string_view kind = kind_of(config_, name); !kind.empty()) {
    node.refuse(fmt::format("there is already a {} {}; to change it, remove it in the same edit", kind,
                            json_string(name)));
  }
  return name;
}

void ConfigDraft::add_queue(const JsonNode& node) {
  node.allow_only({"name", "depth", "max_bytes", "when_full", "producers", "ack_timeout", "max_deliveries",
                   "dead_letter", "batch", "durability", "replacement_timeout"});
  std::string name = claim_name(node);
  QueueConfig queue = queue_defaults(name);
  if (const auto value = node.find("depth")) queue.depth = read_count(*value, max_queue_depth);
  if (const auto value = node.find("durability")) queue.durability = read_enum<Durability>(*value);
  if (const auto value = node.find("replacement_timeout")) queue.replacement_timeout = read_time(*value);
  if (const auto value = node.find("max_bytes")) {
    const double bytes = value->quantity(Unit::bytes);
    value->require(bytes == 0 || bytes >= 1, "at least 1 byte, or 0 for no limit");
    queue.max_bytes = static_cast<std::size_t>(bytes);
  }
  if (const auto value = node.find("when_full"))
    queue.overwrite = read_enum<WhenFull>(*value) == WhenFull::overwrite;
  if (const auto value = node.find("producers")) queue.producers = read_count(*value, max_producers);
  if (const auto value = node.find("ack_timeout")) queue.ack_timeout = read_positive_time(*value);
  if (const auto value = node.find("max_deliveries"))
    queue.max_deliveries = value->integer(0, max_deliveries_limit);
  if (const auto value = node.find("dead_letter")) {
    if (name == default_dead_letters)
      value->refuse("the default dead-letter queue has none of its own; give it a route instead");
    queue.dead_letter = read_name(*value);
  }
  if (const auto value = node.find("batch")) read_batch(*value, queue);
  config_.queues.emplace(std::move(name), std::move(queue));
}

void ConfigDraft::add_group(const JsonNode& node) {
  node.allow_only({"name", "policy", "members", "gap_timeout", "depth"});
  std::string name = claim_name(node);
  GroupConfig group;
  if (const auto value = node.find("policy")) group.policy = read_enum<GroupPolicy>(*value);
  if (const auto value = node.find("gap_timeout")) group.gap_timeout = read_time(*value);
  if (const auto value = node.find("depth")) group.depth = read_count(*value, max_group_depth);
  std::set<std::string> seen;
  for (const JsonNode& member : node.at("members").items(max_members)) {
    group.members.push_back(read_name(member));
    if (!seen.insert(group.members.back()).second)
      member.refuse(fmt::format("{} is already a member", json_string(group.members.back())));
  }
  if (group.members.empty()) node.at("members").refuse("a group needs at least one member");
  config_.groups.emplace(std::move(name), std::move(group));
}

void ConfigDraft::add_channel(const JsonNode& node) {
  node.allow_only({"name", "peer_rank", "tag", "depth"});
  std::string name = claim_name(node);
  ChannelConfig channel;
  const auto peer = node.find("peer_rank");
  channel.peer_rank = peer ? read_rank(*peer) : only_other_peer(config_, node);
  if (const auto value = node.find("tag")) channel.tag = value->integer(0, std::numeric_limits<int>::max());
  if (const auto value = node.find("depth")) channel.depth = read_count(*value, max_queue_depth);
  config_.channels.emplace(std::move(name), channel);
}

}  // namespace troupe::gateway
