// A single queue: its limits, how it divides messages among consumers, and its batches.
#include <thread>

#include "tests/api/gateway/support.hpp"

namespace troupe::test {
namespace {

using Queues = ModeTest;
TROUPE_IN_BOTH_DISPATCH_MODES(Queues);

Numbers take_batch(Consumer& consumer) {
  Numbers values;
  for (Message& message : finish(consumer.receive_batch())) {
    values.push_back(number_in(message));
    message.ack();
  }
  return values;
}

TEST_P(Queues, AdmitExactlyTheirDepth) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'depth': 5}]");
  Producer producer = gateway.producer("q");
  const PendingSends sends(producer, numbers(1, 12));
  EXPECT_TRUE(sends.settle_at(5));
  EXPECT_TRUE(reaches(gateway, "q", &EntityStatus::depth, 5));
  const EntityStatus queue = entity(gateway, "q");
  EXPECT_EQ(queue.kind, "queue");
  EXPECT_EQ(queue.limit, 5);
  EXPECT_EQ(queue.bytes, 40);

  Consumer consumer = gateway.consumer("q", {.prefetch = 2});
  EXPECT_TRUE(sends.settle_at(7));
  EXPECT_EQ(entity(gateway, "q").unacknowledged, 2);
  EXPECT_EQ(take(consumer, 12), numbers(1, 12));
  EXPECT_EQ(fates(producer), (Numbers{12, 0, 0}));
  EXPECT_EQ(entity(gateway, "q").received, 12);
  EXPECT_EQ(entity(gateway, "q").sent, 12);
}

TEST_P(Queues, AdmitExactlyTheirDepthFromSeveralProducers) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'depth': 5}]");
  Producer first = gateway.producer("q");
  put(first, {1});
  // As the only producer, the first was given all the free space in advance. It is now idle, and the second
  // must still get that space.
  Producer second = gateway.producer("q");
  const PendingSends of_second(second, numbers(11, 20));
  EXPECT_TRUE(of_second.settle_at(4));
  const PendingSends of_first(first, numbers(2, 10));
  EXPECT_TRUE(of_first.settle_at(0));
  EXPECT_EQ(entity(gateway, "q").depth, 5);
  Consumer consumer = gateway.consumer("q");
  EXPECT_EQ(sorted(take(consumer, 20)), numbers(1, 20));
}

TEST_P(Queues, KeepTheirDepthWhileProducersComeAndGo) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'depth': 8}]");
  Producer steady = gateway.producer("q");
  Consumer consumer = gateway.consumer("q", {.prefetch = 1});
  in_threads(3, [&](int role) {
    if (role == 0) stream(steady, 1, 600);
    for (Number number = 601; role == 1 && number <= 640; ++number) {
      Producer visitor = gateway.producer("q");
      put(visitor, {number});
    }
    if (role != 2) return;
    Numbers got;
    while (got.size() < 640) {
      for (const Number number : take(consumer, 8)) got.push_back(number);
      EXPECT_LE(entity(gateway, "q").depth, 8);
    }
    EXPECT_EQ(sorted(got), numbers(1, 640));
  });
}

TEST_P(Queues, LetWaitingProducersInByTurns) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'depth': 1}]");
  Producer first = gateway.producer("q");
  Producer second = gateway.producer("q");
  const PendingSends of_first(first, numbers(1, 200));
  EXPECT_TRUE(of_first.settle_at(1));
  const PendingSends of_second(second, numbers(201, 400));
  EXPECT_TRUE(of_second.settle_at(0));
  Consumer consumer = gateway.consumer("q", {.prefetch = 1});
  const auto from_first =
      std::ranges::count_if(take(consumer, 100), [](Number number) { return number <= 200; });
  EXPECT_NEAR(static_cast<double>(from_first), 50, 10);
  take(consumer, 300);
}

TEST_P(Queues, PromiseFreePlacesToTheirOnlyProducer) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  Producer producer = gateway.producer("q");
  put(producer, {1});
  for (const Number number : numbers(2, 100)) EXPECT_TRUE(send(producer, number).ready());
}

TEST_P(Queues, BoundTheirBytes) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'max_bytes': '4K'}]");
  Producer producer = gateway.producer("q");
  const PendingSends sends(producer, numbers(1, 10), 1024);
  EXPECT_TRUE(sends.settle_at(4));
  EXPECT_EQ(entity(gateway, "q").bytes, 4096);
  Consumer consumer = gateway.consumer("q");
  EXPECT_EQ(take(consumer, 10), numbers(1, 10));
}

TEST_P(Queues, DoNotStallOnAMessageAboveTheirBytes) {
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'q', 'max_bytes': 100}], "
      "'routes': [{'from': 'in', 'to': 'q'}]");
  Producer producer = gateway.producer("in");
  const PendingSends sends(producer, numbers(1, 3), 1024);
  Consumer consumer = gateway.consumer("q");
  EXPECT_EQ(take(consumer, 3), numbers(1, 3));
}

TEST_P(Queues, OverwriteTheOldestAndCountIt) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'depth': 4, 'when_full': 'overwrite'}]");
  Producer producer = gateway.producer("q");
  put(producer, numbers(1, 10));
  EXPECT_TRUE(reaches(gateway, "q", &EntityStatus::dropped, 6));
  Consumer consumer = gateway.consumer("q");
  EXPECT_EQ(take(consumer, 4), numbers(7, 10));
  EXPECT_EQ(fates(producer), (Numbers{4, 0, 6}));
}

