// Tells the user what happens to the RDMA paths to one peer: in the log, in `troupe status`, and in the error
// of a search that finds none. A path is a pair of ports.
#pragma once

#include "messages/status.hpp"
#include "transport/verbs/pair_planner.hpp"

namespace troupe::verbs {

class PathLog {
 public:
  /// The arguments are the two ends' ranks in the whole job.
  PathLog(int rank, int peer) : rank_(rank), peer_(peer) {}

  void on_up(const PortPair& ports);
  /// A queue pair that was in use has failed. Unless `warns` is set, that is logged only as information.
  void on_broken(const PortPair& ports, const std::string& cause, bool warns, Clock::time_point now);
  void on_trial_failed(const PortPair& ports, const std::string& cause);
  static void on_smaller_mtu(const PortPair& ports, int mtu);

  /// Describes a path that is up.
  [[nodiscard]] PathStatus status_of(const PortPair& ports, Seconds round_trip) const;
  /// The paths that have been in use, and are not now because of a failure.
  [[nodiscard]] std::vector<PathStatus> broken_paths() const;
  /// Why a queue pair last broke.
  [[nodiscard]] const std::string& last_loss() const { return last_loss_; }
  [[nodiscard]] Error search_error(const PortOffer& own, const PortOffer& peer) const;

 private:
  struct Loss {
    PortPair ports;
    bool is_down = true;
    std::optional<Clock::time_point> last_warning{};
  };

  [[nodiscard]] std::string describe_path(const PortPair& ports) const;

  int rank_;
  int peer_;
  /// One for each path that has ever broken.
  std::vector<Loss> losses_;
  std::string last_loss_;
  /// The best pair is tried first, so the first failure is the one to explain.
  std::string first_trial_failure_;
};

}  // namespace troupe::verbs
