// `when_any`, on one event loop, where the waiting thread runs it, and across loops, where callbacks are
// used.
#include <thread>

#include "tests/support/errors.hpp"
#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

class WhenAny : public ModeTest {
 protected:
  /// Posts a receive for each of `values_`, whose tag is its index. Only the last may be on the other rank.
  std::vector<Future<Received>> post(bool on_both_ranks) {
    last_target_ = on_both_ranks ? 1 : 0;
    values_ = {};
    std::vector<Future<Received>> receives;
    receives.reserve(values_.size());
    for (int tag = 0; tag < 3; ++tag)
      receives.push_back(ranks_[target(tag)].recv(values_.at(tag), any_source, tag));
    return receives;
  }
  void send(int tag) {
    const int value = 10 + tag;
    ranks_[1 - target(tag)].send(value, target(tag), tag).get();
  }
  [[nodiscard]] int target(int tag) const { return tag == 2 ? last_target_ : 0; }

  int last_target_ = 0;
  std::array<int, 3> values_{};
  std::vector<Communicator> ranks_ = Communicator::in_process(2);
};

TEST_P(WhenAny, GivesTheFuturesInTheOrderInWhichTheyFinish) {
  for (const bool on_both_ranks : {false, true}) {
    std::vector<Future<Received>> receives = post(on_both_ranks);
    for (const int tag : {2, 0, 1}) {
      Future<AnyResult<Received>> any = when_any(std::move(receives));
      EXPECT_FALSE(any.ready());
      EXPECT_FALSE(any.wait_for(5ms));
      const std::jthread sender([&] { send(tag); });
      auto [index, futures] = any.get();
      ASSERT_EQ(index, tag);
      EXPECT_EQ(futures[index].get().tag, tag);
      receives = std::move(futures);
    }
    EXPECT_EQ(values_, (std::array{10, 11, 12}));
    EXPECT_TRUE(fails([&] { when_any(std::move(receives)).get(); }, invalid_argument, "no unread future"));
  }
}

TEST_P(WhenAny, LeavesTheOtherFuturesAllTheirUses) {
  for (const bool on_both_ranks : {false, true}) {
    Future<AnyResult<Received>> any =
        when_any(post(on_both_ranks)).then([](AnyResult<Received> result) { return result; });
    send(1);
    auto [index, futures] = any.get();
    EXPECT_EQ(index, 1);
    const auto tag_of = [](Received got) { return got.tag; };
    EXPECT_EQ(futures[1].then(tag_of).get(), 1);
    futures[0].cancel();
    EXPECT_TRUE(fails([&] { futures[0].get(); }, cancelled));
    Future<int> last = futures[2].then(tag_of);
    send(2);
    EXPECT_EQ(last.get(), 2);
  }
}

TEST_P(WhenAny, TakesDerivedFuturesAndReportsAFailureAsAFinish) {
  int value = 0;
  std::vector<Future<void>> futures;
  futures.push_back(ranks_[0].recv(value, 1).then([](Received) {}));
  futures.push_back(when_all(ranks_[0].recv(value, 1, 1, {.timeout = 10ms})));
  AnyResult<void> result = when_any(std::move(futures)).get();
  EXPECT_EQ(result.index, 1);
  EXPECT_TRUE(fails([&] { result.futures[1].get(); }, timeout));
}

TEST_P(WhenAny, KeepsItsFuturesInsideNestedWhenAlls) {
  std::vector<Future<AnyResult<Received>>> inner;
  inner.push_back(when_any(post(false)));
  std::vector<Future<std::vector<AnyResult<Received>>>> outer;
  outer.push_back(when_all(std::move(inner)));
  send(1);
  AnyResult<Received> result = std::move(when_all(std::move(outer)).get().at(0).at(0));
  EXPECT_EQ(result.index, 1);
  send(2);
  EXPECT_EQ(result.futures.at(2).get().tag, 2);
}

TEST_P(WhenAny, CancelsTheReceivesThatAreLeftIfItIsDropped) {
  for (const bool one_has_finished : {false, true}) {
    {
      const Future<AnyResult<Received>> any = when_any(post(false));
      if (one_has_finished) send(0);
      EXPECT_EQ(any.wait_for(one_has_finished ? hang_limit : 0s), one_has_finished);
    }
    send(1);
    int value = 0;
    ranks_[0].recv(value, 1, 1).get();
    EXPECT_EQ(value, 11);
  }
}

TROUPE_IN_ALL_MODES(WhenAny);

}  // namespace
}  // namespace troupe::test
