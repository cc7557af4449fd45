// Whoever shows ranks to the outside. A rank works without one, and has no socket or file itself.
#pragma once

#include <cstdint>
#include <vector>

namespace troupe {

class Rank;
class Tracer;

class RankObserver {
 public:
  /// `members` has the job rank of each rank. Gives null unless the rank is to be traced.
  virtual Tracer* on_join(Rank& rank, const std::vector<int>& members) = 0;
  /// The rank is about to agree with the other survivors on a communicator of this id.
  virtual void on_shrink(const Rank& rank, std::uint64_t successor) = 0;
  /// The rank still has the calls that are about to fail.
  virtual void on_failure(const Rank& rank) = 0;
  /// Ends the life of the rank's tracer. It may be said twice.
  virtual void on_close(const Rank& rank) = 0;

 protected:
  ~RankObserver() = default;
};

}  // namespace troupe
