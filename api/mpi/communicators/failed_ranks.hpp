// The ranks of one communicator that this rank knows to have failed, for the MPIX_ functions of fault
// tolerance.
#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

namespace troupe::mpi {

/// A program "acknowledges" failures to say that it has dealt with them. It does so in the order of their
/// discovery.
class FailedRanks {
 public:
  void add(const std::vector<int>& ranks) {
    const std::scoped_lock lock(mutex_);
    for (const int rank : ranks) {
      if (std::ranges::find(ranks_, rank) == ranks_.end()) ranks_.push_back(rank);
    }
  }

  /// Acknowledges the first `count` failures, if there are that many, and returns how many are now
  /// acknowledged.
  std::size_t acknowledge(std::size_t count) {
    const std::scoped_lock lock(mutex_);
    return acknowledged_ = std::clamp(count, acknowledged_, ranks_.size());
  }

  [[nodiscard]] std::vector<int> all() const {
    const std::scoped_lock lock(mutex_);
    return ranks_;
  }

  [[nodiscard]] std::size_t acknowledged() const {
    const std::scoped_lock lock(mutex_);
    return acknowledged_;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<int> ranks_;
  std::size_t acknowledged_ = 0;
};

}  // namespace troupe::mpi
