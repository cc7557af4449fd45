// Each rank records its recent calls and events in a ring buffer, which is written to the failure record if
// the communicator fails. Timestamps come from the periodic tick and heartbeat, so a call never reads the
// clock.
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

  Signature signature;
  std::size_t count = 0;
  int peer = 0;
};

/// Formats a call, for example as "all_reduce #12 (16 fp32, sum)" or "recv from 3 (16 fp32, tag 7)".
std::string describe(const CallSummary& summary);

/// The last 64 calls, state transitions and channel events of one rank actor.
class History {
 public:
  /// Records a send, a receive or a one-sided call.
  void record_call(const Call& call) { add(Kind::call).call = CallSummary::of(call); }
  /// Records a collective. Its signature gets a number only when it begins to run, so count them here too.
  void record_collective(const Call& call) {
    /// Copy field by field. A temporary would defeat the CPU's store forwarding, and slow every small call.
    CallSummary& summary = add(Kind::call).call;
    summary.signature = call.signature;
    summary.signature.call = ++collectives_;
    summary.count = call.count;
  }
  void record_transition(const fsm::Row<fsm::Rank>& row) { add(Kind::transition).row = row; }
  void record_opened(ChannelEnd end) { add(Kind::opened).end = end; }
  void record_lost(ChannelEnd end) { add(Kind::lost).end = end; }

  /// Gives the timestamp `now` to the entries that have none yet.
  void stamp(Clock::time_point now);

  /// Returns a line of text for each entry, oldest first, with its age.
  [[nodiscard]] std::vector<std::string> lines(Clock::time_point now) const;

 private:
  static constexpr std::size_t capacity = 64;

  enum class Kind : std::uint8_t { call, transition, opened, lost };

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
  [[nodiscard]] std::uint64_t oldest() const { return added_ > capacity ? added_ - capacity : 0; }
  static std::string text_of(const Entry& entry);

  std::uint64_t added_ = 0;
  std::uint64_t collectives_ = 0;
  /// The number of entries, of all that were ever added, that have been given a timestamp or been
  /// overwritten.
  std::uint64_t stamped_ = 0;
  std::array<Entry, capacity> entries_{};
  std::array<Clock::time_point, capacity> timestamps_{};
};

}  // namespace troupe
