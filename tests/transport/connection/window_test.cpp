// The windows of a connection, on made-up paths and with a made-up clock.
#include "transport/connection/window.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t mebibyte = 1U << 20;

// One channel that always has data to send, on a path with this rate in bytes a second.
struct Transfer {
  [[nodiscard]] double bytes_in_path() const { return rate * round_trip.count(); }
  // A channel may use its base window, and half of the connection's.
  [[nodiscard]] double allowed() const { return base_window + static_cast<double>(window.size()) / 2; }

  void run(int round_trips) {
    constexpr int samples = 4;
    for (; round_trips > 0; --round_trips) {
      const auto bytes = static_cast<std::size_t>(std::min(bytes_in_path(), allowed()));
      for (int sample = 0; sample < samples; ++sample) {
        now += std::chrono::duration_cast<Clock::duration>(round_trip / samples);
        const std::size_t before = window.size();
        const bool changed = window.on_arrival(bytes / samples, round_trip, now);
        ASSERT_EQ(changed, window.size() != before);
      }
    }
  }

  void tick(std::size_t held_bytes = 0) {
    const std::size_t before = window.size();
    const bool changed = window.on_tick(held_bytes);
    ASSERT_EQ(changed, window.size() != before);
  }

  ReceiveWindow window;
  double rate = 1e10;
  Seconds round_trip = 50ms;
  Clock::time_point now = Clock::time_point(1h);
};

TEST(ReceiveWindows, GrowToFillAPathInAFewRoundTripsAndNoFurther) {
  for (const auto& [rate, round_trip] :
       {std::pair(125e6, 2ms), {125e6, 10ms}, {125e6, 50ms}, {1250e6, 10ms}, {12.5e6, 300ms}}) {
    Transfer transfer{ReceiveWindow(128 * mebibyte), rate, round_trip};
    transfer.run(10);
    EXPECT_GE(transfer.allowed(), transfer.bytes_in_path())
        << rate << " B/s, " << round_trip.count() << " ms";
    transfer.run(200);
    EXPECT_LE(transfer.allowed(), 4 * transfer.bytes_in_path());
  }
}

TEST(ReceiveWindows, TakeNoMemoryForATrickle) {
  Transfer transfer{ReceiveWindow(128 * mebibyte), 100e3};
  transfer.run(100);
  EXPECT_EQ(transfer.window.size(), 0);
  EXPECT_FALSE(transfer.window.holds_memory());
}

TEST(ReceiveWindows, ReturnTheirMemoryWhenIdleButNotWhileItsFramesAreHeld) {
  constexpr std::size_t budget = 16 * mebibyte;
  Transfer idle{ReceiveWindow(budget)};
  idle.run(20);
  ASSERT_EQ(idle.window.size(), budget / 2);
  for (int ticks = 0; ticks < 1000; ++ticks) idle.tick(6 * mebibyte);
  EXPECT_EQ(idle.window.size(), 0);
  EXPECT_EQ(idle.window.max_size(), budget / 2);

  Transfer busy{ReceiveWindow(budget)};
  busy.run(20);
  EXPECT_EQ(busy.window.size(), 2 * mebibyte);
  idle.tick();
  EXPECT_FALSE(idle.window.holds_memory());
  busy.run(20);
  EXPECT_EQ(busy.window.size(), budget / 2);
}

TEST(ReceiveWindows, ReturnTheirMemoryWhenDestroyed) {
  for (int connection = 0; connection < 3; ++connection) {
    Transfer transfer{ReceiveWindow(16 * mebibyte)};
    transfer.run(20);
    EXPECT_EQ(transfer.window.size(), 8 * mebibyte);
  }
}

TEST(ReceiveWindows, ReturnTheirMemoryWhenReleased) {
  Transfer ended{ReceiveWindow(16 * mebibyte)};
  ended.run(20);
  ended.window.release();
  Transfer next{ReceiveWindow(16 * mebibyte)};
  next.run(20);
  EXPECT_EQ(next.window.size(), 8 * mebibyte);
}

TEST(ReceiveWindows, MakeRoomForEachNewcomerAndNeverExceedTheBudget) {
  constexpr std::size_t budget = 64 * mebibyte;
  struct Sharer : Transfer {
    Sharer() : Transfer{ReceiveWindow(budget)} {}
  };
  std::list<Sharer> transfers;
  while (transfers.size() < 12) {
    transfers.emplace_back();
    for (int ticks = 0; ticks < 6; ++ticks) {
      for (Transfer& transfer : transfers) {
        transfer.run(5);
        transfer.tick();
        std::size_t granted = 0;
        for (const Transfer& each : transfers) granted += each.window.size();
        ASSERT_LE(granted, budget / 2);
      }
    }
    for (const Transfer& transfer : transfers)
      ASSERT_GE(transfer.window.size(), budget / 2 / transfers.size() * 3 / 4) << "of " << transfers.size();
  }
}

TEST(SendWindows, LetAChannelTakeNoMoreThanItLeavesFree) {
  SendWindow window(128 * mebibyte);
  std::size_t stuck = 0;
  std::size_t other = 0;
  EXPECT_FALSE(window.set_excess(stuck, 1));
  window.resize(1000);
  EXPECT_FALSE(window.set_excess(stuck, 501));
  EXPECT_EQ(stuck, 0);
  EXPECT_TRUE(window.set_excess(stuck, 500));
  EXPECT_FALSE(window.set_excess(other, 251));
  EXPECT_TRUE(window.set_excess(other, 250));

  window.resize(0);
  EXPECT_FALSE(window.set_excess(other, 251));
  EXPECT_TRUE(window.set_excess(other, 100)) << "a channel can always give some back";
  EXPECT_TRUE(window.set_excess(other, 0) && window.set_excess(stuck, 0));
}

TEST(SendWindows, ShareTheBudgetOfTheProcessWhateverThePeersGrant) {
  SendWindow one(2000);
  SendWindow other(2000);
  for (SendWindow* window : {&one, &other}) window->resize(UINT64_MAX);
  std::size_t first = 0;
  std::size_t second = 0;
  EXPECT_TRUE(one.set_excess(first, 700));
  EXPECT_FALSE(other.set_excess(second, 301));
  EXPECT_TRUE(other.set_excess(second, 300)) << "a refusal must take nothing";
  EXPECT_TRUE(one.set_excess(first, 0));
  EXPECT_TRUE(other.set_excess(second, 1000));
  EXPECT_TRUE(other.set_excess(second, 0));
}

}  // namespace
}  // namespace troupe::test
