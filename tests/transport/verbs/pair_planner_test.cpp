// Which queue pairs are opened and closed, and when, as pairs of ports fail and return.
#include "transport/verbs/pair_planner.hpp"

#include <gmock/gmock.h>

namespace troupe::verbs {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

PortPair between(int own, int peer) {
  return {.own = {.device = std::to_string(own)}, .peer = {.device = std::to_string(peer)}, .mtu = 4096};
}

/// Every pair between two hosts with this many ports, with those on one rail first.
std::vector<PortPair> all_pairs(int ports) {
  std::vector<PortPair> pairs;
  for (int shift = 0; shift < ports; ++shift) {
    for (int own = 0; own < ports; ++own) pairs.push_back(between(own, (own + shift) % ports));
  }
  return pairs;
}

std::vector<std::string> names(const std::vector<PortPair>& pairs) {
  std::vector<std::string> found;
  found.reserve(pairs.size());
  for (const PortPair& pair : pairs) found.push_back(pair.own.device + pair.peer.device);
  return found;
}

class Planner : public testing::Test {
 protected:
  /// Opens what the plan asks for, with success, and returns its names.
  std::vector<std::string> open_all() {
    const std::vector<PortPair> opened = planner_.plan(now_).open;
    for (const PortPair& pair : opened) planner_.on_up(pair, now_);
    return names(opened);
  }

  /// Fails every pair that is opened until the plan has no more, and returns their names.
  std::vector<std::string> fail_all() {
    std::vector<PortPair> failed;
    for (auto open = planner_.plan(now_).open; !open.empty(); open = planner_.plan(now_).open) {
      for (const PortPair& pair : open) planner_.on_failed(failed.emplace_back(pair), now_);
    }
    return names(failed);
  }

  /// Moves the clock to the next try, and returns how far that is.
  Clock::duration wait_for_next_try() {
    const Clock::time_point next = planner_.plan(now_).next_try.value_or(now_);
    return next - std::exchange(now_, next);
  }

