// Futures: waiting for them, chaining them, cancelling them and dropping them.
#include <atomic>
#include <latch>
#include <memory>
#include <span>
#include <stdexcept>
#include <thread>

#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

// One thread can make both ranks' calls, since no call blocks.
class Futures : public ModeTest {
 protected:
  /// Returns a receive that has timed out, which leaves its communicator working.
  Future<Received> failed_receive() {
    Future<Received> receive = left_.recv(inbox_, 1, 99, {.timeout = 0s});
    EXPECT_TRUE(receive.wait_for(hang_limit));
    return receive;
  }

  void expect_barrier_works() { when_all(left_.barrier(), right_.barrier()).get(); }

  std::vector<int> inbox_ = std::vector<int>(4);
  std::vector<int> message_{1, 2, 3};
  std::vector<Communicator> ranks_ = Communicator::in_process(2);
  Communicator& left_ = ranks_[0];
  Communicator& right_ = ranks_[1];
};

TEST_P(Futures, WaitForAndReadyLeaveTheCallRunning) {
  Future<void> barrier = left_.barrier();
  EXPECT_FALSE(barrier.ready());
  const Clock::time_point start = Clock::now();
  EXPECT_FALSE(barrier.wait_for(30ms));
  EXPECT_GE(Clock::now() - start, 30ms);
  EXPECT_FALSE(barrier.wait_for(-1s));
  right_.barrier().get();
  EXPECT_TRUE(eventually([&] { return barrier.ready(); }));
  EXPECT_TRUE(barrier.wait_for(never));
  barrier.get();
  EXPECT_FALSE(barrier.valid());
  EXPECT_TRUE(fails([&] { barrier.get(); }, invalid_argument, "empty"));
  EXPECT_TRUE(fails([&] { EXPECT_FALSE(barrier.ready()); }, invalid_argument, "empty"));
  EXPECT_TRUE(fails([&] { when_all(Future<void>()).get(); }, invalid_argument, "empty"));
}

TEST_P(Futures, ThenPassesValuesAlongOffTheCallersThread) {
  const std::thread::id caller = std::this_thread::get_id();
  Future<std::size_t> doubled = left_.recv(inbox_, 1)
                                    .then([caller, two = std::make_unique<int>(2)](Received got) {
                                      EXPECT_NE(std::this_thread::get_id(), caller);
                                      return std::make_unique<std::size_t>(got.count * *two);
                                    })
                                    .then([](std::unique_ptr<std::size_t> count) { return *count; });
  EXPECT_FALSE(doubled.wait_for(5ms));
  right_.send(message_, 0).get();
  EXPECT_EQ(doubled.get(), 6);
}

TEST_P(Futures, AnErrorSkipsThenUnlessItTakesTheFuture) {
  const auto skipped = [](Received) { ADD_FAILURE() << "ran after an error"; };
  EXPECT_TRUE(fails([&] { failed_receive().then(skipped).get(); }, timeout));
  const auto inspect = [](Future<Received> finished) { return error_of([&] { finished.get(); }); };
  EXPECT_EQ(failed_receive().then(inspect).get().value().code(), timeout);
  Future<void> thrower = right_.send(message_, 0).then([] { throw std::domain_error("mine"); });
  EXPECT_THROW(thrower.get(), std::domain_error);
  expect_barrier_works();
}

TEST_P(Futures, AContinuationMayReturnAFutureOrCallGet) {
  on_each(ranks_, [](Communicator& world) {
    std::vector<int> values{1};
    const auto sum = [&] { return world.all_reduce(values, values, ReduceOp::sum); };
    Future<int> result = sum().then(sum).then([&] {
      sum().then([&] { sum().get(); }).get();
      return values[0];
    });
    EXPECT_EQ(result.get(), 16);
  });
}

TEST_P(Futures, ABlockedContinuationStallsNoCall) {
  std::latch released(1);
  Future<void> blocked = left_.send(message_, 1).then([&] { released.wait(); });
  on_each(ranks_, expect_working);
  EXPECT_FALSE(blocked.ready());
  released.count_down();
}

