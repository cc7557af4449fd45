// Synchronous, cancellable and truncated messages, polling, and long queues of messages.
#include <numeric>
#include <thread>

#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

// Too many ints for an eager message.
constexpr std::size_t many_ints = 300'000;

std::vector<int> counting(std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

// One thread can make both ranks' calls, since no call blocks.
class MessageOptions : public ModeTest {
 protected:
  /// Returns when the receiver has read everything that was sent before.
  void flush() {
    sender_.send(ConstBuffer(), 1, 99).get();
    receiver_.recv(Buffer(), 0, 99).get();
  }

  std::vector<Communicator> ranks_ = Communicator::in_process(2);
  Communicator& sender_ = ranks_[0];
  Communicator& receiver_ = ranks_[1];
};

TEST_P(MessageOptions, ASynchronousSendWaitsForAReceiveAndNotForAProbe) {
  for (const std::size_t count : {0, 1, 5000}) {
    const std::vector<int> sent = counting(count);
    Future<void> sending = sender_.send(sent, 1, 0, {.synchronous = true});
    EXPECT_EQ(receiver_.probe(0).get().count, count);
    flush();
    EXPECT_FALSE(sending.ready());
    std::vector<int> room(count);
    receiver_.recv(room, 0).get();
    sending.get();
    EXPECT_EQ(room, sent);
  }
}

TEST_P(MessageOptions, ATruncatingReceiveTakesTheMessageAndStoresWhatFits) {
  for (const std::size_t count : {std::size_t{3}, std::size_t{12'000}, many_ints}) {
    for (const std::size_t room : {std::size_t{0}, std::size_t{1}, count / 3 * 2, count}) {
      for (const std::string_view how : {"posted", "stored", "matched"}) {
        SCOPED_TRACE(testing::Message() << count << " into " << room << ", " << how);
        const std::vector<int> sent = counting(count);
        std::vector<int> stored(count);
        const std::span out(stored.data(), room);
        Future<Received> receiving;
        if (how == "posted") receiving = receiver_.recv(out, 0, 0, {.truncate = true});
        Future<void> sending = sender_.send(sent, 1);
        flush();
        if (how == "stored") receiving = receiver_.recv(out, 0, 0, {.truncate = true});
        if (how == "matched")
          receiving = receiver_.recv(out, receiver_.matched_probe(0).get(), {.truncate = true});
        const Received got = receiving.get();
        sending.get();
        EXPECT_EQ(std::pair(got.count, got.truncated), std::pair(room, room < count));
        std::vector<int> expected = counting(room);
        expected.resize(count);
        EXPECT_TRUE(stored == expected);
        EXPECT_FALSE(receiver_.try_probe(0));
      }
    }
  }
}

TEST_P(MessageOptions, TruncationKeepsWholeElementsAndStillChecksTheType) {
  const std::vector<int> sent = counting(many_ints);
  Future<void> sending = sender_.send(strided(sent.data(), many_ints / 2, 2), 1);
  std::array<float, 2> floats{};
  EXPECT_TRUE(fails([&] { receiver_.recv(floats, 0, 0, {.truncate = true}).get(); }, mismatch, "int32"));
  std::array<int, 3> stored{};
  const Buffer ten_bytes(stored.data(), 10, DataType::byte);
  EXPECT_EQ(receiver_.recv(ten_bytes, receiver_.matched_probe(0).get(), {.truncate = true}).get().count, 8);
  EXPECT_EQ(stored, (std::array{1, 3, 0}));
}

TEST_P(MessageOptions, CancellingWithdrawsASendThatIsQueuedOrAnnounced) {
  const std::vector<int> sent = counting(many_ints);
  for (const bool is_announced : {false, true}) {
    Future<void> sending = sender_.send(sent, 1, 0, {.cancellable = true});
    if (is_announced) receiver_.probe(0).get();
    sending.cancel();
    sending.cancel();
    EXPECT_TRUE(fails([&] { sending.get(); }, cancelled, "send"));
    flush();
    EXPECT_FALSE(receiver_.try_probe(0));
  }
  Future<void> to_self = sender_.send(sent, 0, 0, {.cancellable = true});
  to_self.cancel();
  EXPECT_TRUE(fails([&] { to_self.get(); }, cancelled, "send"));
  auto batch = sender_.batch({Send{sent, 1}}, {.cancellable = true});
  batch.cancel();
  EXPECT_TRUE(fails([&] { batch.get(); }, cancelled, "send"));
}

TEST_P(MessageOptions, ASendGoesOnIfItIsMatchedOrNotCancellableOrOnlyDropped) {
  const std::vector<int> sent = counting(many_ints);
  for (const std::string_view how : {"matched", "plain", "dropped"}) {
    Future<void> sending = sender_.send(sent, 1, 0, {.cancellable = how != "plain"});
    MatchedMessage matched;
    if (how == "matched") matched = receiver_.matched_probe(0).get();
    const std::jthread waiter([&] { how == "dropped" ? void(sending = {}) : void(); });
    if (how != "dropped") sending.cancel();
    std::this_thread::sleep_for(10ms);
    flush();
    std::vector<int> room(many_ints);
    (matched.valid() ? receiver_.recv(room, std::move(matched))
                     : receiver_.recv(room, 0, 0, {.timeout = hang_limit}))
        .get();
    if (how != "dropped") sending.get();
    EXPECT_TRUE(room == sent);
  }
}

TEST_P(MessageOptions, ASendThatRacesWithItsCancellationIsEitherReceivedOrWithdrawn) {
  for (int round = 0; round < scaled(200); ++round) {
    int value = -1;
    Future<void> sending = sender_.send(round, 1, 0, {.synchronous = true, .cancellable = true});
    if (round % 2 == 0) sending.cancel();
    Future<Received> receiving = receiver_.recv(value, 0);
    sending.cancel();
    const bool is_withdrawn = error_of([&] { sending.get(); }).has_value();
    receiving.cancel();
    EXPECT_EQ(error_of([&] { receiving.get(); }).has_value(), is_withdrawn);
    EXPECT_EQ(value, is_withdrawn ? -1 : round);
  }
}

TEST_P(MessageOptions, PollingSeesAMessageAndThenAFailure) {
  EXPECT_FALSE(receiver_.try_probe(any_source, any_tag));
  EXPECT_FALSE(receiver_.try_matched_probe(0));
  const std::array sent{4, 5};
  Future<void> sending = sender_.send(sent, 1, 7);
  std::optional<Probed> probed;
  ASSERT_TRUE(eventually([&] { return (probed = receiver_.try_probe(any_source, any_tag)).has_value(); }));
  EXPECT_EQ(std::tuple(probed->source, probed->count, probed->tag), std::tuple(0, 2U, 7));
  EXPECT_FALSE(receiver_.try_probe(0, 8));
  EXPECT_FALSE(receiver_.try_probe(1, 7));
  std::optional<MatchedMessage> matched = receiver_.try_matched_probe(0, 7);
  ASSERT_TRUE(matched);
  EXPECT_FALSE(receiver_.try_probe(0, 7));
  matched.reset();
  std::array<int, 2> room{};
  receiver_.recv(room, receiver_.try_matched_probe(0, any_tag).value()).get();
  EXPECT_EQ(room, sent);
  EXPECT_TRUE(fails([&] { (void)receiver_.try_probe(2); }, invalid_argument, "source is 2"));
  receiver_.abort();
  EXPECT_TRUE(blames([&] { (void)receiver_.try_probe(0); }, aborted, 1));
}

TEST_P(MessageOptions, WaitForAnyTakesMixedFuturesAgainAndAgain) {
  std::array<int, 2> rooms{};
  Future<Received> receiving = receiver_.recv(rooms[0], 0, 1);
  Future<MatchedMessage> probing = receiver_.matched_probe(0, 2);
  Future<Received> on_other_loop = sender_.recv(rooms[1], 1);
  Future<void> barrier = receiver_.barrier();
  const std::vector<FutureRef> mixed{receiving, probing, on_other_loop};
  const std::vector<FutureRef> plain{receiving, barrier};
  for (const Seconds limit : {0ms, 1ms}) {
    EXPECT_FALSE(wait_for_any(mixed, limit));
    EXPECT_FALSE(wait_for_any(plain, limit));
  }
  EXPECT_FALSE(wait_for_any({}, never));
  sender_.barrier().get();
  EXPECT_TRUE(wait_for_any(plain, never));
  sender_.send(rooms[1], 1, 2).get();
  EXPECT_TRUE(wait_for_any(mixed, never));
  EXPECT_TRUE(wait_for_any(mixed, 0s));
  EXPECT_EQ(std::pair(mixed[0].has_finished(), mixed[1].has_finished()), std::pair(false, true));
  EXPECT_EQ(probing.get().tag, 2);
  EXPECT_TRUE(fails([&] { (void)FutureRef(probing); }, invalid_argument, "empty"));
}

TEST_P(MessageOptions, AnotherThreadCanCancelAFutureThatIsBeingWaitedFor) {
  for (int round = 0; round < 24; ++round) {
    int value = 0;
    Future<Probed> bystander = sender_.probe(1, 5);
    Future<void> sending = sender_.send(value, 1, 0, {.synchronous = true, .cancellable = true});
    Future<Received> receiving = sender_.recv(value, 1);
    const std::jthread canceller([&] {
      std::this_thread::sleep_for(100us * round);
      sending.cancel();
      receiving.cancel();
    });
    EXPECT_TRUE(wait_for_any(std::array<FutureRef, 2>{bystander, sending}, hang_limit));
    EXPECT_TRUE(receiving.wait_for(hang_limit));
  }
}

// With a search that passes over the other rank's messages, this would take many minutes.
TEST_P(MessageOptions, MoreSendsMayWaitIfTheJoinAllowsIt) {
  const int sends = runs_slowly() ? 1000 : 80'000;
  std::vector<Communicator> job =
      Communicator::in_process(2, {.max_waiting_sends = static_cast<std::size_t>(sends)});
  const std::vector<int> values = counting(sends);
  on_each(job, [&](Communicator& world) {
    Communicator child = world.split(0, 0).get();
    std::vector<Future<void>> sending;
    sending.reserve(sends);
    for (const int& value : values) sending.push_back(child.send(value, 0, 0, {.synchronous = true}));
    EXPECT_TRUE(
        fails([&] { child.send(sends, 0, 0, {.synchronous = true}).get(); }, limit, std::to_string(sends)));
    world.barrier().get();
    if (world.rank() == 0) {
      std::vector<int> room(sends);
      for (const int source : {1, 0}) {
        std::vector<Future<Received>> receiving;
        receiving.reserve(sends);
        for (int& value : room) receiving.push_back(child.recv(value, source, source == 0 ? 0 : any_tag));
        when_all(std::move(receiving)).get();
        EXPECT_TRUE(room == values);
      }
    }
    when_all(std::move(sending)).get();
  });
  EXPECT_TRUE(fails([] { Communicator::in_process(1, {.max_waiting_sends = 0}); }, invalid_argument,
                    "max_waiting_sends"));
}

TROUPE_IN_ALL_MODES(MessageOptions);

TEST(Combine, UsesTheKernelsAndRulesOfAReduction) {
  std::array left{1, 7, 0};
  std::array right{5, 2, 3};
  combine(left, right, right, ReduceOp::max);
  EXPECT_EQ(right, (std::array{5, 7, 3}));
  combine(left, right, left,
          Operator::ordered<int>([](int first, int second) { return 10 * first + second; }));
  EXPECT_EQ(left, (std::array{15, 77, 3}));
  std::complex<double> number(0, 2);
  combine(number, number, number, ReduceOp::prod);
  combine(number, number, number, ReduceOp::sum);
  EXPECT_EQ(number, -8.0);
  Located<float> best{2, 9};
  const Located<float> tied{2, 4};
  combine(best, tied, best, ReduceOp::min_loc);
  EXPECT_EQ(best.index, 4);

  std::array<float, 3> floats{};
  const auto refuses = [](const ConstBuffer& in, const Buffer& out, ReduceOp op, const char* text) {
    return fails([&] { combine(in, out, out, op); }, invalid_argument, text);
  };
  EXPECT_TRUE(refuses(floats, floats, ReduceOp::bit_or, "does not apply"));
  EXPECT_TRUE(refuses(floats, left, ReduceOp::sum, "left holds fp32"));
  EXPECT_TRUE(refuses(left[0], right, ReduceOp::sum, "left has 1 items"));
  EXPECT_TRUE(refuses({left.data(), 2}, {left.data() + 1, 2}, ReduceOp::sum, "overlaps"));
  EXPECT_TRUE(refuses(strided(left.data(), 2, 2), {right.data(), 2}, ReduceOp::sum, "contiguous"));
}

}  // namespace
}  // namespace troupe::test
