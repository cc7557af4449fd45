// Finds the rank that holds a collective up. The peer that a rank waits for may itself be waiting, so each
// passes on the name that it has heard, until the name at the end of the chain has reached them all.
#pragma once

#include <map>

#include "actors/rank/ports.hpp"

namespace troupe {

class Blame {
 public:
  explicit Blame(const Ports& ports) : ports_(ports) {}

  void hear(Port& from, const Notice& notice);

  /// Some rank waits for this one, and wants to know why.
  [[nodiscard]] bool asked() const { return !askers_.empty(); }
  /// The rank at the end of the chain that starts at this port's peer.
  [[nodiscard]] int behind(const Port& port) const;

  /// Tells the askers what has changed. `awaited` is null if this rank waits for nobody.
  void pass_on(const Port* awaited, std::uint64_t last_finished);

 private:
  struct Asker {
    std::uint64_t call;
    int told;
  };

  const Ports& ports_;
  std::map<Port*, Asker> askers_;
  std::map<int, int> heard_;
};

}  // namespace troupe