  PairPlanner planner_;
  Clock::time_point now_{1h};
};

TEST_F(Planner, OpensItsShareAndThenRests) {
  planner_.set_pairs(all_pairs(8), 2);
  EXPECT_THAT(open_all(), ElementsAre("00", "11"));
  const PairPlanner::Plan plan = planner_.plan(now_);
  EXPECT_TRUE(plan.open.empty() && plan.close.empty() && !plan.next_try && !planner_.has_given_up());
}

TEST_F(Planner, SearchesMoreWidelyAfterAFailureAndClosesWhatItDoesNotNeed) {
  planner_.set_pairs({between(0, 0), between(1, 1), between(2, 2)}, 1);
  planner_.on_failed(planner_.plan(now_).open.at(0), now_);
  EXPECT_THAT(open_all(), ElementsAre("11", "22"));
  EXPECT_THAT(names(planner_.plan(now_).close), ElementsAre("22"));
  EXPECT_EQ(wait_for_next_try(), 2s);
}

TEST_F(Planner, GivesUpAfterAFewRoundsIfNothingWorks) {
  for (const auto& [ports, tries] : {std::pair(0, 0), {2, 4}, {8, PairPlanner::max_search_failures + 3}}) {
    PairPlanner planner;
    planner.set_pairs(all_pairs(ports), 1);
    int failures = 0;
    for (int round = 0; round < 9 && !planner.has_given_up(); ++round) {
      for (const PortPair& pair : planner.plan(now_).open) {
        planner.on_failed(pair, now_);
        ++failures;
      }
    }
    EXPECT_TRUE(planner.has_given_up());
    EXPECT_EQ(failures, tries);
  }
}

TEST_F(Planner, UsesAStandInUntilTheBrokenPairHasReturned) {
  planner_.set_pairs({between(0, 0), between(1, 1)}, 1);
  open_all();
  planner_.on_failed(between(0, 0), now_);
  EXPECT_THAT(open_all(), ElementsAre("11"));
  EXPECT_EQ(wait_for_next_try(), 250ms);
  const PairPlanner::Plan retry = planner_.plan(now_);
  EXPECT_THAT(names(retry.open), ElementsAre("00"));
  EXPECT_THAT(retry.close, IsEmpty());
  planner_.on_up(between(0, 0), now_);
  EXPECT_THAT(names(planner_.plan(now_).close), ElementsAre("11"));
}

TEST_F(Planner, BacksOffFromAFlappingLinkUntilItHasBeenStable) {
  planner_.set_pairs(all_pairs(1), 1);
  for (const auto delay : {250ms, 500ms, 1000ms, 2000ms, 4000ms, 4000ms}) {
    EXPECT_THAT(open_all(), ElementsAre("00"));
    planner_.on_failed(between(0, 0), now_ += 1s);
    EXPECT_FALSE(planner_.has_given_up());
    EXPECT_EQ(wait_for_next_try(), delay);
  }
  open_all();
  planner_.on_failed(between(0, 0), now_ += 1h);
  EXPECT_EQ(wait_for_next_try(), 250ms);
}

TEST_F(Planner, TriesAPortThatHasReturnedAtOnceAndLeavesTheOthersAlone) {
  planner_.set_pairs(all_pairs(2), 2);
  open_all();
  planner_.on_failed(between(0, 0), now_);
  planner_.set_pairs({between(1, 1), between(1, 0)}, 1);
  EXPECT_THAT(open_all(), IsEmpty());
  planner_.set_pairs(all_pairs(2), 2);
  EXPECT_THAT(open_all(), ElementsAre("00"));
}

TEST_F(Planner, RepeatsAFailedSearchAtGrowingIntervals) {
  planner_.set_pairs(all_pairs(2), 2);
  for (const auto delay : {2s, 4s, 8s}) {
    EXPECT_THAT(fail_all(), ElementsAre("00", "11", "01", "10"));
    EXPECT_TRUE(planner_.has_given_up());
    EXPECT_EQ(wait_for_next_try(), delay);
  }
  fail_all();
  planner_.retry_often();
  for (const auto delay : {250ms, 500ms, 1000ms, 2000ms, 4000ms, 4000ms}) {
    EXPECT_THAT(fail_all(), ElementsAre("00", "11", "01", "10"));
    EXPECT_EQ(wait_for_next_try(), delay);
  }
  EXPECT_THAT(open_all(), ElementsAre("00", "11"));
  EXPECT_FALSE(planner_.has_given_up());
}

TEST_F(Planner, FindsASlowPairThatWasOutDuringTheFirstSearch) {
  std::vector<PortPair> pairs{between(0, 0), between(1, 1)};
  pairs[0].megabits = 200'000;
  pairs[1].megabits = 100'000;
  for (const bool port_was_down : {false, true}) {
    planner_ = {};
    planner_.set_pairs(port_was_down ? std::vector{pairs[0]} : pairs, 1);
    fail_all();
    planner_.set_pairs(pairs, 1);
    // A port that returns is tried without a wait.
    if (!port_was_down) wait_for_next_try();
    planner_.on_failed(planner_.plan(now_).open.at(0), now_);
    EXPECT_THAT(open_all(), ElementsAre("11"));
  }
}

TEST_F(Planner, StartsItsIntervalsAfreshWhenAPortReturns) {
  planner_.set_pairs({}, 1);
  for (int search = 0; search < 12; ++search) wait_for_next_try();
  planner_.plan(now_);
  planner_.set_pairs(all_pairs(1), 1);
  EXPECT_THAT(fail_all(), ElementsAre("00"));
  EXPECT_EQ(wait_for_next_try(), 2s);
}

TEST_F(Planner, TriesASlowFabricThoughFastPortsHaveUsedUpTheSearch) {
  std::vector<PortPair> pairs = all_pairs(8);
  for (PortPair& pair : pairs) pair.megabits = 400'000;
  pairs.push_back(between(8, 8));
  pairs.back().megabits = 100'000;
  planner_.set_pairs(pairs, 1);
  const std::vector<std::string> tried = fail_all();
  EXPECT_EQ(tried.size(), PairPlanner::max_search_failures + 4);
  EXPECT_EQ(tried.back(), "88");
}

TEST_F(Planner, ClosesAPairOnceItsPortsAreJoinedByBetterAddresses) {
  planner_.set_pairs(all_pairs(1), 1);
  open_all();
  PortPair better = between(0, 0);
  better.own.gid_index = 3;
  planner_.set_pairs({better}, 1);
  EXPECT_THAT(open_all(), ElementsAre("00"));
  const std::vector<PortPair> closed = planner_.plan(now_).close;
  ASSERT_EQ(closed.size(), 1);
  EXPECT_EQ(closed[0].own.gid_index, 0);
  planner_.on_failed(better, now_);
  EXPECT_THAT(open_all(), IsEmpty());
}

TEST_F(Planner, BelievesASmallerMtuAtTheSecondTrialAndKeepsItForOneTry) {
  planner_.set_pairs(all_pairs(1), 1);
  EXPECT_EQ(planner_.on_smaller_mtu(planner_.plan(now_).open.at(0), 256), 4096);
  EXPECT_EQ(planner_.on_smaller_mtu(planner_.plan(now_).open.at(0), 1024), 1024);
  const PortPair smaller = planner_.plan(now_).open.at(0);
  EXPECT_EQ(smaller.mtu, 1024);
  planner_.on_up(smaller, now_);
  planner_.on_failed(smaller, now_);
  wait_for_next_try();
  EXPECT_EQ(planner_.plan(now_).open.at(0).mtu, 4096);
}

}  // namespace
}  // namespace troupe::verbs
