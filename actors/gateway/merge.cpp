#include "actors/gateway/merge.hpp"

#include <fmt/core.h>

namespace troupe::gateway {

// True if every member has come to its end.
bool Merge::gather() {
  const Clock::time_point due =
      config.gap_timeout == never ? Clock::time_point::max() : deadline_after(config.gap_timeout);
  bool all_ended = !members.empty();
  for (const auto& member : members) {
    const std::size_t before = held_.size();
    const Entry* head = member->peek();
    for (; head != nullptr && !head->is_end(); head = member->peek()) {
      // When it is full it still takes a head that comes before all the rest, which may be what it waits for.
      const std::uint64_t transaction = head->descriptor().transaction;
      const bool leads = held_.size() == before && !held_.empty() && transaction < held_.begin()->first &&
                         !has_next() &&
                         (transaction - 1 <= passed_ || held_.size() < config.depth + members.size());
      // Nor may a member that is far ahead keep out those that are nearly due.
      const bool near = transaction <= passed_ + config.depth && held_.size() < 2 * config.depth;
      if (held_.size() >= config.depth && !leads && !near) break;
      held_.emplace(transaction, Held{member->pop(), due});
      ++counts.received;
    }
    all_ended = all_ended && head != nullptr && head->is_end();
    if (held_.size() > before) member->pause();
  }
  return all_ended;
}

Entry* Merge::peek() {
  const bool all_ended = !has_next() && gather();
  if (held_.empty()) return all_ended ? &end_ : nullptr;
  auto& [transaction, first] = *held_.begin();
  if (!has_next() && !all_ended && Clock::now() < first.due) return nullptr;
  first.entry.flags = transaction < passed_ ? MessageDescriptor::late : first.entry.flags & MessageDescriptor::late;
  return &first.entry;
}

Entry Merge::pop() {
  if (held_.empty()) {
    for (const auto& member : members) member->pop();
    passed_ = 0;
    return {};
  }
  auto first = held_.extract(held_.begin());
  ++counts.sent;
  counts.late += first.key() < passed_ ? 1 : 0;
  passed_ = std::max(passed_, first.key());
  return std::move(first.mapped().entry);
}

Clock::time_point Merge::due() const {
  Clock::time_point due = held_.empty() ? Clock::time_point::max() : held_.begin()->second.due;
  for (const auto& member : members) due = std::min(due, member->due());
  return due;
}

std::string Merge::awaits() const {
  return held_.empty() || has_next() ? "" : fmt::format("{} waits for transaction {}", title_, passed_ + 1);
}

}  // namespace troupe::gateway
