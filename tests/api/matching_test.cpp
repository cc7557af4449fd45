// Wildcards, probes and matched receives, and what receives cost the rest of a program.
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <thread>

#include "tests/support/errors.hpp"
#include "tests/support/message_cases.hpp"
#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

// One thread can make both ranks' calls, since no call blocks.
class Matching : public ModeTest {
 protected:
  void send(int value, int tag) { sender_.send(value, 1, tag).get(); }
  int receive(int tag) {
    int value = -1;
    receiver_.recv(value, 0, tag, {.timeout = hang_limit}).get();
    return value;
  }

  std::vector<Communicator> ranks_ = Communicator::in_process(2);
  Communicator& sender_ = ranks_[0];
  Communicator& receiver_ = ranks_[1];
};

TEST_P(Matching, RandomMessagesMatchTheModel) {
  for (const int ranks : {1, 2, 3}) {
    run(ranks, [&](Communicator& world) {
      for (int round = 0; round < scaled(10); ++round)
        run_random_messages(world, (GTEST_FLAG_GET(random_seed) * 10 + ranks) * 100 + round, 80, 400'000);
    });
  }
}

TEST_P(Matching, TheOldestReceiveWinsWhetherOrNotItHasAWildcard) {
  std::array<int, 4> values{};
  std::vector<Future<Received>> receives;
  for (const auto& [source, tag] : {std::pair{0, 7}, {any_source, any_tag}, {any_source, 7}, {0, any_tag}})
    receives.push_back(receiver_.recv(values.at(receives.size()), source, tag));
  for (int value = 1; value <= 4; ++value) send(value, 7);
  for (const Received& got : when_all(std::move(receives)).get()) EXPECT_EQ(got.tag, 7);
  EXPECT_EQ(values, (std::array{1, 2, 3, 4}));
}

TEST_P(Matching, AProbeDescribesAMessageAndLeavesIt) {
  Future<Probed> before = receiver_.probe(any_source, any_tag);
  EXPECT_FALSE(before.ready());
  const std::vector<std::complex<double>> sent(5000, {1, 2});
  Future<void> sending = sender_.send(sent, 1, 12);
  for (const Probed& probed : {before.get(), receiver_.probe(0, 12).get()}) {
    EXPECT_EQ(std::tuple(probed.source, probed.count, probed.tag, probed.bytes, probed.type),
              std::tuple(0, 5000U, 12, 80'000U, DataType::fp64));
  }
  std::vector<std::complex<double>> received(5000);
  EXPECT_EQ(receiver_.recv(received, 0, 12).get().count, 5000);
  sending.get();
  EXPECT_EQ(received, sent);
}

TEST_P(Matching, ProbesTimeOutAndCancelLikeReceives) {
  EXPECT_TRUE(
      fails([&] { receiver_.probe(0, any_tag, {.timeout = 0s}).get(); }, timeout, "probe with any tag"));
  Future<MatchedMessage> probing = receiver_.matched_probe(0, 3);
  probing.cancel();
  EXPECT_TRUE(fails([&] { probing.get(); }, cancelled, "matched_probe with tag 3"));
  send(5, 3);
  EXPECT_EQ(receive(3), 5);
}

TEST_P(Matching, AMatchedMessageIsHiddenUntilItIsDropped) {
  send(1, 0);
  MatchedMessage first = receiver_.matched_probe(0).get();
  int value = 0;
  Future<Received> waiting = receiver_.recv(value, 0);
  EXPECT_FALSE(waiting.wait_for(20ms));
  first = {};
  waiting.get();
  EXPECT_EQ(value, 1);
}

TEST_P(Matching, NoWayOfLosingAMatchedMessageLosesItsData) {
  send(42, 0);
  {
    const Future<MatchedMessage> unread = receiver_.matched_probe(0);
    EXPECT_TRUE(unread.wait_for(hang_limit));
  }
  double other_type = 0;
  EXPECT_TRUE(fails([&] { receiver_.recv(other_type, receiver_.matched_probe(0).get()).get(); }, mismatch));
  int value = 0;
  EXPECT_TRUE(fails([&] { sender_.recv(value, receiver_.matched_probe(0).get()).get(); }, invalid_argument,
                    "another communicator"));
  EXPECT_TRUE(fails([&] { receiver_.recv(value, MatchedMessage()).get(); }, invalid_argument, "empty"));
  EXPECT_EQ(receive(0), 42);
}

TEST_P(Matching, AMatchedMessageOfAnyTypeCanBeReceivedAsBytesOrElements) {
  for (const std::size_t count : {3, 100'000}) {
    const std::vector<std::complex<double>> sent(count, {1, 2});
    Future<std::vector<Received>> sending = sender_.batch({Send{sent, 1}, Send{sent, 1}});
    MatchedMessage message = receiver_.matched_probe(0).get();
    std::vector<std::byte> bytes(message.bytes);
    EXPECT_TRUE(
        fails([&] { receiver_.recv({bytes.data(), bytes.size() - 1}, std::move(message)).get(); }, mismatch));
    EXPECT_EQ(receiver_.recv(bytes, receiver_.matched_probe(0).get()).get().count, bytes.size());
    EXPECT_TRUE(std::ranges::equal(bytes, std::as_bytes(std::span(sent))));
    std::vector<double> parts(2 * count);
    EXPECT_EQ(receiver_.recv(parts, receiver_.matched_probe(0).get()).get().count, parts.size());
    EXPECT_EQ(parts.back(), 2);
    sending.get();
  }
}

TEST_P(Matching, ThreadsThatProbeTogetherGetEachMessageOnce) {
  constexpr int threads = 4;
  const int each = scaled(200);
  std::vector<std::atomic<int>> times_received(threads * each);
  in_threads(threads + 1, [&](int thread) {
    for (int i = 0; thread == threads && i < threads * each; ++i) {
      const std::vector<int> message(1 + i * 37 % 6000, i);
      sender_.send(message, 1, i % 3).get();
    }
    for (int i = 0; thread < threads && i < each; ++i) {
      MatchedMessage message = receiver_.matched_probe(any_source, any_tag).get();
      std::vector<int> data(message.count);
      receiver_.recv(data, std::move(message)).get();
      EXPECT_EQ(data, std::vector(1 + data[0] * 37 % 6000, data[0]));
      ++times_received.at(data[0]);
    }
  });
  EXPECT_EQ(std::count(times_received.begin(), times_received.end(), 1), threads * each);
}

TEST_P(Matching, OnlyReceivesTakeWildcards) {
  int value = 0;
  EXPECT_TRUE(fails([&] { sender_.send(value, 1, any_tag).get(); }, invalid_argument, "tag is -1"));
  EXPECT_TRUE(fails([&] { sender_.recv(value, 1, -2).get(); }, invalid_argument, "tag is -2"));
  EXPECT_TRUE(fails([&] { sender_.probe(2).get(); }, invalid_argument, "source is 2"));
}

TEST_P(Matching, CancellingSomeOfManyReceivesLeavesTheOthers) {
  std::vector<int> values(scaled(5000), -1);
  std::vector<Future<Received>> receives;
  receives.reserve(values.size());
  for (int i = 0; i < std::ssize(values); ++i) receives.push_back(receiver_.recv(values[i], 0, i / 4));
  for (std::size_t i = values.size(); i-- > 0;) {
    if (i % 2 == 0) continue;
    receives[i].cancel();
    EXPECT_TRUE(fails([&] { receives[i].get(); }, cancelled));
  }
  for (int i = 0; i < std::ssize(values); i += 2) {
    send(i, i / 4);
    receives[i].get();
    EXPECT_EQ(values[i], i);
  }
}

// The count of context switches, unlike a time, hardly depends on the machine's load.
TEST_P(Matching, ThreadsThatOnlyWaitAreNotWokenByOtherCalls) {
  Communicator alone = std::move(Communicator::in_process(1)[0]);
  constexpr int waiters = 16;
  constexpr int calls = 2000;
  std::atomic<long> switches = 0;
  in_threads(waiters + 1, [&](int thread) {
    int value = thread;
    if (thread < waiters) {
      alone.recv(value, 0, thread).get();
      EXPECT_EQ(value, -thread);
      rusage usage{};
      getrusage(RUSAGE_THREAD, &usage);
      switches += usage.ru_nvcsw;
      return;
    }
    std::this_thread::sleep_for(100ms);
    for (int call = 0; call < calls; ++call) alone.barrier().get();
    for (int tag = 0; tag < waiters; ++tag) alone.send(value = -tag, 0, tag).get();
  });
  EXPECT_LT(switches, calls / 2);
}

TEST_P(Matching, AThreadThatHasLongWaitedGetsALargeMessageWhileAnotherCalls) {
  std::vector<int> sent(scaled(2'000'000));
  std::iota(sent.begin(), sent.end(), 0);
  std::vector<int> received(sent.size());
  std::atomic<bool> has_received = false;
  in_threads(3, [&](int thread) {
    if (thread == 0) {
      receiver_.recv(received, 0, 0, {.timeout = hang_limit}).get();
      has_received = true;
    } else if (thread == 1) {
      std::this_thread::sleep_for(50ms);
      sender_.send(sent, 1).get();
    }
    for (int value = 0; thread == 2 && !has_received && !HasFailure(); std::this_thread::sleep_for(300us))
      when_all(receiver_.recv(value, 1, 1), receiver_.send(thread, 1, 1)).get();
  });
  EXPECT_TRUE(received == sent);
}

TROUPE_IN_ALL_MODES(Matching);

}  // namespace
}  // namespace troupe::test
