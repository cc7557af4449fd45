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
};

// Ports that have reached each other will probably do so again soon. Others are probably not connected.
constexpr Backoff backoff_if_proven{250ms, 4s};
constexpr Backoff backoff_otherwise{30s, 1000s};
// A pair that breaks sooner than this keeps its delay, so that a flapping link is not reopened at once for
// ever.
constexpr auto stable_time = 60s;

}  // namespace

bool has_same_ports(const PortPair& one, const PortPair& other) {
  return one.own.device == other.own.device && one.own.port == other.own.port &&
         one.peer.device == other.peer.device && one.peer.port == other.peer.port;
}

PairPlanner::Candidate* PairPlanner::find(const PortPair& pair) {
  const auto found = std::ranges::find_if(candidates_, [&](const Candidate& each) {
    return each.pair.own == pair.own && each.pair.peer == pair.peer;
  });
  return found == candidates_.end() ? nullptr : &*found;
}

void PairPlanner::set_pairs(const std::vector<PortPair>& ranked, int share) {
  std::vector<Candidate> candidates;
  for (const PortPair& pair : ranked) {
    const Candidate* const known = find(pair);
    candidates.push_back(known != nullptr ? *known : Candidate{});
    candidates.back().pair = pair;
  }
  candidates_ = std::move(candidates);
  share_ = std::clamp(share, 1, max_queue_pairs);
}

// The first search tries each pair once.
bool PairPlanner::may_try(const Candidate& candidate, Clock::time_point now) const {
  if (proven_.empty()) return !candidate.retry_at && search_failures_ < max_search_failures;
  return !candidate.retry_at || *candidate.retry_at <= now;
}

PairPlanner::Plan PairPlanner::plan(Clock::time_point now) {
  Plan plan;
  std::vector<Candidate*> usable;
  std::vector<PortPair> pairs;
  for (Candidate& candidate : candidates_) {
    if (candidate.use != Use::none || may_try(candidate, now)) {
      usable.push_back(&candidate);
      pairs.push_back(candidate.pair);
    } else if (!proven_.empty()) {
      plan.next_try =
          std::min(plan.next_try.value_or(Clock::time_point::max()), candidate.retry_at.value_or(now));
    }
  }
  // A failed trial takes a second or more, so a search that is going badly tries several pairs at once.
  const int limit = proven_.empty() ? std::min(share_ + search_failures_, max_queue_pairs) : share_;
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
  candidate->last_up = now;
}

void PairPlanner::on_failed(const PortPair& pair, Clock::time_point now) {
  if (proven_.empty()) ++search_failures_;
  Candidate* const candidate = find(pair);
  if (candidate == nullptr) return;
  const Backoff& backoff = std::ranges::any_of(proven_, std::bind_front(has_same_ports, pair))
                               ? backoff_if_proven
                               : backoff_otherwise;
  if (candidate->use == Use::up && now - candidate->last_up >= stable_time) candidate->delay = {};
  candidate->delay = std::clamp(2 * candidate->delay, backoff.first, backoff.longest);
  candidate->retry_at = now + std::chrono::duration_cast<Clock::duration>(candidate->delay);
  candidate->use = Use::none;
}

void PairPlanner::on_smaller_mtu(const PortPair& pair, int mtu) {
  Candidate* const candidate = find(pair);
  if (candidate == nullptr) return;
  candidate->use = Use::none;
  candidate->next_mtu = mtu;
}

bool PairPlanner::has_given_up() const {
  return proven_.empty() && std::ranges::none_of(candidates_, [this](const Candidate& each) {
           return each.use != Use::none || may_try(each, {});
         });
}

}  // namespace troupe::verbs
