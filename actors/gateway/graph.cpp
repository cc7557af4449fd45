#include "actors/gateway/graph.hpp"

#include <fmt/core.h>

#include "platform/gateway_file/draft.hpp"

namespace troupe::gateway {
namespace {

ChannelKey key_of(const Config& config, const ChannelConfig& channel) {
  return {0, config.rank, channel.peer_rank, channel.tag, channel.tag};
}

// The messages that count as lost if a node is removed. For a channel these include the ones already at the
// other gateway, because their producers could no longer learn what became of them.
std::size_t lost_if_removed(const GatewayChannel& channel) {
  return std::max(channel.message_count(), channel.sender->unsettled());
}
std::size_t lost_if_removed(const auto& node) { return node.message_count(); }

bool is_stored(const Queue& queue) { return queue.store->is_stored(); }
bool is_stored(const GatewayGroup& group) {
  return std::ranges::all_of(group.merge->members(), &QueueStore::is_stored);
}
bool is_stored(const GatewayChannel& /*channel*/) { return true; }

// The queues and channels whose messages leave by a route.
std::set<std::string> routed_in(const Config& config) {
  std::set<std::string> names;
  for (const Route& route : config.routes) {
    const auto group = config.groups.find(route.from);
    if (names.insert(route.from).second && group != config.groups.end())
      names.insert(group->second.members.begin(), group->second.members.end());
  }
  return names;
}

}  // namespace

template <class Visit>
void Graph::for_each_node(Visit visit) const {
  for (const auto& [name, channel] : channels) visit(name, channel);
  for (const auto& [name, group] : groups) visit(name, group);
  for (const auto& [name, queue] : queues) visit(name, queue);
}

bool Graph::survives(const std::string& name, const Config& next) const {
  if (queues.contains(name)) return next.queues.contains(name);
  if (groups.contains(name)) return next.groups.contains(name);
  return next.channels.contains(name) && channels.at(name).key == key_of(next, next.channels.at(name));
}

void Graph::check(const EditResult& next) const {
  const auto refuse = [](const std::string& why) { throw Error(ErrorCode::invalid_argument, why); };
  for_each_node([&](const std::string& name, const auto& node) {
    if (next.discard || survives(name, next.config) || lost_if_removed(node) == 0) return;
    refuse(fmt::format(R"("{}" still holds {} messages. Let it empty, or discard them)", name,
                       lost_if_removed(node)));
  });
  const std::set<std::string> routed = routed_in(next.config);
  for (const auto& [name, queue] : queues) {
    if (queue.clients > 0 && !survives(name, next.config))
      refuse(fmt::format("{} still has {} clients", queue.store->title, queue.clients));
    if (!queue.consumers->all().empty() && routed.contains(name))
      refuse(queue.store->title + " has consumers, so no route can take its messages");
  }
}

void Graph::apply(Config next) {
  for (auto& [name, group] : groups) {
    if (survives(name, next) && next.groups.at(name).policy != config_.groups.at(name).policy)
      group.router = make_router(next.groups.at(name).policy, group.router->title);
  }
  config_ = std::move(next);
  ++context.graph_version;
  remove_and_add();
  wire_nodes();
  wire_routes();
}

// Groups are removed first, because their merges hold messages that belong to the members.
void Graph::remove_and_add() {
  const auto removed = [&](const auto& named) {
    const auto& [name, node] = named;
    if (survives(name, config_)) return false;
    if (lost_if_removed(node) > 0)
      log(LogLevel::warn, fmt::format(R"(discarded {} messages with "{}")", lost_if_removed(node), name));
    node.erase(context);
    node.close(context);
    return true;
  };
  std::erase_if(groups, removed);
  for (const auto& [name, group] : groups) {
    const auto is_kept = [&](const auto& member) {
      return survives(node_of_key(member->key).second, config_);
    };
    if (!std::ranges::all_of(group.merge->members(), is_kept)) group.merge->set_members({});
  }
  std::erase_if(channels, removed);
  std::erase_if(queues, removed);
  for (const auto& [name, queue] : config_.queues) queues.try_emplace(name, *this, "queue", name);
  for (const auto& [name, group] : config_.groups) groups.try_emplace(name, context, name, group.policy);
  for (const auto& [name, channel] : config_.channels)
    channels.try_emplace(name, *this, name, key_of(config_, channel));
}

Queue& Graph::inbox(const std::string& name) {
  return queues.contains(name) ? queues.at(name) : channels.at(name).inbox;
}

const ActorRef<Source>& Graph::source(const std::string& name) const {
  if (groups.contains(name)) return groups.at(name).source;
  return queues.contains(name) ? queues.at(name).source : channels.at(name).inbox.source;
}

const std::shared_ptr<Router>& Graph::router(const std::string& name) const {
  if (groups.contains(name)) return groups.at(name).router;
  return queues.contains(name) ? queues.at(name).router : channels.at(name).router;
}

std::set<std::string> Graph::successors(const std::string& name) const {
  std::set<std::string> next;
  if (const auto merge = merged_by_.find(name); merge != merged_by_.end()) next.insert(merge->second);
  for (auto route = config_.routes.lower_bound({name, ""});
       route != config_.routes.end() && route->from == name; ++route) {
    const auto group = config_.groups.find(route->to);
    if (group == config_.groups.end()) {
      next.insert(route->to);
    } else {
      next.insert(group->second.members.begin(), group->second.members.end());
    }
  }
  return next;
}

void Graph::wire_nodes() {
  const std::set<std::string> routed = routed_in(config_);
  const auto reset = [&](const std::string& name, Queue& queue) {
    queue.store->routed = routed.contains(name);
    queue.store->reader = queue.source;
    queue.store->end_follows = queue.receives_dead_letters = queue.in_dynamic_group = false;
  };
  for (auto& [name, channel] : channels) {
    reset(name, channel.inbox);
    channel.sender->depth = channel.inbox.store->config.depth = config_.channels.at(name).depth;
  }
  for (auto& [name, queue] : queues) reset(name, queue);
  for (auto& [name, queue] : queues) {
    queue.store->configure(config_.queues.at(name));
    const std::string& dead_letters = queue.store->config.dead_letter;
    queue.consumers->send_dead_letters_to(dead_letters.empty() ? nullptr : &queues.at(dead_letters));
    if (!dead_letters.empty()) queues.at(dead_letters).receives_dead_letters = true;
  }
  wire_groups(routed);
}

void Graph::wire_groups(const std::set<std::string>& routed) {
  merged_by_.clear();
  for (auto& [name, group] : groups) {
    group.merge->config = config_.groups.at(name);
    group.router->members.clear();
    group.router->sources = 0;
    std::vector<std::shared_ptr<QueueStore>> merged;
    std::vector<Queue*> consumed;
    for (const std::string& member : group.merge->config.members) {
      group.router->members.push_back(router(member)->members[0]);
      if (queues.contains(member) && !routed.contains(member)) consumed.push_back(&queues.at(member));
      if (!routed.contains(name)) continue;
      merged.push_back(inbox(member).store);
      inbox(member).store->reader = group.source;
      merged_by_[member] = name;
    }
    group.merge->set_members(std::move(merged));
    if (!group.router->dynamic) continue;
    for (Queue* queue : consumed) queue->in_dynamic_group = true;
    static_cast<DynamicRouter&>(*group.router).queues = std::move(consumed);
  }
}

void Graph::wire_routes() {
  std::map<const Source*, std::vector<std::shared_ptr<Router>>> branches;
  std::map<const Destination*, std::set<std::string>> feeders;
  std::set<const Destination*> retried;
  for (const auto& [from, to] : config_.routes) {
    branches[source(from).get()].push_back(router(to));
    ++router(to)->sources;
    for (const auto& member : router(to)->members) {
      // Dead letters never end, so a stream does not wait for a route from them.
      if (from == default_dead_letters) {
        retried.insert(member.get());
      } else {
        feeders[member.get()].insert(from);
      }
    }
  }
  const auto wire = [&](const Queue& queue) {
    if (!queue.store->routed) branches[queue.source.get()] = {queue.consumers};
    queue.source->route(branches[queue.source.get()]);
    queue.destination->note_room();
  };
  for (const auto& [name, group] : groups) group.source->route(branches[group.source.get()]);
  for (auto& [name, queue] : queues) {
    wire(queue);
    if (retried.contains(queue.destination.get())) queue.receives_dead_letters = true;
    queue.destination->stream->configure(feeders[queue.destination.get()], queue.store->config);
  }
  for (auto& [name, channel] : channels) {
    wire(channel.inbox);
    channel.is_route_target =
        !feeders[channel.destination.get()].empty() || retried.contains(channel.destination.get());
    channel.destination->stream->configure(feeders[channel.destination.get()], {});
  }
  context.may_merge = !merged_by_.empty() || std::ranges::any_of(channels, [](const auto& named) {
    return named.second.is_route_target;
  });
}

// Groups tick first. A member with no consumer unloads its messages at its own tick, including those that
// were just read from the log for rebalancing.
void Graph::tick() {
  for (const auto& [name, group] : groups) {
    group.merge->tick();
    if (group.router->dynamic && group.router->sources > 0)
      static_cast<DynamicRouter&>(*group.router).rebalance();
  }
  const auto tick_queue = [](const Queue& queue) {
    queue.store->tick();
    queue.destination->stream->tick();
    queue.consumers->tick();
  };
  for (const auto& [name, queue] : queues) tick_queue(queue);
  for (const auto& [name, channel] : channels) {
    tick_queue(channel.inbox);
    channel.sender->outbox().tick();
    channel.destination->stream->tick();
  }
}

bool Graph::drained() const {
  bool drained = true;
  for_each_node([&](const std::string& name, const auto& node) {
    drained = drained && (node.message_count() == 0 || is_stored(node) || name == default_dead_letters);
  });
  const auto has_delivered = [](const auto& named) {
    return named.second.message_count() == 0 || named.second.consumers->all().empty();
  };
  const auto has_sent = [](const auto& named) {
    return named.second.sender->load() == 0 || !named.second.sender->connected();
  };
  return drained && std::ranges::all_of(queues, has_delivered) && std::ranges::all_of(channels, has_sent);
}

std::vector<Leftover> Graph::leftovers() const {
  std::vector<Leftover> left;
  for_each_node([&](const std::string& name, const auto& node) {
    if (node.message_count() > 0) left.push_back({name, node.message_count(), is_stored(node)});
  });
  return left;
}

void Graph::close() {
  for (const auto& [name, group] : groups) group.close(context);
  for (const auto& [name, channel] : channels) channel.close(context);
  for (const auto& [name, queue] : queues) queue.close(context);
  channels.clear();
  groups.clear();
  queues.clear();
  undeclared.clear();
}

std::pair<std::string, std::string> node_of_key(const std::string& key) {
  return {key.substr(0, key.find_first_of("-/")), key.substr(key.find('/') + 1)};
}

QueueStore& Graph::undeclared_store(const std::string& key) {
  std::shared_ptr<QueueStore>& store = undeclared[key];
  if (!store) {
    const auto [kind, name] = node_of_key(key);
    store = std::make_shared<QueueStore>(context, key, context.title(kind, name));
  }
  return *store;
}

std::shared_ptr<QueueStore> Graph::take_store(const std::string& key) {
  undeclared_store(key);
  return undeclared.extract(key).mapped();
}

void Graph::report_undeclared() {
  std::set<std::pair<std::string, std::string>> kept;
  std::erase_if(undeclared, [&](const auto& named) {
    QueueStore& store = *named.second;
    if (store.size() == 0) {
      store.erase();
      return true;
    }
    kept.insert(node_of_key(named.first));
    log(LogLevel::warn,
        fmt::format("{} has {} stored messages, but its file does not declare it. They are kept. "
                    "Declare it again to read them, or to discard them",
                    store.title, store.size()));
    return false;
  });
  std::vector<std::string> stale;
  for (const auto& [key, text] : context.changes.values()) {
    const auto entity = node_of_key(key);
    const auto& [kind, name] = entity;
    const bool of_entity = kind == "queue" || kind == "group" || kind == "channel";
    if (of_entity && kind_of(config_, name) != kind && !kept.contains(entity)) stale.push_back(key);
  }
  for (const std::string& key : stale) context.changes.erase_value(key);
}

}  // namespace troupe::gateway
