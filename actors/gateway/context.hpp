// What a gateway's actors work on. A source takes entries from an inlet, and puts them straight into the
// outlets of its destinations, as a rank writes into a channel's slots; a message then publishes the batch.
#pragma once

#include <span>
#include <string>

#include "actors/gateway/routing/flush_tracker.hpp"
#include "actors/gateway/storage/disk_worker.hpp"
#include "actors/runtime/loop.hpp"
#include "fsm/gateway_tables.hpp"

namespace troupe::gateway {

class Source;

/// Why something waits: for the reason that another source does, or else this one.
struct BlockedBy {
  const Source* next = nullptr;
  std::string text{};
};

class Inlet {
 public:
  virtual ~Inlet() = default;

  /// Null if there is nothing to move yet. Throws at nonsense.
  virtual Entry* peek() = 0;
  virtual Entry pop() = 0;
  /// Pops up to so many plain messages, if that is quicker than one by one. It stops short of any nonsense.
  virtual void pop_run(std::size_t /*most*/, std::vector<Entry>& /*run*/) {}
  /// What `peek` gave was promised a place.
  [[nodiscard]] virtual bool promised() const { return false; }
  /// The source's turn is over.
  virtual void pause() {}
  /// When `peek` may give something though nothing has come.
  [[nodiscard]] virtual Clock::time_point due() const { return Clock::time_point::max(); }
  /// What it holds messages back for.
  [[nodiscard]] virtual std::string awaits() const { return {}; }
  /// Hears what `peek` threw.
  virtual void fail(const Error& cause) { log(LogLevel::warn, cause.what()); }
};

class Outlet {
 public:
  virtual ~Outlet() = default;

  virtual bool has_room(std::size_t bytes) = 0;
  virtual void take(Entry entry) = 0;
  /// How many messages it has room for, whatever their sizes.
  virtual std::size_t places() = 0;
  virtual void take_run(std::span<Entry> run) {
    for (Entry& entry : run) take(std::move(entry));
  }
  /// Also called when a source was refused.
  virtual void publish() = 0;
  /// Messages that wait in it or are unacknowledged.
  [[nodiscard]] virtual std::size_t load() const = 0;
  /// Somebody takes its messages.
  [[nodiscard]] virtual bool live() const { return true; }
  [[nodiscard]] virtual BlockedBy blame() const = 0;
};

/// Something that the loop looks at in every turn.
class Pollable {
 public:
  virtual ~Pollable() = default;
  /// True if it had something to do.
  virtual bool poll() = 0;
};

/// The names of the queues that dead letters came from, which entries refer to by number.
class QueueNames {
 public:
  /// From 1.
  std::uint32_t id_of(const std::string& name) {
    const auto [known, is_new] = ids_.try_emplace(name, static_cast<std::uint32_t>(names_.size()));
    if (is_new) names_.push_back(&known->first);
    return known->second;
  }
  /// It stays where it is.
  [[nodiscard]] const std::string& name_of(std::uint32_t id) const { return *names_[id]; }

 private:
  std::map<std::string, std::uint32_t> ids_{{"", 0}};
  std::vector<const std::string*> names_{&ids_.begin()->first};
};

/// What the parts of one gateway share.
struct GatewayContext {
  /// Such as `queue "in" on gateway "left"`.
  [[nodiscard]] std::string title(std::string_view kind, std::string_view name) const {
    return std::string(kind) + " \"" + std::string(name) + "\" on gateway \"" + gateway + '"';
  }

  /// An entry that says that `transaction`, and the `more` after it, have no result.
  [[nodiscard]] Entry no_result(std::uint64_t transaction, std::uint32_t more = 0) const {
    Entry entry = empty_pool->admit({.transaction = transaction, .label = more}, nullptr, 0);
    entry.flags = MessageDescriptor::no_result;
    return entry;
  }

  /// The gateway has been asked to stop, and is delivering the messages that it still has.
  [[nodiscard]] bool draining() const { return life_cycle.state() == fsm::Gateway::State::draining; }

  Loop& loop;
  const Settings& settings;
  std::string gateway;
  ChangeTracker& changes;
  FlushTrackers& tallies;
  /// The state of the gateway as a whole. Only the Gateway actor fires its events.
  fsm::GatewayMachine life_cycle{};
  /// Only the disk worker may call it.
  std::unique_ptr<storage::StateFolder> folder{};
  std::unique_ptr<DiskWorker> disk{};
  /// Stops the gateway.
  std::function<void(const Error&)> fail{};
  QueueNames queue_names{};
  std::shared_ptr<Pool> empty_pool = std::make_shared<Pool>(0, SingleWriterMemory());
  /// The sources that are due a turn, in order.
  std::deque<ActorRef<Source>> ready{};
  /// For the source whose turn it is.
  std::vector<Entry> run{};
  std::uint64_t routed_count = 0;
  std::uint32_t last_pool = 0;
  std::uint64_t last_link = 0;
  /// Above every serial of the queues that were removed, whose logs a new queue of the same name goes on
  /// with.
  std::uint64_t first_serial = 1;
  /// Grows when the answer to which queue feeds which may have changed.
  std::uint64_t topology = 0;
  /// Links that are open, or still closing.
  int links = 0;
  /// It has a merge, or a channel that may lead to one.
  bool may_merge = false;
  /// A merge holds more than its depth.
  bool merge_is_crowded = false;
  /// It has just restarted. No stream ends until the clients that it had have had time to come back.
  bool awaits_clients = false;
  /// Its last checkpoint is written, so nothing that happens now counts.
  bool stopped = false;
};

struct Alarm {};

// To a source or a destination.
struct Recover {};
struct Fail {};
struct Close {};

}  // namespace troupe::gateway
