// What a rank knows of the peers at the ends of its control links. Silence is counted in this rank's own
// heartbeats, so that a pause of its own blames nobody.
#pragma once

#include <map>
#include <set>

#include "actors/rank/ports.hpp"

namespace troupe {

class FailureDetector {
 public:
  /// A rank is disconnected if its connection closed or was refused. Like a silent one, it may be alive
  /// behind a partition: only `departed` is certain.
  enum class Liveness : std::uint8_t { alive, silent, disconnected };

  FailureDetector(Ports& ports, SuspensionWatch& suspensions, Seconds peer_timeout)
      : ports_(ports), suspensions_(suspensions), peer_timeout_(peer_timeout) {}

  [[nodiscard]] Seconds peer_timeout() const { return peer_timeout_; }
  [[nodiscard]] Seconds interval() const { return std::min(peer_timeout_ / 10, Seconds(1)); }
  [[nodiscard]] Liveness liveness_of(int rank) const;
  /// The ranks that are proven to take no part any more, by their own word or by this host's kernel.
  [[nodiscard]] const std::set<int>& departed() const { return departed_; }

  /// Sends a heartbeat on each link. Gives the error for a peer that has just fallen silent.
  std::optional<Error> send_heartbeats(bool has_failed);
  void on_notice(const NoticeArrived& message);
  void on_lost(const Lost& message);
  void suspect(int rank);
  /// Asks the kernel which ranks of this host have ended. A rank that has just been suspended for a long time
  /// does not ask: the others may have gone on without it, finished and ended.
  void check_local_deaths();

 private:
  struct Peer {
    Liveness liveness = Liveness::alive;
    int missed_heartbeats = 0;
    bool link_ended = false;
  };

  Ports& ports_;
  SuspensionWatch& suspensions_;
  Seconds peer_timeout_;
  std::map<int, Peer> peers_;
  std::set<int> departed_;
  /// The last heartbeat before the communicator failed.
  Clock::time_point last_healthy_ = Clock::now();
};

}  // namespace troupe
