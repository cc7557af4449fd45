// A gateway's queues, groups and channels, and the actors that serve them.
#pragma once

#include <troupe/gateway.hpp>

#include "actors/gateway/crew.hpp"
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
  Queue(Stage& stage, const std::string& title);

  [[nodiscard]] std::size_t holds() const { return store->load() + crew->dying(); }
  void close(Stage& stage) const;

  std::shared_ptr<Store> store;
  ActorRef<Destination> destination;
  ActorRef<Source> source;
  std::shared_ptr<Crew> crew;
  /// For the routes that lead here.
  std::shared_ptr<Dealer> dealer = std::make_shared<Dealer>();
  bool takes_dead_letters = false;
  int clients = 0;
  Meter meter;
};

struct Group {
  Group(Stage& stage, const std::string& title, Policy policy);

  [[nodiscard]] std::size_t holds() const { return merge->size(); }
  void close(Stage& stage) const;

  std::shared_ptr<Dealer> dealer;
  std::shared_ptr<Merge> merge;
  ActorRef<Source> source;
  Meter meter;
};

/// It has both sides, since only its routes say which it is.
struct Channel {
  Channel(Stage& stage, const std::string& title, const ChannelKey& identity);

  [[nodiscard]] std::size_t holds() const { return inbox.holds() + sender->at_stake(); }
  [[nodiscard]] bool sends() const { return fed || sender->load() > 0; }
  void close(Stage& stage) const;

  ChannelKey key;
  bool fed = false;
  std::shared_ptr<Sender> sender;
  ActorRef<Destination> destination;
  std::shared_ptr<Dealer> dealer = std::make_shared<Dealer>();
  Queue inbox;
  // Both are made for the first link that comes in.
  std::shared_ptr<Receiver> receiver;
  ActorRef<Source> reader;
  Meter meter;
};

class Graph {
 public:
  explicit Graph(Stage& stage) : stage_(stage) {}

  [[nodiscard]] const Config& config() const { return config_; }
  /// Throws if what is there now stands in the way of the change.
  void check(const Edited& next) const;
  void apply(Config next);
  /// Drops whatever is left, and says what that was.
  std::vector<Leftover> close();
  [[nodiscard]] bool empty() const;

  /// Where routes from this name start, and where those to it end.
  [[nodiscard]] const ActorRef<Source>& source(const std::string& name) const;
  [[nodiscard]] const std::shared_ptr<Dealer>& dealer(const std::string& name) const;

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

  Stage& stage_;
  Config config_;
};

}  // namespace troupe::gateway
