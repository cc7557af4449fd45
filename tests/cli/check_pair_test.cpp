// The rounds of `troupe check`, the test of one pair, and the link that carries its reports.
#include <gmock/gmock.h>

#include <future>
#include <set>

#include "cli/check/control_link.hpp"
#include "cli/check/pair_tester.hpp"
#include "cli/check/schedule.hpp"

namespace troupe::cli {
namespace {

constexpr TestLimits short_test{.duration = Seconds(0.02), .timeout = Seconds(60)};

EndReport test_end(Communicator& pair, const TestLimits& limits, std::uint64_t seed = 0) {
  return PairTester(limits, seed)
      .test([&] { return std::move(pair); }, [] { return std::vector<LinkStatus>(1); });
}

TEST(CheckSchedule, MeetsEachPairOnceAndNoHostTwiceInARound) {
  EXPECT_EQ(round_count(1), 0);
  EXPECT_EQ(round_count(99), 99);
  EXPECT_EQ(round_count(100), 99);
  for (int hosts = 2; hosts <= 33; ++hosts) {
    std::set<std::pair<int, int>> met;
    for (int round = 0; round < round_count(hosts); ++round) {
      std::set<int> busy;
      const auto pairs = pairs_in_round(hosts, round);
      ASSERT_TRUE(std::ranges::is_sorted(pairs));
      for (const auto& [first, second] : pairs) {
        ASSERT_TRUE(first >= 0 && first < second && second < hosts);
        ASSERT_TRUE(busy.insert(first).second && busy.insert(second).second);
        ASSERT_TRUE(met.emplace(first, second).second);
      }
    }
    EXPECT_EQ(std::ssize(met), hosts * (hosts - 1) / 2);
  }
}

TEST(CheckPair, MeasuresBothDirections) {
  std::vector<Communicator> ranks = Communicator::in_process(2);
  auto second = std::async(std::launch::async, [&] { return test_end(ranks[1], short_test); });
  const PairResult pair{{0, 1}, {test_end(ranks[0], short_test), second.get()}};
  EXPECT_FALSE(pair.is_broken());
  EXPECT_GT(pair.bandwidth(), 0);
  EXPECT_GT(pair.latency(), 0);
  EXPECT_EQ(pair.ends[1].links.size(), 1);
}

TEST(CheckPair, FindsDataThatIsNotWhatWasExpected) {
  std::vector<Communicator> ranks = Communicator::in_process(2);
  auto second = std::async(std::launch::async, [&] { return test_end(ranks[1], short_test, 1); });
  EXPECT_EQ(test_end(ranks[0], short_test).outcome, TestOutcome::peer_gave_up);
  EXPECT_EQ(second.get().outcome, TestOutcome::wrong_data);
}

TEST(CheckPair, GivesUpOnAPeerThatNeverAnswers) {
  std::vector<Communicator> ranks = Communicator::in_process(2);
  EXPECT_EQ(test_end(ranks[0], {Seconds(0.02), Seconds(0.02)}).outcome, TestOutcome::ping_stalled);
}

TEST(CheckPair, GivesTheReasonWithoutThePairsOwnRanks) {
  const EndReport report =
      PairTester(short_test)
          .test(
              []() -> Communicator {
                throw Error(ErrorCode::peer_lost, "rank 0, while joining, cannot reach rank 1: tcp: refused");
              },
              [] { return std::vector<LinkStatus>(); });
  EXPECT_EQ(report.outcome, TestOutcome::no_connection);
  EXPECT_EQ(report.error, "tcp: refused");
  EXPECT_EQ(reason_of({ErrorCode::peer_lost, "rank 1 died"}), "the process has died or left");
}

TEST(CheckControlLink, CarriesMessagesThatEndAnywhereInAPiece) {
  std::vector<Communicator> ranks = Communicator::in_process(2);
  ControlLink sender(std::move(ranks[0]));
  ControlLink receiver(std::move(ranks[1]));
  for (const std::size_t length : {0, 509, 510, 511, 1022, 5000}) {
    const std::string text(length, 'x');
    auto sent = std::async(std::launch::async, [&] { sender.send(text, short_test.timeout); });
    EXPECT_EQ(receiver.receive(short_test.timeout).get<std::string>(), text);
    sent.get();
  }
}

}  // namespace
}  // namespace troupe::cli
