// The state that all parts of one gateway share, and the messages that several of its actors handle.
//
// A gateway is a message broker whose actors all run on one thread, so nothing here needs a lock.
#pragma once

#include <string>

#include "actors/gateway/routing/flush_tracker.hpp"
#include "actors/gateway/storage/disk_worker.hpp"
#include "actors/runtime/loop.hpp"
#include "fsm/gateway_tables.hpp"

namespace troupe::gateway {

class Source;

/// Shared memory has no event to wait for, so the gateway polls each of these in every turn of its loop.
class Pollable {
 public:
  virtual ~Pollable() = default;
  /// Returns true if there was work to do.
  virtual bool poll() = 0;
};

/// Interns the names of the queues that dead letters came from, so that an Entry can refer to one by number.
class QueueNames {
 public:
  /// Numbers start at 1. The empty name has 0, which means "not a dead letter".
  std::uint32_t id_of(const std::string& name) {
    const auto [known, is_new] = ids_.try_emplace(name, static_cast<std::uint32_t>(names_.size()));
    if (is_new) names_.push_back(&known->first);
    return known->second;
  }
  /// The reference stays valid, so a log record may point into the string.
  [[nodiscard]] const std::string& name_of(std::uint32_t id) const { return *names_[id]; }

 private:
  std::map<std::string, std::uint32_t> ids_{{"", 0}};
  std::vector<const std::string*> names_{&ids_.begin()->first};
};

/// The services and gateway-wide state that every actor, queue and client of one gateway gets a reference to.
/// GatewayRuntime owns it.
struct GatewayContext {
  /// Returns a name for messages to users, such as `queue "in" on gateway "left"`.
  [[nodiscard]] std::string title(std::string_view kind, std::string_view name) const {
    return std::string(kind) + " \"" + std::string(name) + "\" on gateway \"" + gateway + '"';
  }

  /// Makes a "no result" marker for `transaction` and the `more` transactions after it. The marker travels
  /// like a message, and tells a merge not to wait for these transaction numbers.
  [[nodiscard]] Entry no_result(std::uint64_t transaction, std::uint32_t more = 0) const {
    Entry entry = empty_pool->admit({.transaction = transaction, .label = more}, nullptr, 0);
    entry.flags = MessageDescriptor::no_result;
    return entry;
  }

  /// The gateway has been asked to stop, and is delivering the messages that it still has.
  [[nodiscard]] bool draining() const { return life_cycle.state() == fsm::Gateway::State::draining; }

  Loop& loop;
  const Settings& settings;
  /// The gateway's name.
  std::string gateway;
  ChangeTracker& changes;
  FlushTrackers& flush_trackers;
  /// The state of the gateway as a whole. Only the Gateway actor fires its events.
  fsm::GatewayMachine life_cycle{};
  /// The gateway's files on disk. Only jobs that are posted to `disk` may use it.
  std::unique_ptr<storage::StateFolder> folder{};
  std::unique_ptr<DiskWorker> disk{};
  /// Reports a fatal error, which stops the gateway.
  std::function<void(const Error&)> fail{};
  QueueNames queue_names{};
  /// The pool of the "no result" markers, which have no bytes.
  std::shared_ptr<Pool> empty_pool = std::make_shared<Pool>(0, SingleWriterMemory());
  /// The run queue: the sources that have been woken and wait for their turn, in order.
  std::deque<ActorRef<Source>> ready{};
  /// Scratch space in which the running source collects entries to move them in bulk.
  std::vector<Entry> run{};
  /// Counts routing decisions. It is the logical clock for choosing the least recently used destination, and
  /// shows whether anything has moved between two ticks.
  std::uint64_t routed_count = 0;
  // The last ids that were given to a Pool and to a link.
  std::uint32_t last_pool = 0;
  std::uint64_t last_link = 0;
  /// The first serial (sequence number in a queue) of a new queue. It is above every serial of the queues
  /// that were removed, because a new queue with the same name continues the old log.
  std::uint64_t first_serial = 1;
  /// A version number for Workers' cache. It grows after any change that may affect which queue feeds which.
  std::uint64_t topology = 0;
  /// The number of links to other gateways that are open or still closing.
  int links = 0;
  /// The gateway has a merge, or sends to a channel that may lead to one. Otherwise it makes no "no result"
  /// markers of its own.
  bool may_merge = false;
  /// Some merge has reached its depth while it waits for a transaction. See `Workers::throttle`.
  bool merge_is_crowded = false;
  /// The gateway has just restarted. No stream ends until its earlier clients have had time to reconnect.
  bool awaits_clients = false;
  /// The gateway has taken in its last input, so later changes will not be stored. This happens partway
  /// through closing, and also when the gateway is torn down from outside its state machine.
  bool stopped = false;
};

/// A timer message that an actor sends to itself.
struct Alarm {};

// Messages to a Source or a Destination. `Fail` takes it out of service, as when its link is lost, `Recover`
// puts it back in service, and `Close` ends it for good.
struct Recover {};
struct Fail {};
struct Close {};

}  // namespace troupe::gateway
