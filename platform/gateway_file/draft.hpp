// A configuration that is not yet checked as a whole, and where its parts were written.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "platform/gateway_file/config.hpp"
#include "platform/text/json_node.hpp"

namespace troupe::gateway {

/// "queue", "group" or "channel"; empty if nothing has that name.
std::string_view kind_of(const Config& config, const std::string& name);

/// What a queue of that name has where its file says nothing.
QueueConfig queue_defaults(std::string_view name);

class ConfigDraft {
 public:
  /// `root` takes the blame for what has no place of its own.
  ConfigDraft(JsonNode root, Config config) : root_(std::move(root)), config_(std::move(config)) {}

  [[nodiscard]] const Config& config() const { return config_; }
  Config take() && { return std::move(config_); }

  /// Adds the queues, groups, channels and routes that `parent` lists.
  void add(const JsonNode& parent);
  /// Adds the default dead-letter queue, unless it is there.
  void add_dead_letters();

  [[nodiscard]] const JsonNode& root() const { return root_; }
  [[nodiscard]] const JsonNode& place_of(const std::string& name) const;
  /// The place of the last written of these routes.
  [[nodiscard]] const JsonNode& place_of(const std::set<Route>& routes, const JsonNode& otherwise) const;

 private:
  std::string claim_name(const JsonNode& entity);
  void add_queue(const JsonNode& node);
  void add_group(const JsonNode& node);
  void add_channel(const JsonNode& node);

  JsonNode root_;
  Config config_;
  std::unordered_map<std::string, JsonNode> entity_places_;
  std::vector<JsonNode> route_places_;
};

/// Refuses a draft whose parts do not fit together.
void check(const ConfigDraft& draft);

}  // namespace troupe::gateway
