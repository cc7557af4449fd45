// Decides which queue pairs two processes should have at each moment, from the ranked pairs of their ports
// and from what has failed. It does no I/O, and reads no clock.
#pragma once

#include <optional>
#include <troupe/options.hpp>

#include "messages/clock.hpp"
#include "transport/verbs/port_choice.hpp"

namespace troupe::verbs {

/// Whether both have the same addresses at both ends.
bool has_same_endpoints(const PortPair& one, const PortPair& other);
/// Whether both join the same two ports, whatever their addresses and figures.
bool has_same_ports(const PortPair& one, const PortPair& other);

class PairPlanner {
 public:
  /// After this many failures, a search tries only ports that it has not tried yet, so that hosts with many
  /// ports and no route between them fall back in bounded time.
  static constexpr int max_search_failures = 24;

  struct Plan {
    /// The caller must report the outcome for each of these with `on_up` or `on_failed`.
    std::vector<PortPair> open;
    /// These are up, but better ones have replaced them.
    std::vector<PortPair> close;
    /// When a pair that has failed is due for another try.
    std::optional<Clock::time_point> next_try;
  };

  /// Sets the result of `rank_pairs`, and how many pairs are wanted. What is known of unchanged pairs is
  /// kept.
  void set_pairs(const std::vector<PortPair>& ranked, int share);
  Plan plan(Clock::time_point now);
  void on_up(const PortPair& pair, Clock::time_point now);
  /// The pair could not be opened, or has broken.
  void on_failed(const PortPair& pair, Clock::time_point now);
  /// The pair's trial has passed only with packets of up to `mtu`, and it is opened again at once. A burst of
  /// losses looks the same, so that size is used only after a second such trial. Returns the MTU of the next
  /// try.
  int on_smaller_mtu(const PortPair& pair, int mtu);
  /// Whether a search has ended with no pair up. It is repeated now and then, and when a new pair appears.
  [[nodiscard]] bool has_given_up() const { return next_search_.has_value(); }
  /// From now on, a search is repeated as often as a pair that has worked is tried.
  void retry_often();

 private:
  enum class Use : std::uint8_t { none, opening, up };

  struct Candidate {
    PortPair pair;
    Use use = Use::none;
    /// The MTU for the next try only, or 0. A later one starts from the ports' own, in case the path has
    /// changed.
    int next_mtu = 0;
    /// The result of a trial that has yet to be repeated, or 0.
    int suspected_mtu = 0;
    /// It is among the pairs that would be chosen if all worked.
    bool is_best = false;
    /// It is no longer ranked, and is kept only for as long as its queue pair exists.
    bool is_outdated = false;
    /// Empty unless the last try has failed.
    std::optional<Clock::time_point> retry_at{};
    Seconds delay{};
    Clock::time_point last_up{};
  };

  [[nodiscard]] bool is_searching() const { return proven_.empty() && !has_given_up(); }
  void restart_search();
  Candidate* find(const PortPair& pair);
  [[nodiscard]] bool may_try(const Candidate& candidate, Clock::time_point now) const;

  std::vector<Candidate> candidates_;
  /// The pairs that have been up at some time.
  std::vector<PortPair> proven_;
  int share_ = 1;
  int search_failures_ = 0;
  /// Empty unless the last search has failed.
  std::optional<Clock::time_point> next_search_;
  Seconds search_delay_{};
  bool retries_often_ = false;
};

}  // namespace troupe::verbs
