// The interface through which a rank actor reports the main events of its life. It keeps sockets and files
// out of the rank, so that a rank can also run without an observer, as it does in the simulator.
#pragma once

#include <cstdint>
#include <vector>

namespace troupe {

class Rank;
class Tracer;

/// Implemented by the Inspector. The rank calls these functions from its handlers, on the event loop.
class RankObserver {
 public:
  /// The rank starts to join its communicator. `members` gives each member's rank in the whole job. Returns
  /// the tracer that the rank should use, which the observer owns, or null for none.
  virtual Tracer* on_join(Rank& rank, const std::vector<int>& members) = 0;
  /// The rank starts a shrink, which will make a communicator with the id `successor` if it succeeds.
  virtual void on_shrink(const Rank& rank, std::uint64_t successor) = 0;
  /// The communicator has failed. The rank's unfinished calls have not been completed yet, so they can be
  /// listed.
  virtual void on_failure(const Rank& rank) = 0;
  /// The rank has closed, and no longer uses its tracer. This may be called more than once.
  virtual void on_close(const Rank& rank) = 0;

 protected:
  ~RankObserver() = default;
};

}  // namespace troupe
