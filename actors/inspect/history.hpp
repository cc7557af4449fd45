// What a rank did last. Noting a call costs a few stores, and reads no clock.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "fsm/rank_table.hpp"
#include "messages/call.hpp"
#include "messages/channel.hpp"

namespace troupe {

/// What is worth saying of a call.
struct CallSummary {
  static CallSummary of(const Call& call) { return {call.signature, call.count, call.peer}; }

  Signature signature;
  std::size_t count = 0;
  int peer = 0;
};

/// Such as "all_reduce #12 (16 fp32, sum)" or "recv from 3 (tag 7, 16 fp32)".
std::string describe(const CallSummary& summary);

class History {
 public:
  void record_call(const Call& call) { add(Kind::call).call = CallSummary::of(call); }
  /// The rank numbers a collective only when its turn comes, but in the same order.
  void record_collective(const Call& call) {
    // Field by field: through a temporary, the copy would wait for stores that it cannot be forwarded.
    CallSummary& summary = add(Kind::call).call;
    summary.signature = call.signature;
    summary.signature.call = ++collectives_;
    summary.count = call.count;
  }
  void record_transition(const fsm::Row<fsm::Rank>& row) { add(Kind::transition).row = row; }
  void record_opened(ChannelEnd end) { add(Kind::opened).end = end; }
  void record_lost(ChannelEnd end) { add(Kind::lost).end = end; }

  /// Gives this time to the entries that have none yet.
  void stamp(Clock::time_point now);

  /// One for each entry, oldest first, with its age.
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
  std::uint64_t stamped_ = 0;
  std::array<Entry, capacity> entries_{};
  std::array<Clock::time_point, capacity> timestamps_{};
};

}  // namespace troupe
