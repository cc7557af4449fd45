// The interface through which a rank actor (this process's member of one communicator) reports the main
// events of its life. It keeps sockets and files out of the rank, so that a rank can also run without an
// observer, as it does in the tests' simulator.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace troupe {

class Rank;
class Tracer;

/// Implemented by the Inspector (inspector.hpp), which serves `troupe status` and writes traces and failure
/// records. The rank calls these functions from its handlers, on the event loop.
class RankObserver {
 public:
  /// The rank starts to join its communicator. `rank` is not const, so that the observer can take an owning
  /// reference. `members` gives each member's rank in the whole job, and `name` is the program's name for the
  /// communicator. Returns the tracer that the rank should use, which the observer owns, or null for none.
  virtual Tracer* on_join(Rank& rank, const std::vector<int>& members, const std::string& name) = 0;
  /// The rank starts a shrink, which replaces a failed communicator with one of its survivors. `successor` is
  /// the id that the new communicator will have.
  virtual void on_shrink(const Rank& rank, std::uint64_t successor) = 0;
  /// The communicator has failed. The rank still has its unfinished calls, so the observer can list them. It
  /// fails them after this returns.
  virtual void on_failure(const Rank& rank) = 0;
  /// The rank has closed, and no longer uses its tracer. This may be called more than once.
  virtual void on_close(const Rank& rank) = 0;

 protected:
  ~RankObserver() = default;
};

}  // namespace troupe
