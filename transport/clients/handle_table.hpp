// A table of per-message records, indexed by small reusable numbers. A gateway (Troupe's message broker) and
// its producers use it to find their record of a message when the other side answers. Not thread-safe.
#pragma once

#include <cstdint>
#include <vector>

namespace troupe::gateway {

/// Keeps a `Record` for each message that has been sent to a peer and not yet answered. The record's index is
/// the message's handle, which travels with the message and comes back in the answer.
///
/// Freed handles are reused, and their records are not reset. Iteration also visits the records of freed
/// handles.
template <class Record>
class HandleTable {
 public:
  /// Returns a handle that is not in use. References to records may become invalid.
  std::uint32_t allocate() {
    if (free_handles_.empty()) {
      records_.emplace_back();
      return static_cast<std::uint32_t>(records_.size() - 1);
    }
    const std::uint32_t handle = free_handles_.back();
    free_handles_.pop_back();
    return handle;
  }

  void free(std::uint32_t handle) { free_handles_.push_back(handle); }

  /// Whether `handle` is a valid index. Use it to check a handle from a peer. The handle may have been freed
  /// since.
  [[nodiscard]] bool ever_allocated(std::uint32_t handle) const { return handle < records_.size(); }
  Record& operator[](std::uint32_t handle) { return records_[handle]; }
  auto begin() { return records_.begin(); }
  auto end() { return records_.end(); }

 private:
  std::vector<Record> records_;
  std::vector<std::uint32_t> free_handles_;
};

}  // namespace troupe::gateway
