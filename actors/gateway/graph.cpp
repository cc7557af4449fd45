#include "actors/gateway/graph.hpp"

#include <fmt/core.h>

namespace troupe::gateway {
namespace {

void retire(Context& context, Source& source) {
  source.route(std::vector<std::shared_ptr<Router>>());
  context.loop.tell(source, Close{});
}

ChannelKey key_of(const Config& config, const ChannelConfig& channel) {
  return {0, config.rank, channel.peer_rank, channel.tag, channel.tag};
}

// A channel that is removed can no longer tell producers what becomes of the messages that it has passed on.
std::size_t lost_with(const Channel& channel) { return channel.inbox.holds() + channel.sender->unsettled(); }
std::size_t lost_with(const auto& holder) { return holder.holds(); }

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

Queue::Queue(Context& context, const std::string& title)
    : store(std::make_shared<Store>(title)),
      destination(context.loop.spawn<Destination>(context, title, store)),
      source(Source::make(context, title, store)),
      consumers(std::make_shared<ConsumerGroup>(context, store, *destination)) {
  router->members = {destination};
  store->on_room = [weak = std::weak_ptr(destination)] {
    if (const auto alive = weak.lock()) alive->note_room();
  };
}

void Queue::close(Context& context) const {
  store->clear();
  consumers->close();
  retire(context, *source);
  context.loop.tell(*destination, Close{});
}

Group::Group(Context& context, const std::string& title, Policy policy)
    : router(make_router(policy)),
      merge(std::make_shared<Merge>(title)),
      source(Source::make(context, title, merge)) {
  router->title = title;
}

void Group::close(Context& context) const {
  merge->clear();
  retire(context, *source);
}

Channel::Channel(Context& context, const std::string& title, const ChannelKey& identity)
    : key(identity),
      sender(std::make_shared<Sender>(context, title, key)),
      destination(context.loop.spawn<Destination>(context, title, sender)),
      inbox(context, title) {
  router->members = {destination};
  sender->destination = destination;
  context.loop.tell(*destination, Fail{});
}

// The receiver goes first: what is dropped here is not settled, so that its sender tries the next gateway.
void Channel::close(Context& context) const {
  if (receiver) {
    receiver->close();
    retire(context, *reader);
  }
  inbox.close(context);
  sender->close();
  context.loop.tell(*destination, Close{});
}

template <class Visit>
void Graph::for_each_holder(Visit visit) const {
  for (const auto& [name, channel] : channels) visit(name, channel);
  for (const auto& [name, group] : groups) visit(name, group);
  for (const auto& [name, queue] : queues) visit(name, queue);
}

bool Graph::survives(const std::string& name, const Config& next) const {
  if (queues.contains(name)) return next.queues.contains(name);
  if (groups.contains(name)) return next.groups.contains(name);
  return next.channels.contains(name) && channels.at(name).key == key_of(next, next.channels.at(name));
}

void Graph::check(const Edited& next) const {
  const auto refuse = [](const std::string& why) { throw Error(ErrorCode::invalid_argument, why); };
  for_each_holder([&](const std::string& name, const auto& holder) {
    if (next.discard || survives(name, next.config) || lost_with(holder) == 0) return;
    refuse(fmt::format(R"("{}" still holds {} messages. Let it empty, or discard them)", name,
                       lost_with(holder)));
  });
  const std::set<std::string> routed = routed_in(next.config);
  for (const auto& [name, queue] : queues) {
    if (queue.clients > 0 && !survives(name, next.config))
      refuse(fmt::format("{} still has {} clients", queue.store->title, queue.clients));
    if (!queue.consumers->members.empty() && routed.contains(name))
      refuse(queue.store->title + " has consumers, so no route can take its messages");
  }
}

void Graph::apply(Config next) {
  for (auto& [name, group] : groups) {
    if (!survives(name, next) || next.groups.at(name).policy == config_.groups.at(name).policy) continue;
    const std::string title = group.router->title;
    (group.router = make_router(next.groups.at(name).policy))->title = title;
  }
  config_ = std::move(next);
  remove_and_add();
  wire_entities();
  wire_routes();
}

void Graph::remove_and_add() {
  const auto removed = [&](const auto& named) {
    const auto& [name, holder] = named;
    if (survives(name, config_)) return false;
    if (lost_with(holder) > 0)
      log(LogLevel::warn, fmt::format(R"(discarded {} messages with "{}")", lost_with(holder), name));
    holder.close(context_);
    return true;
  };
  std::erase_if(channels, removed);
  std::erase_if(groups, removed);
  std::erase_if(queues, removed);
  for (const auto& [name, queue] : config_.queues)
    queues.try_emplace(name, context_, context_.title("queue", name));
  for (const auto& [name, group] : config_.groups)
    groups.try_emplace(name, context_, context_.title("group", name), group.policy);
  for (const auto& [name, channel] : config_.channels)
    channels.try_emplace(name, context_, context_.title("channel", name), key_of(config_, channel));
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

void Graph::wire_entities() {
  const std::set<std::string> routed = routed_in(config_);
  const auto reset = [&](const std::string& name, Queue& queue) {
    queue.store->routed = routed.contains(name);
    queue.store->reader = queue.source;
    queue.takes_dead_letters = false;
  };
  for (auto& [name, channel] : channels) {
    reset(name, channel.inbox);
    channel.sender->depth = channel.inbox.store->config.depth = config_.channels.at(name).depth;
  }
  for (auto& [name, queue] : queues) reset(name, queue);
  for (auto& [name, queue] : queues) {
    const std::string& graveyard = (queue.store->config = config_.queues.at(name)).dead_letter;
    queue.consumers->send_dead_letters_to(graveyard.empty() ? nullptr : queues.at(graveyard).destination);
    if (!graveyard.empty()) queues.at(graveyard).takes_dead_letters = true;
  }
  for (auto& [name, group] : groups) {
    group.merge->config = config_.groups.at(name);
    group.merge->members.clear();
    group.router->members.clear();
    group.router->sources = 0;
    for (const std::string& member : group.merge->config.members) {
      group.router->members.push_back(router(member)->members[0]);
      if (!routed.contains(name)) continue;
      group.merge->members.push_back(inbox(member).store);
      inbox(member).store->reader = group.source;
    }
  }
}

void Graph::wire_routes() {
  std::map<const Source*, std::vector<std::shared_ptr<Router>>> branches;
  std::map<const Destination*, std::set<const Source*>> feeders;
  std::set<const Destination*> retried;
  for (const auto& [from, to] : config_.routes) {
    branches[source(from).get()].push_back(router(to));
    ++router(to)->sources;
    for (const auto& member : router(to)->members) {
      // Dead letters are no stream, and never end.
      if (from == default_dead_letters) {
        retried.insert(member.get());
      } else {
        feeders[member.get()].insert(source(from).get());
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
    if (retried.contains(queue.destination.get())) queue.takes_dead_letters = true;
    queue.destination->set_routes(feeders[queue.destination.get()], queue.store->config.producers);
  }
  for (auto& [name, channel] : channels) {
    wire(channel.inbox);
    channel.fed = !feeders[channel.destination.get()].empty() || retried.contains(channel.destination.get());
    channel.destination->set_routes(feeders[channel.destination.get()], 1);
  }
}

bool Graph::empty() const {
  bool empty = true;
  for_each_holder([&](const std::string& name, const auto& holder) {
    empty = empty && (holder.holds() == 0 || name == default_dead_letters);
  });
  return empty;
}

std::vector<Leftover> Graph::close() {
  std::vector<Leftover> left;
  for_each_holder([&](const std::string& name, const auto& holder) {
    if (holder.holds() > 0) left.push_back({name, holder.holds()});
    holder.close(context_);
  });
  channels.clear();
  groups.clear();
  queues.clear();
  return left;
}

}  // namespace troupe::gateway
