// A rank that is stopped in the middle of its work, and resumed after its peers have given up.
#include <algorithm>
#include <atomic>
#include <csignal>
#include <random>
#include <thread>

#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

class Stopped : public ModeTest {
 protected:
  struct SharedProgress {
    std::atomic<int> busy;
    std::atomic<int> gave_up;
    std::atomic<bool> sleeper_ended;
  };

  static constexpr int untouched = -77;

  /// Stops and resumes rank 0, while every rank repeats `round` until it throws.
  static void stop_and_resume(int size, const std::function<void(Communicator&, Window<int>&, int)>& round) {
    std::mt19937 random(size);
    for (int attempt = 0; attempt < scaled(4); ++attempt) {
      const auto progress = make_shared_with_children<SharedProgress>();
      std::vector<Process> job = start_job(size, [&](Communicator& world) {
        Window<int> window = world.allocate<int>(std::max(scaled(2'000'000), 100'000)).get();
        const auto work = [&] {
          for (int number = 1; number < 1'000'000; ++number) {
            round(world, window, number);
            if (number == 2) ++progress->busy;
          }
        };
        EXPECT_TRUE(blames(work, ErrorCode::timeout, 0));
        if (world.rank() == 0) {
          progress->sleeper_ended = true;
          return;
        }
        std::ranges::fill(window, untouched);
        ++progress->gave_up;
        ASSERT_TRUE(eventually([&] { return progress->sleeper_ended.load(); }));
        EXPECT_EQ(std::ranges::count(window, untouched), window.size());
      });
      ASSERT_TRUE(eventually([&] { return progress->busy == size; }));
      std::this_thread::sleep_for(1us * (random() % 20'000));
      job[0].stop();
      ASSERT_TRUE(eventually([&] { return progress->gave_up == size - 1; }));
      job[0].resume();
      expect_all_passed(job);
    }
  }

  /// The first rounds get a long timeout because they open connections. So does rank 0, which must not time
  /// out by itself.
  static CallOptions deadline(const Communicator& world, int number) {
    return {.timeout = world.rank() == 0 || number < 3 ? hang_limit : Seconds(scaled(10) < 10 ? 5 : 1)};
  }
};

TEST_P(Stopped, InACollectiveItWritesNothingAndBelievesNothingFalse) {
  stop_and_resume(3, [](Communicator& world, Window<int>& window, int number) {
    std::ranges::fill(window, number);
    world.all_reduce(window, window, ReduceOp::sum, deadline(world, number)).get();
    EXPECT_EQ(std::ranges::count(window, 3 * number), window.size());
  });
}

TEST_P(Stopped, InAPutOrAGetItWritesNothingAndBelievesNothingFalse) {
  stop_and_resume(2, [](Communicator& world, Window<int>& window, int number) {
    Channel other = world.channel(window, 1 - world.rank(), deadline(world, number)).get();
    if (world.rank() == 1) {
      other.wait(0, deadline(world, number)).get();
      return;
    }
    std::ranges::fill(window, number);
    Future<void> put = other.put(window, other.remote());
    Future<void> get = other.get(window, other.remote());
    when_all(std::move(put), std::move(get), other.signal()).get();
    EXPECT_EQ(std::ranges::count(window, number), window.size());
  });
}

TEST_P(Stopped, InAGetItDoesNotHoldUpThePeersDestructor) {
  const ScopedVariable linger("TROUPE_PEER_TIMEOUT", runs_slowly() ? "5" : "1");
  const auto progress = make_shared_with_children<SharedProgress>();
  std::vector<Process> job = start_job(2, [&](Communicator& world) {
    const Window<int> window = world.allocate<int>(4'000'000).get();
    Channel other = world.channel(window, 1 - world.rank()).get();
    if (world.rank() == 0) {
      std::vector<int> plain(window.size());
      // The peer's reply proves that the signal was sent, which the signal's own future does not.
      when_all(other.signal(), other.wait()).get();
      Future<void> get = other.get(plain, other.remote());
      ASSERT_EQ(raise(SIGSTOP), 0);
      progress->sleeper_ended = true;
      EXPECT_TRUE(get.wait_for(hang_limit));
      return;
    }
    other.wait().get();
    other.signal().get();
    std::this_thread::sleep_for(300ms);
    world = {};
    ++progress->gave_up;
  });
  EXPECT_TRUE(eventually([&] { return progress->gave_up == 1; }, hang_limit / 2));
  EXPECT_TRUE(eventually([&] {
    job[0].resume();
    return progress->sleeper_ended.load();
  }));
  expect_all_passed(job);
}

TEST_P(Stopped, InAPutItWritesNothingToAPeerThatStoppedWaitingAndLeft) {
  const ScopedVariable linger("TROUPE_PEER_TIMEOUT", runs_slowly() ? "10" : "2");
  const auto progress = make_shared_with_children<SharedProgress>();
  std::vector<Process> job = start_job(2, [&](Communicator& world) {
    const Window<int> window = world.allocate<int>(std::max(scaled(4'000'000), 100'000)).get();
    Channel other = world.channel(window, 1 - world.rank()).get();
    if (world.rank() == 0) {
      const auto put = [&] {
        for (const auto end = Clock::now() + hang_limit; Clock::now() < end; ++progress->busy)
          other.put(window, other.remote()).get();
      };
      EXPECT_TRUE(error_of(put));
      progress->sleeper_ended = true;
      return;
    }
    ASSERT_TRUE(eventually([&] { return progress->gave_up == 1; }));
    EXPECT_FALSE(other.wait().wait_for(1ms));
    world = {};
    std::ranges::fill(window, untouched);
    ++progress->gave_up;
    ASSERT_TRUE(eventually([&] { return progress->sleeper_ended.load(); }));
    EXPECT_EQ(std::ranges::count(window, untouched), window.size());
  });
  ASSERT_TRUE(eventually([&] { return progress->busy > 2; }));
  job[0].stop();
  ++progress->gave_up;
  ASSERT_TRUE(eventually([&] { return progress->gave_up == 2; }));
  job[0].resume();
  expect_all_passed(job);
}

TROUPE_IN_ALL_MODES(Stopped);

}  // namespace
}  // namespace troupe::test
