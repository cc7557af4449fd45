// The interface through which a rank actor (this process's member of one communicator) reports the main
// events of its life. It keeps sockets and files out of the rank, so that a rank can also run without an
// observer, as it does in the tests' simulator.
#pragma once

#include <cstdint>
#include <string>
#include <troupe/options.hpp>
#include <vector>

#include "messages/clock.hpp"

namespace troupe {

class Ports;
class Rank;
class Tracer;
struct WaitReport;

/// Implemented by the Inspector (inspector.hpp), which serves `troupe status`, finds deadlocks, and writes
/// traces and failure records. The rank calls these functions from its handlers, on the event loop.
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
  /// The rank sends its heartbeats, as it does every `interval`. The observer may send notices of its own on
  /// the control links in `ports`.
  virtual void on_heartbeat(const Rank& rank, Ports& ports, Clock::time_point now, Seconds interval) = 0;
  /// The observer of the communicator's rank `peer` has sent this notice.
  virtual void on_wait_report(const Rank& rank, int peer, const WaitReport& report) = 0;
  /// The rank has closed, and no longer uses its tracer. This may be called more than once.
  virtual void on_close(const Rank& rank) = 0;

 protected:
  ~RankObserver() = default;
};

}  // namespace troupe
