#include "transport/verbs/pair_planner.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace troupe::verbs {
namespace {

using namespace std::chrono_literals;

struct Backoff {
  Seconds first;
  Seconds longest;

  /// Lengthens `delay`, and returns the time at which it ends.
  Clock::time_point next(Seconds& delay, Clock::time_point now) const {
    delay = std::clamp(2 * delay, first, longest);
    return now + std::chrono::duration_cast<Clock::duration>(delay);
  }
};

// Ports that have reached each other will probably do so again soon. The best-ranked ones, like a whole
// search, may have failed only because of an outage. Any others are probably not connected.
constexpr Backoff backoff_if_proven{250ms, 4s};
constexpr Backoff backoff_if_best{2s, 1000s};
constexpr Backoff backoff_otherwise{30s, 1000s};
// A pair that breaks sooner than this keeps its delay, so that a flapping link is not reopened at once for
// ever.
constexpr auto stable_time = 60s;

}  // namespace

bool has_same_endpoints(const PortPair& one, const PortPair& other) {
  return one.own == other.own && one.peer == other.peer;
}

bool has_same_ports(const PortPair& one, const PortPair& other) {
  return is_on_same_port(one.own, other.own) && is_on_same_port(one.peer, other.peer);
}

PairPlanner::Candidate* PairPlanner::find(const PortPair& pair) {
  const auto found =
      std::ranges::find_if(candidates_, std::bind_front(has_same_endpoints, pair), &Candidate::pair);
  return found == candidates_.end() ? nullptr : &*found;
}

void PairPlanner::set_pairs(const std::vector<PortPair>& ranked, int share) {
  std::vector<Candidate> candidates;
  bool has_new_pair = false;
  for (const PortPair& pair : ranked) {
    const Candidate* const known = find(pair);
    has_new_pair = has_new_pair || known == nullptr;
    candidates.push_back(known != nullptr ? *known : Candidate{});
    candidates.back().pair = pair;
    candidates.back().is_best = candidates.back().is_outdated = false;
  }
  for (const std::size_t index : choose_pairs(ranked, max_queue_pairs)) candidates[index].is_best = true;
  // A pair whose ports now have better addresses goes last, and so is closed once its successor is up.
  for (const Candidate& old : candidates_) {
    if (old.use == Use::none || std::ranges::any_of(ranked, std::bind_front(has_same_endpoints, old.pair)))
      continue;
    candidates.push_back(old);
    candidates.back().is_outdated = true;
  }
  candidates_ = std::move(candidates);
  share_ = std::clamp(share, 1, max_queue_pairs);
  if (!has_new_pair) return;
  // A port that has just come up may fail its first trial, because its switch does not forward yet.
  search_delay_ = {};
  if (has_given_up()) restart_search();
}

void PairPlanner::restart_search() {
  next_search_.reset();
  search_failures_ = 0;
  for (Candidate& candidate : candidates_) candidate.retry_at.reset();
}

// A search tries each pair once. Ports that it has not tried at all are exempt from its limit, so that many
// fast ports without a route do not hide a slower fabric that works.
bool PairPlanner::may_try(const Candidate& candidate, Clock::time_point now) const {
  if (!is_searching()) return !candidate.retry_at || *candidate.retry_at <= now;
  if (candidate.retry_at) return false;
  const auto has_failed_on_either_port = [&](const Candidate& other) {
    return other.retry_at && have_common_port(other.pair, candidate.pair);
  };
  return search_failures_ < max_search_failures ||
         std::ranges::none_of(candidates_, has_failed_on_either_port);
}

PairPlanner::Plan PairPlanner::plan(Clock::time_point now) {
  std::erase_if(candidates_, [](const Candidate& each) { return each.is_outdated && each.use == Use::none; });
  if (next_search_ && *next_search_ <= now) restart_search();
  const auto is_usable = [&](const Candidate& each) { return each.use != Use::none || may_try(each, now); };
  if (is_searching() && std::ranges::none_of(candidates_, is_usable))
    next_search_ = (retries_often_ ? backoff_if_proven : backoff_if_best).next(search_delay_, now);
  if (has_given_up()) return {.open = {}, .close = {}, .next_try = next_search_};
  Plan plan;
  std::vector<Candidate*> usable;
  std::vector<PortPair> pairs;
  for (Candidate& candidate : candidates_) {
    if (is_usable(candidate)) {
      usable.push_back(&candidate);
      pairs.push_back(candidate.pair);
    } else if (candidate.retry_at && may_try(candidate, *candidate.retry_at)) {
      plan.next_try = std::min(plan.next_try.value_or(Clock::time_point::max()), *candidate.retry_at);
    }
  }
  // A failed trial takes a second or more, so a search that is going badly tries several pairs at once.
  const int limit = is_searching() ? std::min(share_ + search_failures_, max_queue_pairs) : share_;
  bool has_all_wanted = true;
  for (const std::size_t index : choose_pairs(pairs, limit)) {
    Candidate& wanted = *std::exchange(usable[index], nullptr);
    has_all_wanted = has_all_wanted && wanted.use == Use::up;
    if (wanted.use != Use::none) continue;
    wanted.use = Use::opening;
    plan.open.push_back(wanted.pair);
    if (wanted.next_mtu > 0) plan.open.back().mtu = std::exchange(wanted.next_mtu, 0);
  }
  for (Candidate* const spare : usable) {
    if (!has_all_wanted || spare == nullptr || spare->use != Use::up) continue;
    spare->use = Use::none;
    plan.close.push_back(spare->pair);
  }
  return plan;
}

void PairPlanner::on_up(const PortPair& pair, Clock::time_point now) {
  if (std::ranges::none_of(proven_, std::bind_front(has_same_ports, pair))) proven_.push_back(pair);
  Candidate* const candidate = find(pair);
  if (candidate == nullptr) return;
  candidate->use = Use::up;
  candidate->retry_at.reset();
  candidate->suspected_mtu = 0;
  candidate->last_up = now;
}

void PairPlanner::on_failed(const PortPair& pair, Clock::time_point now) {
  if (is_searching()) ++search_failures_;
  Candidate* const candidate = find(pair);
  if (candidate == nullptr) return;
  const bool is_proven = std::ranges::any_of(proven_, std::bind_front(has_same_ports, pair));
  const Backoff& backoff = is_proven            ? backoff_if_proven
                           : candidate->is_best ? backoff_if_best
                                                : backoff_otherwise;
  if (candidate->use == Use::up && now - candidate->last_up >= stable_time) candidate->delay = {};
  // The searches have a delay of their own, so a pair's does not grow from one to the next.
  if (proven_.empty()) candidate->delay = {};
  candidate->retry_at = backoff.next(candidate->delay, now);
  candidate->use = Use::none;
}

int PairPlanner::on_smaller_mtu(const PortPair& pair, int mtu) {
  Candidate* const candidate = find(pair);
  if (candidate == nullptr) return pair.mtu;
  candidate->use = Use::none;
  const int earlier = std::exchange(candidate->suspected_mtu, 0);
  if (earlier == 0) candidate->suspected_mtu = mtu;
  return candidate->next_mtu = earlier == 0 ? pair.mtu : std::max(earlier, mtu);
}

void PairPlanner::retry_often() {
  retries_often_ = true;
  search_delay_ = {};
  if (has_given_up()) restart_search();
}

}  // namespace troupe::verbs
