#include "cli/job/cores.hpp"

#include <gtest/gtest.h>

namespace troupe::cli {
namespace {

using Shares = std::vector<Cpus>;

// Linux numbers a core's second thread after every core's first.
const Shares four_cores{{0, 4}, {1, 5}, {2, 6}, {3, 7}};

TEST(ShareCores, KeepsACoresThreadsTogether) {
  EXPECT_EQ(share_cores(four_cores, 2), (Shares{{0, 4, 1, 5}, {2, 6, 3, 7}}));
  EXPECT_EQ(share_cores(four_cores, 4), four_cores);
}

TEST(ShareCores, LeavesTheRemainderUnused) {
  EXPECT_EQ(share_cores(four_cores, 3), (Shares{{0, 4}, {1, 5}, {2, 6}}));
}

TEST(ShareCores, SplitsCoresWhenRanksOutnumberThem) {
  EXPECT_EQ(share_cores(four_cores, 5), (Shares{{0}, {4}, {1}, {5}, {2}}));
}

TEST(ShareCores, BindsNobodyWhenRanksOutnumberThreads) { EXPECT_EQ(share_cores(four_cores, 9), Shares(9)); }

}  // namespace
}  // namespace troupe::cli
