// One-sided channels: puts, gets, signals and waits.
#include <algorithm>
#include <atomic>
#include <deque>
#include <numeric>
#include <random>
#include <thread>

#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

using OneSided = ModeTest;
using enum ErrorCode;

// Each window is accessed by only one rank, so that rank can track the expected contents in a plain vector.
TEST_P(OneSided, CallsInFlightTakeEffectInOrder) {
  for (const int ranks : {1, 2, 3}) {
    run(ranks, [](Communicator& world) {
      constexpr std::size_t size = 150'000;
      constexpr std::size_t batch = 12;
      const Window<int> target = world.allocate<int>(size).get();
      const Window<int> registered = world.allocate<int>(batch * size).get();
      std::vector<int> plain(registered.size());
      Channel next = world.channel(target, (world.rank() + 1) % world.size()).get();
      std::vector<int> model(size);
      std::mt19937 random(world.rank());
      for (int round = 0; round < scaled(30); ++round) {
        std::vector<Future<void>> futures;
        std::vector<std::pair<std::span<int>, std::vector<int>>> gets;
        for (std::size_t i = 0; i < batch; ++i) {
          const std::size_t count = random() % (size + 1) >> random() % 18;
          const std::size_t offset = random() % (size - count + 1);
          const std::span<int> near((random() % 3 == 0 ? plain.data() : registered.data()) + i * size, count);
          const std::span<int> far = std::span(model).subspan(offset, count);
          if (random() % 2 == 0) {
            std::iota(near.begin(), near.end(), static_cast<int>(random() >> 2));
            std::ranges::copy(near, far.begin());
            futures.push_back(next.put(near, next.remote().at(offset)));
          } else {
            gets.emplace_back(near, std::vector(far.begin(), far.end()));
            futures.push_back(next.get(near, next.remote().at(offset)));
          }
        }
        when_all(std::move(futures)).get();
        for (const auto& [got, expected] : gets) ASSERT_TRUE(std::ranges::equal(got, expected));
      }
      std::vector<int> mine(size);
      world.batch({Send{model, next.peer()}, Recv{mine, any_source}}).get();
      EXPECT_TRUE(std::ranges::equal(target, mine));
      world.close();
    });
  }
}

