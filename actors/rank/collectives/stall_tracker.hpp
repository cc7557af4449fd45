// Finds the rank that holds a collective up. The peer that a rank waits for may itself be waiting, so each
// passes on the name that it has heard, until the name at the end of the chain has reached them all.
#pragma once

#include <map>

#include "actors/rank/collectives/call_checker.hpp"

namespace troupe {

class StallTracker {
 public:
  StallTracker(const Ports& ports, const CallChecker& checker) : ports_(ports), checker_(checker) {}

  void on_notice(Port& from, const Notice& notice);

  /// Some rank waits for this one, and wants to know why.
  [[nodiscard]] bool has_waiters() const { return !waiters_.empty(); }
  /// The rank at the end of the chain that starts at this port's peer.
  [[nodiscard]] int root_cause(const Port& port) const;

  /// What that rank is doing instead of `call`, as a sentence.
  [[nodiscard]] std::string explain(const Port& port, const Signature& call) const;

  /// Calls never read the clock, so this dates the last one, as closely as it is called often.
  void on_heartbeat(Clock::time_point now);

  /// Tells the askers what has changed. `awaited` is null if this rank waits for nobody.
  void update_waiters(const Port* awaited);

 private:
  struct Waiter {
    std::uint64_t call;
    BlockedBy last_sent{-1};
  };

  struct Report {
    BlockedBy blocked_by;
    Clock::time_point received;
  };

  [[nodiscard]] BlockedBy end_of_chain(const Port& port) const;

  const Ports& ports_;
  const CallChecker& checker_;
  std::map<Port*, Waiter> waiters_;
  std::map<int, Report> reports_;
  std::uint64_t stamped_call_ = 0;
  Clock::time_point finished_at_ = Clock::now();
};

}  // namespace troupe
