// A gateway's queues, groups and channels, and the actors that serve them.
#pragma once

#include <troupe/gateway.hpp>

#include "actors/gateway/consumer_group.hpp"
#include "actors/gateway/merge.hpp"
#include "actors/gateway/receiver.hpp"
#include "actors/gateway/sender.hpp"

namespace troupe::gateway {

/// Messages a second, between the last two readings.
struct Meter {
  void read(std::uint64_t count, Seconds elapsed) {
    rate = static_cast<double>(count - std::min(std::exchange(last, count), count)) / elapsed.count();
  }

  std::uint64_t last = 0;
  double rate = 0;
};

struct Queue {
  Queue(Context& context, const std::string& title);

  [[nodiscard]] std::size_t holds() const { return store->load() + consumers->dying(); }
  void close(Context& context) const;

  std::shared_ptr<Store> store;
  ActorRef<Destination> destination;
  ActorRef<Source> source;
  std::shared_ptr<ConsumerGroup> consumers;
  /// For the routes that lead here.
  std::shared_ptr<Router> router = std::make_shared<Router>();
  bool takes_dead_letters = false;
  int clients = 0;
  Meter meter;
};

struct Group {
  Group(Context& context, const std::string& title, Policy policy);

  [[nodiscard]] std::size_t holds() const { return merge->size(); }
  void close(Context& context) const;

  std::shared_ptr<Router> router;
  std::shared_ptr<Merge> merge;
  ActorRef<Source> source;
  Meter meter;
};

/// It has both sides, since only its routes say which it is.
struct Channel {
  Channel(Context& context, const std::string& title, const ChannelKey& identity);

  [[nodiscard]] std::size_t holds() const { return inbox.holds() + sender->at_stake(); }
  [[nodiscard]] bool sends() const { return fed || sender->load() > 0; }
  void close(Context& context) const;

  ChannelKey key;
  bool fed = false;
  std::shared_ptr<Sender> sender;
  ActorRef<Destination> destination;
  std::shared_ptr<Router> router = std::make_shared<Router>();
  Queue inbox;
  // Both are made for the first link that comes in.
  std::shared_ptr<Receiver> receiver;
  ActorRef<Source> reader;
  Meter meter;
};

class Graph {
 public:
  explicit Graph(Context& context) : context_(context) {}

  [[nodiscard]] const Config& config() const { return config_; }
  /// Throws if what is there now stands in the way of the change.
  void check(const Edited& next) const;
  void apply(Config next);
  /// Drops whatever is left, and says what that was.
  std::vector<Leftover> close();
  [[nodiscard]] bool empty() const;

  /// Where routes from this name start, and where those to it end.
  [[nodiscard]] const ActorRef<Source>& source(const std::string& name) const;
  [[nodiscard]] const std::shared_ptr<Router>& router(const std::string& name) const;

  std::map<std::string, Queue> queues;
  std::map<std::string, Group> groups;
  std::map<std::string, Channel> channels;

 private:
  template <class Visit>
  void for_each_holder(Visit visit) const;
  [[nodiscard]] bool survives(const std::string& name, const Config& next) const;
  void remove_and_add();
  void wire_entities();
  void wire_routes();
  Queue& inbox(const std::string& name);

  Context& context_;
  Config config_;
};

}  // namespace troupe::gateway