TEST_P(OneSided, ASignalFollowsItsDataAndFreesTheBufferOfAGet) {
  run(2, [](Communicator& world) {
    const Window<int> window = world.allocate<int>(200'000).get();
    Channel other = world.channel(window, 1 - world.rank()).get();
    const std::span<int> first = std::span(window).first(100'000);
    const std::span<int> second = std::span(window).last(100'000);
    for (int round = 1; round <= scaled(50); ++round) {
      if (world.rank() == 0) {
        std::ranges::fill(first, round);
        Future<void> put = other.put_and_signal(first, other.remote());
        other.wait().get();
        Future<void> get = other.get(second, other.remote().at(first.size()));
        when_all(std::move(put), std::move(get), other.signal(1)).get();
        ASSERT_EQ(std::ranges::count(second, -round), second.size());
      } else {
        other.wait().get();
        ASSERT_EQ(std::ranges::count(first, round), first.size());
        std::ranges::fill(second, -round);
        when_all(other.signal(), other.wait(1)).get();
        std::ranges::fill(second, 0);
      }
    }
    world.barrier().get();
  });
}

TEST_P(OneSided, ManySmallCallsAndOneLargerThanAnyMessage) {
  run(2, [](Communicator& world) {
    const Window<int> window = world.allocate<int>(2'300'000).get();
    if (world.rank() == 0) {
      Channel other = world.channel(window, 1).get();
      std::iota(window.begin(), window.end(), 0);
      other.put(window, other.remote()).get();
      std::vector<Future<void>> futures;
      futures.reserve(500);
      for (std::size_t i = 0; i < 500; ++i)
        futures.push_back(other.put(std::span(window).subspan(i + 1, 1), other.remote().at(i)));
      when_all(std::move(futures)).get();
      other.get(window, other.remote()).get();
    }
    world.barrier().get();
    for (int i = 0; i < std::ssize(window); ++i) ASSERT_EQ(window[i], i < 500 ? i + 1 : i);
  });
}

TEST_P(OneSided, NeedNothingFromThePeersProgram) {
  std::atomic<bool> done = false;
  run(2, [&](Communicator& world) {
    const Window<int> window = world.allocate<int>(1000).get();
    if (world.rank() == 1) {
      ASSERT_TRUE(eventually([&] { return done.load(); }));
      EXPECT_EQ(window[999], 7);
      return;
    }
    std::this_thread::sleep_for(200ms);
    Channel other = world.channel(window, 1).get();
    EXPECT_EQ(other.local().data(), window.data());
    const std::array seven{7};
    other.put(seven, other.remote().at(999)).get();
    done = true;
  });
}

TEST_P(OneSided, SignalsAreCountedApartForEachWindowSenderAndNumber) {
  run(3, [](Communicator& world) {
    const Window<int> one = world.allocate<int>(0).get();
    const Window<int> two = world.allocate<int>(1).get();
    if (world.rank() == 1) {
      Channel channel = world.channel(one, 0).get();
      for (const int number : {5, 5, Channel::most_signals - 1}) channel.signal(number).get();
    } else if (world.rank() == 0) {
      Channel channel = world.channel(one, 1).get();
      for (const int number : {Channel::most_signals - 1, 5}) channel.wait(number).get();
      EXPECT_FALSE(channel.wait(4).wait_for(20ms));
      EXPECT_FALSE(world.channel(two, 1).get().wait(5).wait_for(20ms));
      EXPECT_FALSE(world.channel(one, 2).get().wait(5).wait_for(20ms));
      channel.wait(5).get();
      EXPECT_FALSE(channel.wait(5).wait_for(20ms));
    }
    expect_working(world);
  });
}

TEST_P(OneSided, AccessOutsideAWindowAndOtherSlipsAreRefused) {
  run(2, [](Communicator& world) {
    const Window<int> window = world.allocate<int>(10).get();
    Channel other = world.channel(window, 1 - world.rank()).get();
    const Channel self = world.channel(window, world.rank()).get();
    std::vector<int> four(4, 1);
    const std::vector<float> floats(1);
    const auto refused = [](const std::function<void()>& call, const char* words) {
      return fails(call, invalid_argument, words);
    };
    EXPECT_TRUE(refused([&] { other.put(four, other.remote().at(7)).get(); },
                        "4 elements from offset 7 lie outside"));
    EXPECT_TRUE(refused([&] { other.get(four, other.remote().at(4).at(6)).get(); }, "offset 10 lie outside"));
    EXPECT_TRUE(refused([&] { other.put(four, other.remote().at(SIZE_MAX)).get(); }, "outside"));
    EXPECT_TRUE(refused([&] { other.put(four, self.remote()).get(); }, "another channel"));
    EXPECT_TRUE(refused([&] { other.put(floats, other.remote()).get(); }, "the window holds int32"));
    EXPECT_TRUE(refused([&] { other.put_and_signal(four, other.remote(), -1).get(); }, "number is -1"));
    EXPECT_TRUE(refused([&] { other.wait(Channel::most_signals).get(); }, "number is 1024"));
    EXPECT_TRUE(refused([&] { world.channel(window, 2).get(); }, "peer is 2"));
    EXPECT_TRUE(refused([&] { world.channel(Window<int>(), 0).get(); }, "empty"));
    EXPECT_TRUE(refused([&] { Channel().signal().get(); }, "empty"));
    expect_working(world);
    EXPECT_EQ(std::ranges::count(window, 0), 10);
  });
}

// Keeps several puts or gets in flight for as long as they succeed, and signals the peer once they are
// flowing.
void keep_calling(Channel& other, bool gets) {
  std::deque<Future<void>> calls;
  const Clock::time_point start = Clock::now();
  std::exception_ptr failure;
  for (int number = 0; !calls.empty() || number == 0; ++number) {
    try {
      if (number == 2) other.signal().get();
      if (number >= 8) calls.front().get();
    } catch (const Error&) {
      failure = std::current_exception();
    }
    if (number >= 8) calls.pop_front();
    if (failure || Clock::now() - start > hang_limit / 2) continue;
    const View near = other.local();
    calls.push_back(gets ? other.get(near, other.remote()) : other.put(near, other.remote()));
  }
  if (failure) std::rethrow_exception(failure);
}

TEST_P(OneSided, ToAFreedWindowFailAlone) {
  run(2, [](Communicator& world) {
    Window<int> window = world.allocate<int>(100'000).get();
    Channel other = world.rank() == 0 ? world.channel(window, 1).get() : Channel();
    world.barrier().get();
    window = {};
    world.barrier().get();
    if (world.rank() == 0) {
      std::vector<int> plain(100'000);
      EXPECT_TRUE(
          fails([&] { other.put(plain, other.remote()).get(); }, peer_lost, "rank 1 has freed the window"));
      EXPECT_TRUE(fails([&] { keep_calling(other, true); }, peer_lost, "freed", std::vector{1}));
    }
    expect_working(world);
  });
}

TEST_P(OneSided, ThatRaceWithTheFreeingFailAlone) {
  run(2, [](Communicator& world) {
    for (const bool gets : {false, true}) {
      Window<int> window = world.allocate<int>(scaled(500'000)).get();
      Channel other = world.channel(window, 1 - world.rank()).get();
      if (world.rank() == 0) {
        EXPECT_TRUE(fails([&] { keep_calling(other, gets); }, peer_lost, "rank 1 has freed the window"));
      } else {
        other.wait().get();
        other = {};
        window = {};
      }
      expect_working(world);
    }
  });
}

TEST_P(OneSided, ThatKeepComingDoNotKeepThePeerFromClosing) {
  for (const bool gets : {false, true}) {
    run(2, [gets](Communicator& world) {
      const Window<int> window = world.allocate<int>(scaled(500'000)).get();
      Channel other = world.channel(window, 1 - world.rank()).get();
      if (world.rank() == 0) {
        EXPECT_TRUE(fails([&] { keep_calling(other, gets); }, peer_lost, "rank 1, which has left"));
      } else {
        other.wait().get();
        world.close();
      }
    });
  }
}

TEST_P(OneSided, AWaitOutlivesNeitherItsDeadlineNorItsPeer) {
  std::atomic<bool> gave_up = false;
  run(2, [&](Communicator& world) {
    const Window<int> window = world.allocate<int>(1).get();
    Channel other = world.channel(window, 1 - world.rank()).get();
    world.barrier().get();
    if (world.rank() == 0) {
      EXPECT_TRUE(blames([&] { other.wait(0, {.timeout = 200ms}).get(); }, timeout, 1));
      gave_up = true;
    }
    ASSERT_TRUE(eventually([&] { return gave_up.load(); }));
  });
  run(2, [](Communicator& world) {
    const Window<int> window = world.allocate<int>(1).get();
    Channel other = world.channel(window, 1 - world.rank()).get();
    world.barrier().get();
    if (world.rank() == 1) {
      other.signal().get();
      world.close();
      return;
    }
    other.wait().get();
    EXPECT_TRUE(fails([&] { other.wait().get(); }, peer_lost, "rank 1, which has left"));
    EXPECT_TRUE(blames([&] { other.put(window, other.remote()).get(); }, peer_lost, 1));
  });
}

TROUPE_IN_ALL_MODES(OneSided);

}  // namespace
}  // namespace troupe::test
