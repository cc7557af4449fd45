// How `troupe status` shows the groups of a PyTorch program as one job.
#include <gmock/gmock.h>

#include <numeric>

#include "cli/status/host_status.hpp"

namespace troupe::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::SizeIs;

// A job of one communicator, whose ranks all answer. Each process's number is its id too.
JobStatus job_of(std::uint32_t id, const std::string& name, const std::vector<std::uint64_t>& processes) {
  JobStatus job{.id = id, .size = static_cast<int>(processes.size()), .processes = processes};
  MemberStatus member;
  member.kind = "world";
  member.name = name;
  member.members.resize(processes.size());
  std::iota(member.members.begin(), member.members.end(), 0);
  for (; member.rank < job.size; ++member.rank) {
    job.ranks.emplace(member.rank,
                      RankStatus{RankPresence::answers, static_cast<int>(processes[member.rank]), {member}});
  }
  return job;
}

TEST(MergedJobs, TakeTheirRankNumbersFromTheLargestGroup) {
  JobStatus pair = job_of(1, "pair", {30, 10});
  pair.ranks.find(0)->second.communicators[0].calls.push_back({"barrier #1", 5, {1}});
  const std::vector<JobStatus> jobs = merge_jobs({pair, job_of(2, "all", {10, 20, 30})});
  ASSERT_THAT(jobs, SizeIs(1));
  const std::string table = as_table({jobs, {}});
  EXPECT_THAT(table, HasSubstr("group all:"));
  EXPECT_THAT(table, HasSubstr("group pair:"));
  const std::vector<WaitChain> chains = wait_chains_of(jobs[0]);
  ASSERT_THAT(chains, SizeIs(1));
  EXPECT_EQ(chains[0].blocker, 0);
  EXPECT_THAT(chains[0].waiting, ElementsAre(2));
}

TEST(MergedJobs, IncludeGroupsThatAreLinkedOnlyThroughAnother) {
  const std::vector<JobStatus> jobs =
      merge_jobs({job_of(1, "a", {10, 20}), job_of(2, "b", {30, 40}), job_of(3, "c", {20, 30})});
  ASSERT_THAT(jobs, SizeIs(1));
  EXPECT_THAT(jobs[0].processes, ElementsAre(10, 20, 30, 40));
  EXPECT_THAT(communicators_of(jobs[0]), SizeIs(3));
}

TEST(MergedJobs, KeepTwoGroupsOfOneNameApart) {
  const std::vector<JobStatus> jobs = merge_jobs({job_of(1, "0", {10, 20}), job_of(2, "0", {10, 20})});
  ASSERT_THAT(jobs, SizeIs(1));
  EXPECT_THAT(communicators_of(jobs[0]), SizeIs(2));
}

TEST(MergedJobs, LeaveOutOtherProgramsUnnamedJobsAndThreads) {
  EXPECT_THAT(merge_jobs({job_of(1, "0", {10, 20}), job_of(2, "0", {30, 40}), job_of(3, "", {10, 20}),
                          job_of(4, "threads", {10, 10})}),
              SizeIs(4));
}

}  // namespace
}  // namespace troupe::cli
