// Each rank records its recent calls and events in a ring buffer. If its communicator fails, the buffer is
// written to the failure record, a log file that shows the user what led up to the failure.
//
// To keep calls fast, recording never reads the clock. The rank's periodic timers call `stamp` instead, so an
// entry's time is that of the first timer after the event.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "fsm/rank_table.hpp"
#include "messages/call.hpp"
#include "messages/channel.hpp"

namespace troupe {

/// A copy of the fields that describe a call, which can outlive the call.
struct CallSummary {
  static CallSummary of(const Call& call) { return {call.signature, call.count, call.peer}; }

  /// The kind of call, its element type, and its number, root rank or tag.
  Signature signature;
  /// The number of elements.
  std::size_t count = 0;
  /// The other rank, or -1 for a receive from any rank. A collective does not use it.
  int peer = 0;
};

/// Formats a call, for example as "all_reduce #12 (16 fp32, sum)" or "recv from rank 3 (16 fp32, tag 7)".
std::string describe(const CallSummary& summary);

/// The last 64 calls, state transitions and channel events of one rank actor.
class History {
 public:
  /// Records a send, a receive or a one-sided call.
  void record_call(const Call& call) { add_call(call).peer = call.peer; }
  /// Records a collective when it is queued. Its signature gets a sequence number only later, when the call
  /// begins to run, so the history works out the same number by counting.
  void record_collective(const Call& call) { add_call(call).signature.call = ++collectives_; }
  void record_transition(const fsm::Row<fsm::Rank>& row) { add_event(Kind::transition).row = row; }
  // These record that a channel (a connection to a peer) has opened or ended. `end` says which channel.
  void record_opened(ChannelEnd end) { add_event(Kind::opened).end = end; }
  void record_lost(ChannelEnd end) { add_event(Kind::lost).end = end; }

  /// The number of calls that have ever been recorded.
  [[nodiscard]] std::uint64_t calls() const { return added_ - events_; }

  /// Gives the timestamp `now` to the entries that have none yet.
  void stamp(Clock::time_point now);

  /// Returns a line of text for each entry, oldest first, with its age.
  [[nodiscard]] std::vector<std::string> lines(Clock::time_point now) const;

 private:
  static constexpr std::size_t capacity = 64;

  enum class Kind : std::uint8_t { call, transition, opened, lost };

  /// `kind` says which of the other three fields is valid.
  struct Entry {
    CallSummary call;
    ChannelEnd end{};
    fsm::Row<fsm::Rank> row{};
    Kind kind = Kind::call;
  };

  Entry& add(Kind kind) {
    Entry& entry = entries_[added_++ % capacity];
    entry.kind = kind;
    return entry;
  }
  Entry& add_event(Kind kind) {
    ++events_;
    return add(kind);
  }
  // The caller has just stored these fields one by one. A wider load cannot be forwarded from the store
  // buffer, and would stall every small call.
  CallSummary& add_call(const Call& call) {
    CallSummary& summary = add(Kind::call).call;
    summary.signature.call = call.signature.call;
    summary.signature.kind = call.signature.kind;
    summary.signature.root_or_tag = call.signature.root_or_tag;
    summary.signature.op = call.signature.op;
    summary.count = call.count;
    summary.signature.label = call.signature.label;
    summary.signature.type = call.signature.type;
    return summary;
  }
  [[nodiscard]] std::uint64_t oldest() const { return added_ > capacity ? added_ - capacity : 0; }
  static std::string text_of(const Entry& entry);

  /// The number of entries ever added. Entry n is stored at index n % capacity.
  std::uint64_t added_ = 0;
  /// How many of those are not calls.
  std::uint64_t events_ = 0;
  std::uint64_t collectives_ = 0;
  /// Entries from this number on have no timestamp yet.
  std::uint64_t stamped_ = 0;
  std::array<Entry, capacity> entries_{};
  std::array<Clock::time_point, capacity> timestamps_{};
};

}  // namespace troupe