TEST_P(Futures, AContinuationMayDestroyItsCommunicator) {
  Future<void> barrier = left_.barrier();
  Future<void> done = barrier.then([last = std::move(left_)]() mutable { last = {}; });
  right_.barrier().get();
  done.get();
  EXPECT_TRUE(blames([&] { right_.barrier().get(); }, peer_lost, 0));
}

TEST_P(Futures, DetachKeepsItsOwnerUntilTheCallHasFinished) {
  auto buffer = std::make_shared<std::vector<int>>(100'000, 1);
  const std::weak_ptr<void> watched = buffer;
  Future<void> sum = left_.all_reduce(*buffer, *buffer, ReduceOp::sum);
  sum.detach(std::move(buffer));
  std::this_thread::sleep_for(10ms);
  EXPECT_FALSE(watched.expired());
  left_ = {};
  std::vector<int> values(100'000, 2);
  right_.all_reduce(values, values, ReduceOp::sum).get();
  EXPECT_EQ(values.back(), 3);
  EXPECT_TRUE(eventually([&] { return watched.expired(); }));
}

TEST_P(Futures, WhenAllGivesValuesInOrderOrTheFirstError) {
  std::vector<int> other(4);
  std::vector<Future<Received>> receives;
  receives.push_back(left_.recv(inbox_, 1, 1));
  receives.push_back(left_.recv(other, 1, 2));
  auto counts = when_all(std::move(receives)).then([](const std::vector<Received>& got) {
    return std::vector{got.at(0).count, got.at(1).count};
  });
  right_.send(std::span(message_).first(2), 0, 2).get();
  EXPECT_FALSE(counts.wait_for(5ms));
  right_.send(message_, 0, 1).get();
  EXPECT_EQ(counts.get(), (std::vector<std::size_t>{3, 2}));

  EXPECT_TRUE(fails([&] { when_all(right_.send(message_, 0), failed_receive()).get(); }, timeout));
  EXPECT_EQ(when_all(std::vector<Future<void>>()).then([] { return 7; }).get(), 7);
  expect_barrier_works();
}

Future<int> sum_thrice(Communicator& world) {
  std::vector<int> values{1};
  for (int round = 0; round < 3; ++round) co_await world.all_reduce(values, values, ReduceOp::sum);
  co_return values[0];
}

int sum_once(Communicator& world) {
  std::vector<int> values{1};
  world.all_reduce(values, values, ReduceOp::sum).get();
  return values[0];
}

Future<int> add_one(Future<int> inner) { co_return 1 + co_await inner; }

Future<void> await_receive(Future<Received> receive) { co_await receive; }

TEST_P(Futures, CoroutinesAwaitCallsAndEachOther) {
  for (int round = 0; round < 50; ++round) {
    Future<int> first = add_one(sum_thrice(left_));
    Future<int> second = sum_thrice(right_);
    EXPECT_EQ(first.get(), 9);
    EXPECT_EQ(second.get(), 8);
  }
  EXPECT_TRUE(fails([&] { await_receive(left_.recv(inbox_, 1, 0, {.timeout = 10ms})).get(); }, timeout));
}

Future<void> await_barrier(Communicator& world) { co_await world.barrier(); }

TEST_P(Futures, DroppingACoroutineAbandonsWhatItAwaits) {
  {
    const Future<void> listening = await_receive(left_.recv(inbox_, 1));
  }
  on_each(ranks_, expect_working);
  const auto throw_past = [&] {
    const Future<void> waiting = await_barrier(left_);
    throw Error(ErrorCode::internal, "unwinding");
  };
  EXPECT_TRUE(fails(throw_past, ErrorCode::internal, "unwinding"));
  EXPECT_TRUE(blames([&] { right_.recv(inbox_, 0).get(); }, ErrorCode::aborted, 0));
}

TEST_P(Futures, ACoroutinesUnreadErrorFailsTheNextCall) {
  EXPECT_TRUE(await_receive(left_.recv(inbox_, 1, 0, {.timeout = 1ms})).wait_for(hang_limit));
  EXPECT_TRUE(fails([&] { left_.barrier().get(); }, timeout, "recv"));
}

TEST_P(Futures, DroppingACollectiveWaitsForIt) {
  on_each(ranks_, [](Communicator& world) {
    if (world.rank() == 1) std::this_thread::sleep_for(20ms);
    std::vector<int> values{1};
    {
      const Future<void> dropped = world.all_reduce(values, values, ReduceOp::sum);
    }
    EXPECT_EQ(values[0], 2);
  });
}

TEST_P(Futures, DroppingAnUnmatchedReceiveCancelsIt) {
  std::vector<int> untouched(4);
  {
    const Future<Received> dropped = left_.recv(untouched, 1);
  }
  {
    const Future<void> dropped = left_.recv(untouched, any_source).then([](Received) { ADD_FAILURE(); });
  }
  Future<Received> replaced = left_.recv(untouched, 1);
  replaced = left_.recv(inbox_, 1);
  right_.send(message_, 0).get();
  EXPECT_EQ(replaced.get().count, 3);
  EXPECT_EQ(untouched, std::vector<int>(4));
  expect_barrier_works();
}

TEST_P(Futures, CancellingAnUnmatchedReceiveLeavesTheMessage) {
  Future<Received> receive = left_.recv(inbox_, 1);
  receive.cancel();
  EXPECT_TRUE(fails([&] { receive.get(); }, ErrorCode::cancelled));
  right_.send(message_, 0).get();
  EXPECT_EQ(left_.recv(inbox_, 1).get().count, 3);
}

TEST_P(Futures, CancellingSaysWhetherAReceiveHadMatched) {
  // The message is large, so that a receive stays unfinished for a while after it has matched.
  const std::vector<int> sent(1 << 20, 7);
  for (int delay = 0; delay < 20; ++delay) {
    std::vector<int> room(sent.size());
    Future<void> send = right_.send(sent, 0);
    Future<Received> receive = left_.recv(room, 1);
    std::this_thread::sleep_for(delay * 20us);
    receive.cancel();
    if (const auto error = error_of([&] { receive.get(); })) {
      EXPECT_EQ(error->code(), ErrorCode::cancelled);
      left_.recv(room, 1, 0, {.timeout = hang_limit}).get();
    }
    send.get();
    EXPECT_TRUE(room == sent);
  }
}

TEST_P(Futures, CancellingLetsACollectiveGoOn) {
  Future<void> barrier = left_.barrier();
  barrier.cancel();
  EXPECT_FALSE(barrier.ready());
  right_.barrier().get();
  barrier.get();
}

TEST_P(Futures, DroppingACollectiveWhileUnwindingAborts) {
  const auto leave_by_exception = [&] {
    const Future<void> dropped = left_.barrier();
    throw std::domain_error("mine");
  };
  EXPECT_THROW(leave_by_exception(), std::domain_error);
  EXPECT_TRUE(blames([&] { left_.barrier().get(); }, aborted, 0));
  EXPECT_TRUE(fails([&] { right_.recv(inbox_, 0).get(); }, aborted, "while an exception unwound"));
}

TEST_P(Futures, DroppingWhatWaitsInTurnForACollectiveWhileUnwindingAbortsToo) {
  const auto expect_abort = [](const std::function<Future<int>(Communicator&)>& start) {
    std::vector<Communicator> ranks = Communicator::in_process(2, {.timeout = 5s});
    const auto leave_by_exception = [&] {
      const Future<int> dropped = start(ranks[0]);
      std::this_thread::sleep_for(20ms);
      throw std::domain_error("mine");
    };
    EXPECT_THROW(leave_by_exception(), std::domain_error);
    EXPECT_TRUE(blames([&] { ranks[0].barrier().get(); }, aborted, 0));
  };
  expect_abort([&](Communicator& world) {
    return world.send(message_, 1).then([&world] { return sum_once(world); });
  });
  expect_abort([&](Communicator& world) {
    return world.send(message_, 1).then([&world] { return world.barrier().then([] { return 0; }); });
  });
}

TEST_P(Futures, DroppingWhatWaitsInTurnForAReceiveCancelsIt) {
  const auto receive = [&] { return left_.recv(inbox_, 1, 0, {.timeout = 5s}); };
  {
    const Future<Received> dropped = left_.send(message_, 1).then(receive);
  }
  // If the receive had timed out instead of being cancelled, its unread error would fail this call.
  expect_barrier_works();
}

TEST_P(Futures, AnUnreadErrorFailsTheNextCallOnce) {
  {
    const Future<Received> unread = failed_receive();
  }
  EXPECT_TRUE(fails([&] { left_.send(message_, 1).get(); }, timeout, "tag 99"));
  expect_barrier_works();
}

TEST_P(Futures, AnUnreadErrorThatDisplacesACollectiveFailsEveryRank) {
  {
    const Future<Received> unread = failed_receive();
  }
  EXPECT_TRUE(fails([&] { left_.barrier().get(); }, timeout, "tag 99"));
  EXPECT_TRUE(fails([&] { right_.barrier().get(); }, aborted, "rank 0 left a barrier out", std::vector{0}));
  EXPECT_TRUE(blames([&] { left_.barrier().get(); }, aborted, 0));
}

Future<int> count_down(Communicator& world, int left, std::size_t& max_threads) {
  return world.barrier().then([&, left]() -> Future<int> {
    if (left % 100 == 0) max_threads = std::max(max_threads, count_entries("/proc/self/task"));
    return left > 0 ? count_down(world, left - 1, max_threads) : world.barrier().then([] { return 7; });
  });
}

TEST_P(Futures, AnAsynchronousLoopTakesNoThreadForEachTurn) {
  const std::size_t before = count_entries("/proc/self/task");
  on_each(ranks_, [&](Communicator& world) {
    std::size_t max_threads = 0;
    EXPECT_EQ(count_down(world, 1000, max_threads).get(), 7);
    EXPECT_LT(max_threads, before + 10);
  });
}

TEST_P(Futures, AVeryLongChainNeedsNoDeepStack) {
  int links = 0;
  Future<void> chain = left_.barrier();
  for (int link = 0; link < 100'000; ++link) chain = chain.then([&] { ++links; });
  EXPECT_FALSE(chain.ready());
  right_.barrier().get();
  chain.get();
  EXPECT_EQ(links, 100'000);
}

TEST_P(Futures, SplitDoesNotWaitBehindAContinuation) {
  std::atomic<bool> split = false;
  Future<bool> blocker =
      left_.send(message_, 1).then([&] { return eventually([&] { return split.load(); }); });
  when_all(left_.split(0, 0), right_.split(0, 0)).get();
  split = true;
  EXPECT_TRUE(blocker.get());
}

TEST_P(Futures, AForkedChildCannotDisturbItsParentsCalls) {
  std::vector<int> values{1};
  Future<void> pending = left_.all_reduce(values, values, ReduceOp::sum);
  Process child([&] {
    EXPECT_TRUE(fails([&] { left_.barrier().get(); }, ErrorCode::closed, "forked child"));
    EXPECT_TRUE(fails([&] { static_cast<void>(pending.ready()); }, ErrorCode::closed, "forked child"));
    pending = {};
    ranks_.clear();
  });
  EXPECT_TRUE(child.passed());
  std::vector<int> others{2};
  right_.all_reduce(others, others, ReduceOp::sum).get();
  pending.get();
  EXPECT_EQ(values[0], 3);
}

TEST_P(Futures, AnUnreadErrorSurvivesAnUnreadNextCall) {
  {
    const Future<Received> unread = failed_receive();
  }
  {
    const Future<void> unread = left_.send(message_, 1);
  }
  EXPECT_TRUE(fails([&] { left_.close(); }, timeout, "tag 99"));
}

TEST_P(Futures, AnUnreadErrorOfAContinuationFailsTheNextCall) {
  {
    const Future<void> unread = left_.send(message_, 1).then([] { throw std::domain_error("mine"); });
  }
  EXPECT_THROW(left_.send(message_, 1).get(), std::domain_error);
  expect_barrier_works();
}

TEST_P(Futures, CloseReportsAnUnreadFailureOnce) {
  right_.abort();
  {
    const Future<void> unread = left_.barrier();
  }
  EXPECT_TRUE(blames([&] { left_.close(); }, aborted, 1));
  left_.close();
}

TROUPE_IN_ALL_MODES(Futures);

}  // namespace
}  // namespace troupe::test
