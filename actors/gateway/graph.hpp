// A gateway's queues, groups and channels, and the actors that serve them.
#pragma once

#include <troupe/gateway.hpp>

#include "actors/gateway/clients/consumer_group.hpp"
#include "actors/gateway/clients/workers.hpp"
#include "actors/gateway/peers/channel_receiver.hpp"
#include "actors/gateway/peers/channel_sender.hpp"
#include "actors/gateway/routing/dynamic_router.hpp"
#include "actors/gateway/routing/merge.hpp"

namespace troupe::gateway {

/// Messages a second, between the last two readings.
struct RateMeter {
  void read(std::uint64_t count, Seconds elapsed) {
    rate = static_cast<double>(count - std::min(std::exchange(last, count), count)) / elapsed.count();
  }

  std::uint64_t last = 0;
  double rate = 0;
};

struct Queue {
  /// `kind` starts its keys in the journal.
  Queue(Graph& graph, const std::string& kind, std::string its_name);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  [[nodiscard]] std::size_t holds() const { return store->load(); }
  /// Drops its messages and its state on disk.
  void erase(GatewayContext& context) const;
  void close(GatewayContext& context) const;

  const std::string name;
  std::shared_ptr<QueueStore> store;
  ActorRef<Destination> destination;
  ActorRef<Source> source;
  std::shared_ptr<ConsumerGroup> consumers;
  /// For the routes that lead here.
  std::shared_ptr<Router> router = std::make_shared<Router>();
  /// It gets dead letters, or a route from them.
  bool has_other_feeders = false;
  bool in_dynamic_group = false;
  int clients = 0;
  RateMeter meter;
};

std::shared_ptr<Router> make_router(GroupPolicy policy, std::string title);

struct GatewayGroup {
  GatewayGroup(GatewayContext& context, const std::string& name, GroupPolicy policy);

  [[nodiscard]] std::size_t holds() const { return merge->size(); }
  void erase(GatewayContext& context) const;
  void close(GatewayContext& context) const;

  std::shared_ptr<Router> router;
  std::shared_ptr<Merge> merge;
  ActorRef<Source> source;
  RateMeter meter;
};

/// It has both sides, since only its routes say which it is.
struct GatewayChannel {
  GatewayChannel(Graph& graph, const std::string& name, const ChannelKey& identity);

  [[nodiscard]] std::size_t holds() const { return inbox.holds() + sender->load(); }
  [[nodiscard]] bool sends() const { return fed || sender->load() > 0 || sender->outbox().ends() > 0; }
  void erase(GatewayContext& context) const;
  void close(GatewayContext& context) const;

  ChannelKey key;
  bool fed = false;
  std::shared_ptr<ChannelSender> sender;
  ActorRef<Destination> destination;
  std::shared_ptr<Router> router = std::make_shared<Router>();
  Queue inbox;
  // Both are made for the first link that comes in.
  std::shared_ptr<ChannelReceiver> receiver;
  ActorRef<Source> reader;
  RateMeter meter;
};

/// The one route into a channel's inbox.
inline const std::string link_route = "its link";

class Graph {
 public:
  explicit Graph(GatewayContext& its_context) : context(its_context) {}

  [[nodiscard]] const Config& config() const { return config_; }
  /// Throws if what is there now stands in the way of the change.
  void check(const EditResult& next) const;
  void apply(Config next);
  void tick();
  /// What it still has. It is counted before `close`.
  [[nodiscard]] std::vector<Leftover> leftovers() const;
  /// Nothing would be lost, and no consumer or link has anything left to take.
  [[nodiscard]] bool drained() const;
  void close();

  /// Where routes from this name start, and where those to it end.
  [[nodiscard]] const ActorRef<Source>& source(const std::string& name) const;
  [[nodiscard]] const std::shared_ptr<Router>& router(const std::string& name) const;
  /// The queues, groups and channels that its messages go to next.
  [[nodiscard]] std::set<std::string> successors(const std::string& name) const;

  /// The store with that key in the journal, such as "queue/in", which stays undeclared until it is taken.
  QueueStore& undeclared_store(const std::string& key);
  std::shared_ptr<QueueStore> take_store(const std::string& key);
  /// At the start: reports the stores that the file does not declare, and forgets what else it has left out.
  void report_undeclared();

  GatewayContext& context;
  Workers workers{*this};
  std::map<std::string, Queue> queues;
  std::map<std::string, GatewayGroup> groups;
  std::map<std::string, GatewayChannel> channels;
  std::map<std::string, std::shared_ptr<QueueStore>> undeclared;

 private:
  template <class Visit>
  void for_each_holder(Visit visit) const;
  [[nodiscard]] bool survives(const std::string& name, const Config& next) const;
  void remove_and_add();
  void wire_entities();
  void wire_groups(const std::set<std::string>& routed);
  void wire_routes();
  Queue& inbox(const std::string& name);

  Config config_;
  /// The merge that each member belongs to.
  std::map<std::string, std::string> merged_by_;
};

/// "queue", "group" or "channel", and the name, of a key in the journal such as "queue-stream/in".
std::pair<std::string, std::string> entity_of_key(const std::string& key);

}  // namespace troupe::gateway
