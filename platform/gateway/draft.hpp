// A configuration that is not yet checked as a whole, and where its parts were written.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "platform/document.hpp"
#include "platform/gateway/config.hpp"

namespace troupe::gateway {

/// "queue", "group" or "channel"; empty if nothing has that name.
std::string_view kind_of(const Config& config, const std::string& name);

/// What a queue of that name has where its file says nothing.
QueueConfig queue_defaults(std::string_view name);

class Draft {
 public:
  /// `root` takes the blame for what has no place of its own.
  Draft(Node root, Config config) : root_(std::move(root)), config_(std::move(config)) {}

  [[nodiscard]] const Config& config() const { return config_; }
  Config take() && { return std::move(config_); }

  /// Adds the queues, groups, channels and routes that `parent` lists.
  void add(const Node& parent);
  /// Adds the default dead-letter queue, unless it is there.
  void add_dead_letters();

  [[nodiscard]] const Node& root() const { return root_; }
  [[nodiscard]] const Node& place_of(const std::string& name) const;
  /// The place of the last written of these routes.
  [[nodiscard]] const Node& place_of(const std::set<Route>& routes, const Node& otherwise) const;

 private:
  std::string claim_name(const Node& entity);
  void add_queue(const Node& node);
  void add_group(const Node& node);
  void add_channel(const Node& node);

  Node root_;
  Config config_;
  std::unordered_map<std::string, Node> entity_places_;
  std::vector<Node> route_places_;
};

/// Refuses a draft whose parts do not fit together.
void check(const Draft& draft);

}  // namespace troupe::gateway
