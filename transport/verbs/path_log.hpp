// Tells the user what happens to the RDMA paths to one peer: in the log, in `troupe status`, and in the error
// of a search that finds none. A path is a pair of ports.
#pragma once

#include <map>
#include <memory>

#include "messages/status.hpp"
#include "transport/verbs/pair_planner.hpp"

namespace troupe::verbs {

/// When the process last warned of a broken path on each of its ports, by the port's name.
using PortWarnings = std::map<std::string, Clock::time_point>;

class PathLog {
 public:
  /// `rank` and `peer` are the two ends' ranks in the whole job.
  PathLog(int rank, int peer, std::shared_ptr<PortWarnings> warnings)
      : rank_(rank), peer_(peer), warnings_(std::move(warnings)) {}

  /// Sets the paths that would be used if all worked. They are listed even if they have never been up.
  void set_first_choice(const std::vector<PortPair>& pairs);
  void on_up(const PortPair& ports);
  /// A queue pair that was in use has failed. Unless `warns` is set, that is logged only as information.
  void on_broken(const PortPair& ports, const std::string& cause, bool warns, Clock::time_point now);
  void on_trial_failed(const PortPair& ports, const std::string& cause);
  /// The search has failed with this error, but links are made all the same.
  void on_unavailable(const Error& cause);
  static void on_smaller_mtu(const PortPair& ports, int mtu);

  /// Describes a path that is up.
  [[nodiscard]] PathStatus status_of(const PortPair& ports, Seconds round_trip) const;
  /// The paths that have broken, and those of the first choice that have yet to pass a trial.
  [[nodiscard]] std::vector<PathStatus> paths_not_up() const;
  /// Why a queue pair last broke.
  [[nodiscard]] const std::string& last_loss() const { return last_loss_; }
  [[nodiscard]] Error search_error(const PortOffer& own, const PortOffer& peer) const;

 private:
  enum class State : std::uint8_t { opening, up, down };

  struct Path {
    PortPair ports;
    State state = State::opening;
    bool has_been_up = false;
  };

  Path* find(const PortPair& ports);
  [[nodiscard]] std::string describe_path(const PortPair& ports) const;

  int rank_;
  int peer_;
  std::shared_ptr<PortWarnings> warnings_;
  std::vector<Path> paths_;
  std::string last_loss_;
  /// The best pairs are tried first, so the first failure is the one to explain.
  std::string first_trial_failure_;
};

}  // namespace troupe::verbs
