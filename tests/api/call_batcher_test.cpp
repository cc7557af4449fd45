// Which calls are held so that they share a write, on a clock that the test sets.
#include "actors/runtime/call_batcher.hpp"

#include <gtest/gtest.h>

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

constexpr Clock::time_point start{1s};

TEST(CallBatchers, HoldOnlyTheCallsThatCloselyFollowAWrite) {
  CallBatcher batcher;
  EXPECT_FALSE(batcher.in_burst());
  batcher.on_write(start);
  EXPECT_TRUE(batcher.hold(start + 1us));
  EXPECT_FALSE(batcher.hold(start + 2us + CallBatcher::max_gap));
  EXPECT_FALSE(batcher.in_burst());
}

TEST(CallBatchers, EndALongBurstAndBeginAnother) {
  CallBatcher batcher;
  batcher.on_write(start);
  Clock::time_point now = start;
  while (now < start + 1s && batcher.hold(now)) now += 1us;
  EXPECT_EQ(now, start + CallBatcher::max_burst + 1us);
  batcher.on_write(now);
  EXPECT_TRUE(batcher.in_burst());
}

TEST(CallBatchers, HoldNothingForAWhileOnceAHeldCallWasDelayed) {
  CallBatcher batcher;
  batcher.on_write(start);
  ASSERT_TRUE(batcher.hold(start));
  batcher.end_burst(start + 1ms);
  for (int write = 0; write < CallBatcher::writes_after_delay; ++write) {
    batcher.on_write(start + 2ms);
    ASSERT_FALSE(batcher.in_burst());
  }
  batcher.on_write(start + 2ms);
  EXPECT_TRUE(batcher.in_burst());
}

TEST(CallBatchers, DoNotCountALateWaitForALoneCall) {
  CallBatcher batcher;
  batcher.on_write(start);
  batcher.end_burst(start + 1s);
  batcher.on_write(start + 1s);
  EXPECT_TRUE(batcher.in_burst());
}

}  // namespace
}  // namespace troupe::test
