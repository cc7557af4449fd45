// The two interfaces between which a gateway (Troupe's message broker) moves entries. An Entry is a counted
// reference to a message, or a marker such as the end of a stream.
//
// A Source actor takes entries from its Inlet, a limited number in each of its turns. It puts them straight
// into the Outlets that the configured routes choose. Each Outlet has a Destination actor, which makes
// sources wait while the outlet is full. The source notifies each destination once, at the end of the turn,
// so no actor message is needed for each entry. Everything runs on the gateway's one thread.
#pragma once

#include <span>
#include <string>

#include "actors/gateway/context.hpp"

namespace troupe::gateway {

/// Says why something is waiting, for `troupe status`. If `next` is set, the reason is whatever blocks that
/// source. Otherwise `text` is the reason, and is empty if nothing is waiting.
struct BlockedBy {
  const Source* next = nullptr;
  std::string text{};
};

/// What a Source takes entries from: a producer, a queue, a channel from another gateway, or a merge, which
/// reads several queues in order.
class Inlet {
 public:
  virtual ~Inlet() = default;

  /// Returns the next entry, or null if there is none to move yet. Throws if a client or a peer sent invalid
  /// data. The inlet still owns the entry, and the pointer is valid until the inlet changes.
  virtual Entry* peek() = 0;
  /// Removes the entry that `peek` returned.
  virtual Entry pop() = 0;
  /// An optional fast path, which pops several ordinary messages and appends them to `run`. The first
  /// argument is the most that it may pop. It stops before any entry that needs special handling or is
  /// invalid.
  virtual void pop_run(std::size_t /*most*/, std::vector<Entry>& /*run*/) {}
  /// True if the producer was told in advance that the next entry would be admitted. The source then moves
  /// the entry even if its queue is full.
  [[nodiscard]] virtual bool promised() const { return false; }
  /// Called at the end of a turn in which the source took entries.
  virtual void end_turn() {}
  /// The time at which `peek` may return an entry without new input, as when a queue stops waiting for a
  /// batch of messages to fill.
  [[nodiscard]] virtual Clock::time_point next_deadline() const { return Clock::time_point::max(); }
  /// Says why the inlet holds messages back. Empty if it does not.
  [[nodiscard]] virtual std::string wait_reason() const { return {}; }
  /// Receives the error that ended the source's turn, usually one from `peek`.
  virtual void fail(const Error& cause) { log(LogLevel::warn, cause.what()); }
};

/// What a Source puts entries into: a queue, a consumer, or a channel to another gateway.
class Outlet {
 public:
  virtual ~Outlet() = default;

  /// Whether one more message with this many payload bytes fits.
  virtual bool has_room(std::size_t bytes) = 0;
  /// Accepts an entry. It does not check for room.
  virtual void take(Entry entry) = 0;
  /// The number of messages that are sure to fit, whatever their sizes. It limits `take_run`. An outlet with
  /// a limit in bytes returns 0, and so gets its messages one at a time.
  virtual std::size_t free_capacity() = 0;
  /// Accepts several ordinary messages at once, moving them out of `run`.
  virtual void take_run(std::span<Entry> run) {
    for (Entry& entry : run) take(std::move(entry));
  }
  /// Makes the entries taken so far visible to the outlet's reader. It is also called after a source was
  /// refused, so that the reader makes room.
  virtual void publish() = 0;
  /// The number of messages that are waiting or unacknowledged.
  [[nodiscard]] virtual std::size_t load() const = 0;
  /// True if a consumer, a route or a connected gateway is reading from the outlet.
  [[nodiscard]] virtual bool live() const { return true; }
  /// Says why the outlet's messages are not moving.
  [[nodiscard]] virtual BlockedBy blocked_by() const = 0;
};

}  // namespace troupe::gateway
