// Detects failed peers for a rank actor. Each rank exchanges heartbeats with a few others, its neighbours, on
// connections called control links (overlay.hpp). An error from here fails the communicator. The survivors
// may then "shrink", that is, agree on a smaller communicator, for which they ask the detector who is left.
//
// A peer's silence is counted in this rank's own heartbeats and not in seconds, so that a pause of this
// process does not make its peers look dead.
#pragma once

#include <map>
#include <set>

#include "actors/rank/ports.hpp"

namespace troupe {

/// One rank's knowledge of the others. It keeps suspicion (`liveness_of`) apart from proof (`departed`). A
/// shrink needs a majority of the ranks that may still be running, so it may leave out of that count only
/// ranks that are certainly gone.
class FailureDetector {
 public:
  /// A rank is `silent` if it has missed its heartbeats or is otherwise suspected, and `disconnected` if its
  /// connection was closed or refused. In both cases it may still be alive behind a network partition. A rank
  /// never becomes `alive` again.
  enum class Liveness : std::uint8_t { alive, silent, disconnected };

  /// `ports` are the rank's connections, and `suspensions` tells when this process was stopped. A peer that
  /// sends nothing for `peer_timeout` becomes `silent`.
  FailureDetector(Ports& ports, SuspensionWatch& suspensions, Seconds peer_timeout)
      : ports_(ports), suspensions_(suspensions), peer_timeout_(peer_timeout) {}

  [[nodiscard]] Seconds peer_timeout() const { return peer_timeout_; }
  /// How often the owner must call `send_heartbeats`.
  [[nodiscard]] Seconds interval() const { return std::min(peer_timeout_ / 10, Seconds(1)); }
  /// A rank of which nothing is known counts as alive.
  [[nodiscard]] Liveness liveness_of(int rank) const;
  /// The ranks that are proven to take no further part: they have said so, or this host's kernel shows that
  /// their processes have ended.
  [[nodiscard]] const std::set<int>& departed() const { return departed_; }

  /// Sends a heartbeat on each control link, and returns an error if a peer has now been silent too long.
  /// `has_failed` says whether the communicator has failed already. Heartbeats go on after that, for the sake
  /// of a shrink.
  std::optional<Error> send_heartbeats(bool has_failed);
  // Pass these the events of control links only. Any notice (control message) counts as a sign of life.
  void on_notice(const NoticeArrived& message);
  void on_lost(const Lost& message);
  /// Marks a rank as silent without waiting for its timeout, because another rank has reported it or it has
  /// withdrawn from a shrink.
  void suspect(int rank);
  /// Adds to `departed` the ranks on this host whose processes have ended.
  ///
  /// There is one exception. While this process was suspended, the others may have declared it dead, shrunk
  /// without it, and ended normally. Counting them as dead would let this rank form a second group. So after
  /// a suspension of `peer_timeout` or more, this does nothing, unless the communicator then stayed healthy
  /// for another `peer_timeout`, which shows that no rank had declared this one dead.
  void check_local_deaths();

 private:
  struct Peer {
    Liveness liveness = Liveness::alive;
    int missed_heartbeats = 0;
    /// Everything that the peer sent on its control link has been read.
    bool link_ended = false;
  };

  Ports& ports_;
  SuspensionWatch& suspensions_;
  Seconds peer_timeout_;
  std::map<int, Peer> peers_;
  std::set<int> departed_;
  /// The time of the last heartbeat before the communicator failed.
  Clock::time_point last_healthy_ = Clock::now();
};

}  // namespace troupe
