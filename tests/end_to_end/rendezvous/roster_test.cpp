// The decisions that the root makes for a job from what its ranks report.
#include "transport/rendezvous/roster.hpp"

#include <gtest/gtest.h>

#include "transport/rendezvous/round_trip.hpp"

namespace troupe {
namespace {

CommonJob common_job_of(const std::vector<std::vector<LiveJob>>& offers) {
  std::vector<Hello> hellos(offers.size());
  for (std::size_t rank = 0; rank < offers.size(); ++rank) hellos[rank].live_jobs = offers[rank];
  return find_common_job(hellos);
}

TEST(CommonJob, IsTheFirstThatAllRanksAreIn) {
  const CommonJob common = common_job_of({{{"pair", {0}}, {"world", {5}}, {"later", {0}}},
                                          {{"later", {1}}, {"pair", {1}}, {"world", {2}}},
                                          {{"later", {2}}, {"world", {3}}}});
  EXPECT_EQ(common.job, "world");
  EXPECT_EQ(common.ranks, (std::vector{5, 2, 3}));
}

TEST(CommonJob, GivesEachThreadOfAProcessItsPreferredFreePlace) {
  EXPECT_EQ(common_job_of({{{"a", {1, 0, 2}}}, {{"a", {1, 2, 0}}}, {{"a", {0, 1, 2}}}}).ranks,
            (std::vector{1, 2, 0}));
}

TEST(CommonJob, IsNoneIfARankHasNoPlaceOfItsOwn) {
  EXPECT_EQ(common_job_of({{{"a", {0}}}, {{"a", {0}}}}).job, "");
  EXPECT_EQ(common_job_of({{{"a", {0}}}, {{"a", {}}}}).job, "");
  EXPECT_EQ(common_job_of({{{"a", {0}}}, {{"b", {1}}}}).job, "");
  EXPECT_EQ(common_job_of({{}, {{"a", {1}}}}).job, "");
}

double round_trip_of(const std::vector<std::pair<int, double>>& hosts_and_times) {
  Roster roster;
  std::vector<Seconds> times;
  for (const auto& [host, time] : hosts_and_times) {
    roster.ranks.emplace_back().host = host;
    times.emplace_back(time);
  }
  return job_round_trip(roster, times).count();
}

TEST(JobRoundTrip, IsTheBestTimeOfTheSlowestHost) {
  EXPECT_EQ(round_trip_of({{0, 0}, {1, 0.9}, {2, 0.02}, {1, 0.01}, {2, 0.03}}), 0.02);
}

TEST(JobRoundTrip, IsZeroOnOneHostHoweverFarTheRootIs) { EXPECT_EQ(round_trip_of({{0, 0.1}, {0, 0.1}}), 0); }

}  // namespace
}  // namespace troupe
