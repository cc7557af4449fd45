// What a rank knows of the peers at the ends of its control links. Silence is counted in this rank's own
// heartbeats, so that a pause of its own blames nobody.
#pragma once

#include <map>

#include "actors/rank/ports.hpp"

namespace troupe {

class Health {
 public:
  /// A rank that is gone is proven to take no part any more. A silent one may be alive behind a partition.
  enum class Standing : std::uint8_t { alive, silent, gone };

  Health(Ports& ports, Seconds peer_timeout) : ports_(ports), peer_timeout_(peer_timeout) {}

  [[nodiscard]] Seconds peer_timeout() const { return peer_timeout_; }
  [[nodiscard]] Seconds interval() const { return std::min(peer_timeout_ / 10, Seconds(1)); }
  [[nodiscard]] Standing of(int rank) const;

  /// Sends a heartbeat on each link. Gives the error for a peer that has just fallen silent.
  std::optional<Error> beat();
  void hear(const Noticed& message);
  void hear(const Lost& message);
  void suspect(int rank);

 private:
  struct Peer {
    Standing standing = Standing::alive;
    int silent_beats = 0;
  };

  Ports& ports_;
  Seconds peer_timeout_;
  std::map<int, Peer> peers_;
};

}  // namespace troupe
