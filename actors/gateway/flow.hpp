// What a gateway's actors work on. A source takes entries from an inlet, and puts them straight into the
// outlets of its destinations, as a rank writes into a channel's slots; a message then publishes the batch.
#pragma once

#include <span>
#include <string>

#include "actors/gateway/entry.hpp"
#include "actors/loop.hpp"

namespace troupe::gateway {

class Source;

/// Why something waits: for the reason that another source does, or else this one.
struct Blame {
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
  virtual bool has_room_for_end() { return true; }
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
  [[nodiscard]] virtual Blame blame() const = 0;
};

/// Something that the loop looks at in every turn.
class Attendant {
 public:
  virtual ~Attendant() = default;
  /// True if it had something to do.
  virtual bool attend() = 0;
};

/// What the parts of one gateway share.
struct Context {
  /// Such as `queue "in" on gateway "left"`.
  [[nodiscard]] std::string title(std::string_view kind, std::string_view name) const {
    return std::string(kind) + " \"" + std::string(name) + "\" on gateway \"" + gateway + '"';
  }

  Loop& loop;
  const Settings& settings;
  std::string gateway;
  /// The sources that are due a turn, in order.
  std::deque<ActorRef<Source>> ready{};
  /// For the source whose turn it is.
  std::vector<Entry> run{};
  std::uint64_t routed_count = 0;
  std::uint32_t last_pool = 0;
  std::uint64_t last_link = 0;
  /// Links that are open, or still closing.
  int links = 0;
  bool draining = false;
};

// To a source or a destination.
struct Recover {};
struct Fail {};
struct Close {};

}  // namespace troupe::gateway
