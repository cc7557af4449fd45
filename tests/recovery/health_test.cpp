// A frozen rank, a late one and a busy one are told apart.
#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

class Health : public ModeTest {
 protected:
  struct Board {
    std::atomic<int> ready;
    std::atomic<int> failed;
    std::atomic<bool> over;
  };

  Variable peer_timeout_{"TROUPE_PEER_TIMEOUT", "2"};
  std::shared_ptr<Board> board_ = make_shared_with_children<Board>();
};

TEST_P(Health, AFrozenRankFailsEvenAReceiveWithNoDeadlineAndLearnsOfItLater) {
  constexpr int size = 7;
  std::vector<Process> job = start_job(size, [&](Communicator& world) {
    std::vector<int> room(1);
    Future<Received> never_sent = world.recv(room, any_source);
    ++board_->ready;
    EXPECT_TRUE(fails([&] { never_sent.get(); }, peer_silent, "rank 3 is frozen or cut off", std::vector{3}));
    ++board_->failed;
  });
  ASSERT_TRUE(eventually([&] { return board_->ready == size; }));
  job[3].stop();
  const Clock::time_point start = Clock::now();
  ASSERT_TRUE(eventually([&] { return board_->failed == size - 1; }));
  EXPECT_GE(Clock::now() - start, 1800ms);
  job[3].resume();
  expect_all_passed(job);
}

TEST_P(Health, NeitherAShortPauseNorOneOfAllRanksNorLongWorkIsAFault) {
  std::vector<Process> job = start_job(3, [&](Communicator& world) {
    expect_working(world);
    ++board_->ready;
    // Rank 1 makes no call all the while.
    if (world.rank() == 1) {
      ASSERT_TRUE(eventually([&] { return board_->over.load(); }));
    }
    expect_working(world);
  });
  ASSERT_TRUE(eventually([&] { return board_->ready == 3; }));
  job[2].stop();
  std::this_thread::sleep_for(1s);
  job[2].resume();
  std::this_thread::sleep_for(1500ms);
  for (Process& process : job) process.stop();
  std::this_thread::sleep_for(2500ms);
  for (Process& process : job) process.resume();
  board_->over = true;
  expect_all_passed(job);
}

TEST_P(Health, ARankThatNeverMakesTheCallIsNamedWithItsLastOne) {
  constexpr int size = 5;
  std::vector<Process> job = start_job(size, [&](Communicator& world) {
    world.barrier().get();
    if (world.rank() == 3) {
      ASSERT_TRUE(eventually([&] { return board_->failed == size - 1; }));
      return;
    }
    std::vector<int> values(100);
    const auto reduce = [&] {
      world.all_reduce(values, values, ReduceOp::sum, {.timeout = 2s, .algorithm = "ring"}).get();
    };
    EXPECT_TRUE(blames(reduce, timeout, 3));
    EXPECT_THAT(error_of(reduce).value().what(),
                testing::ContainsRegex(
                    "rank 3 has not entered all_reduce #2; its last call was barrier #1, [1-9] s ago"));
    ++board_->failed;
  });
  expect_all_passed(job);
}

TROUPE_IN_ALL_MODES(Health);

}  // namespace
}  // namespace troupe::test
