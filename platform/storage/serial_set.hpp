// A set of serials: the increasing numbers that a queue of Troupe's message broker gives to its messages. The
// broker's storage uses it to record which messages are still in a queue.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

namespace troupe::storage {

/// Stores the serials as ranges, so that a backlog of consecutive messages takes constant memory. Every range
/// runs from `first` up to, but not including, `end`.
class SerialSet {
 public:
  bool operator==(const SerialSet&) const = default;

  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  /// Returns the smallest serial. The set must not be empty.
  [[nodiscard]] std::uint64_t min() const { return ranges_.begin()->second; }
  [[nodiscard]] bool contains(std::uint64_t serial) const { return intersects(serial, serial + 1); }
  /// True if the set has any serial in the range.
  [[nodiscard]] bool intersects(std::uint64_t first, std::uint64_t end) const {
    const auto range = ranges_.upper_bound(first);
    return range != ranges_.end() && range->second < end;
  }

  /// Calls `visit(first, end)` for each range, in order.
  template <class Visit>
  void for_each_range(Visit visit) const {
    for (const auto& [end, first] : ranges_) visit(first, end);
  }

  void insert(std::uint64_t serial) { insert(serial, serial + 1); }
  void insert(std::uint64_t first, std::uint64_t end) {
    if (first >= end) return;
    auto range = ranges_.lower_bound(first);
    decltype(ranges_)::node_type reused;
    while (range != ranges_.end() && range->second <= end) {
      first = std::min(first, range->second);
      end = std::max(end, range->first);
      reused = ranges_.extract(range++);
    }
    if (reused.empty()) {
      ranges_.emplace_hint(range, end, first);
      return;
    }
    reused.key() = end;
    reused.mapped() = first;
    ranges_.insert(range, std::move(reused));
  }

  /// Returns false if the serial was not in the set.
  bool erase(std::uint64_t serial) {
    const auto range = ranges_.upper_bound(serial);
    if (range == ranges_.end() || range->second > serial) return false;
    if (range->second < serial) ranges_.emplace_hint(range, serial, range->second);
    range->second = serial + 1;
    if (range->second == range->first) ranges_.erase(range);
    return true;
  }

 private:
  /// Maps each range's end to its first serial. A queue is consumed from the front, so most erasures change
  /// only a value and not a key.
  std::map<std::uint64_t, std::uint64_t> ranges_;
};

}  // namespace troupe::storage