TEST_P(Queues, OverwriteAsManyAsTheirBytesNeed) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'max_bytes': '4K', 'when_full': 'overwrite'}]");
  Producer producer = gateway.producer("q");
  stream(producer, 1, 4, 1024);
  stream(producer, 5, 5, 3072);
  Consumer consumer = gateway.consumer("q");
  EXPECT_EQ(take(consumer, 2), (Numbers{4, 5}));
  EXPECT_EQ(fates(producer), (Numbers{2, 0, 3}));
}

TEST_P(Queues, AccountForEveryMessageToASlowConsumer) {
  constexpr Number count = 20'000;
  const LocalGateway gateway("'queues': [{'name': 'q', 'depth': 16, 'when_full': 'overwrite'}]");
  Producer producer = gateway.producer("q");
  Consumer consumer = gateway.consumer("q", {.prefetch = 4});
  Numbers got;
  in_threads(2, [&](int role) {
    if (role == 0) {
      stream(producer, 1, count);
      finish(producer.end());
    }
    for (Message message; role == 1 && !(message = next(consumer)).end_of_stream(); message.ack()) {
      got.push_back(number_in(message));
      std::this_thread::sleep_for(100us);
    }
  });
  EXPECT_EQ(std::ranges::adjacent_find(got, std::greater_equal()), got.end());
  EXPECT_EQ(got.back(), count);
  EXPECT_EQ(fates(producer), (Numbers{got.size(), 0, count - got.size()}));
  EXPECT_EQ(entity(gateway, "q").dropped, count - got.size());
}

TEST_P(Queues, GiveEachMessageToTheConsumerThatHoldsFewest) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  Producer producer = gateway.producer("q");
  Consumer busy = gateway.consumer("q");
  put(producer, numbers(1, 5));
  const std::vector<Message> held = hold(busy, 5);
  Consumer idle = gateway.consumer("q");
  put(producer, numbers(6, 12));
  EXPECT_EQ(number_in(hold(busy, 1)[0]) / 11, 1) << "it got one before the two were level";
  EXPECT_EQ(take(idle, 5), numbers(6, 10));
}

TEST_P(Queues, BatchByCount) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'batch': {'count': 4}}]");
  Producer producer = gateway.producer("q");
  Consumer consumer = gateway.consumer("q", {.prefetch = 1});
  put(producer, numbers(1, 3));
  EXPECT_TRUE(gets_nothing(consumer));
  put(producer, numbers(4, 10));
  EXPECT_EQ(take_batch(consumer), numbers(1, 4));
  EXPECT_EQ(take_batch(consumer), numbers(5, 8));
  EXPECT_TRUE(gets_nothing(consumer));
  finish(producer.end());
  EXPECT_EQ(take_batch(consumer), numbers(9, 10));
  const std::vector<Message> last = finish(consumer.receive_batch());
  ASSERT_EQ(last.size(), 1);
  EXPECT_TRUE(last[0].end_of_stream());
}

TEST_P(Queues, BatchByTime) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'batch': {'timeout': '100ms'}}]");
  Producer producer = gateway.producer("q");
  const Clock::time_point start = Clock::now();
  put(producer, numbers(1, 3));
  ASSERT_TRUE(reaches(gateway, "q", &EntityStatus::depth, 3));
  Consumer consumer = gateway.consumer("q");
  EXPECT_EQ(take_batch(consumer), numbers(1, 3));
  EXPECT_GE(Clock::now() - start, 95ms);
}

TEST_P(Queues, ReleaseABatchWhenFull) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'max_bytes': 2500, 'batch': {'count': 4}}]");
  Producer producer = gateway.producer("q");
  Consumer consumer = gateway.consumer("q");
  const PendingSends sends(producer, numbers(1, 3), 1000);
  EXPECT_THAT(take_batch(consumer), testing::AnyOf(numbers(1, 2), numbers(1, 3)));
  EXPECT_TRUE(sends.settle_at(3));
}

TEST_P(Queues, ReleaseABatchThatIsBeingOverwritten) {
  const LocalGateway gateway(
      "'queues': [{'name': 'q', 'max_bytes': 2500, 'when_full': 'overwrite', 'batch': {'count': 4}}]");
  Producer producer = gateway.producer("q");
  Consumer consumer = gateway.consumer("q");
  stream(producer, 1, 3, 1000);
  EXPECT_EQ(take_batch(consumer), numbers(2, 3));
}

TEST_P(Queues, GiveABatchToOneConsumer) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'batch': {'count': 3}}]");
  Producer producer = gateway.producer("q");
  Consumer first = gateway.consumer("q", {.prefetch = 4});
  Consumer second = gateway.consumer("q", {.prefetch = 4});
  put(producer, numbers(1, 6));
  ASSERT_TRUE(reaches(gateway, "q", &EntityStatus::unacknowledged, 6));
  EXPECT_THAT((std::vector{take_batch(first), take_batch(second)}),
              testing::UnorderedElementsAre(numbers(1, 3), numbers(4, 6)));
}

TEST_P(Queues, GiveBatchesOfOneIfTheyDoNotBatch) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  Producer producer = gateway.producer("q");
  put(producer, numbers(1, 3));
  Consumer consumer = gateway.consumer("q");
  EXPECT_EQ(take_batch(consumer), Numbers{1});
}

}  // namespace
}  // namespace troupe::test
