// Finds the rank that holds a collective up. The peer that a rank waits for may itself be waiting, so each
// passes on the name that it has heard, until the name at the end of the chain has reached them all.
#pragma once

#include <map>

#include "actors/rank/collectives/call_checker.hpp"

namespace troupe {

class StallTracker {
 public:
  StallTracker(const Ports& ports, const CallChecker& checker) : ports_(ports), checker_(checker) {}

  void hear(Port& from, const Notice& notice);

  /// Some rank waits for this one, and wants to know why.
  [[nodiscard]] bool asked() const { return !askers_.empty(); }
  /// The rank at the end of the chain that starts at this port's peer.
  [[nodiscard]] int behind(const Port& port) const;

  /// What that rank is doing instead of `call`, as a sentence.
  [[nodiscard]] std::string excuse(const Port& port, const Signature& call) const;

  /// Calls never read the clock, so this dates the last one, as closely as it is called often.
  void note_time(Clock::time_point now);

  /// Tells the askers what has changed. `awaited` is null if this rank waits for nobody.
  void pass_on(const Port* awaited);

 private:
  struct Asker {
    std::uint64_t call;
    BlockedBy told{-1};
  };

  struct Word {
    BlockedBy held_up;
    Clock::time_point heard;
  };

  [[nodiscard]] BlockedBy end_of_chain(const Port& port) const;

  const Ports& ports_;
  const CallChecker& checker_;
  std::map<Port*, Asker> askers_;
  std::map<int, Word> heard_;
  std::uint64_t dated_call_ = 0;
  Clock::time_point date_ = Clock::now();
};

}  // namespace troupe
