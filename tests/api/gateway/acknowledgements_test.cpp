// Late and extended acknowledgements, prefetching, failed batches, and the details that a dead letter
// carries.
#include <thread>

#include "tests/api/gateway/support.hpp"

namespace troupe::test {
namespace {

using Acknowledgements = ModeTest;
TROUPE_IN_BOTH_DISPATCH_MODES(Acknowledgements);

TEST_P(Acknowledgements, CountThoughTheyAreLate) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'ack_timeout': '50ms'}]");
  Producer producer = gateway.producer("q");
  Consumer consumer = gateway.consumer("q");
  put(producer, numbers(1, 3));
  finish(producer.end());
  Message slow = next(consumer);
  // Wait until the message has gone back to the queue, and from there to the disk.
  ASSERT_TRUE(reaches(gateway, "q", &EntityStatus::on_disk, 3));
  slow.ack();
  EXPECT_EQ(take_until_end(consumer), (Numbers{2, 3}));
  EXPECT_EQ(fates(producer), (Numbers{3, 0, 0}));
}

TEST_P(Acknowledgements, ThatAreLateSettleWhatAnotherConsumerHolds) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'ack_timeout': '200ms'}]");
  Producer producer = gateway.producer("q");
  Consumer slow = gateway.consumer("q");
  put(producer, {1});
  Message first = next(slow);
  Consumer other = gateway.consumer("q");
  Message second = next(other);
  second.extend(hang_limit);
  first.ack();
  EXPECT_EQ(fates(producer), (Numbers{1, 0, 0}));
  EXPECT_EQ(number_in(second), 1);
  second.reject();
  EXPECT_TRUE(gets_nothing(other));
  EXPECT_EQ(entity(gateway, "dead-letters").depth, 0);
}

TEST_P(Acknowledgements, ThatAreLateTakeBackADeadLetter) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'ack_timeout': '20ms', 'max_deliveries': 1}]");
  Producer producer = gateway.producer("q");
  Consumer consumer = gateway.consumer("q");
  put(producer, {1});
  Message slow = next(consumer);
  ASSERT_TRUE(reaches(gateway, "dead-letters", &EntityStatus::on_disk, 1));
  slow.ack();
  ASSERT_TRUE(reaches(gateway, "dead-letters", &EntityStatus::depth, 0));
  EXPECT_EQ(fates(producer), (Numbers{1, 0, 0}));
}

TEST_P(Acknowledgements, MayBePutOffByExtending) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'ack_timeout': '300ms'}]");
  Producer producer = gateway.producer("q");
  Consumer consumer = gateway.consumer("q");
  put(producer, {1});
  Message message = next(consumer);
  message.extend(hang_limit);
  std::this_thread::sleep_for(600ms);
  EXPECT_EQ(entity(gateway, "q").redelivered, 0);
  message.extend();
  EXPECT_TRUE(reaches(gateway, "q", &EntityStatus::redelivered, 1));
  EXPECT_THROW(message.extend(Seconds(-1)), Error);
}

TEST_P(Acknowledgements, AnIdleConsumerGetsWhatAnotherHasOnlyPrefetched) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  Producer producer = gateway.producer("q");
  put(producer, numbers(1, 20));
  Consumer busy = gateway.consumer("q");
  ASSERT_TRUE(reaches(gateway, "q", &EntityStatus::unacknowledged, 20));
  const Message job = next(busy);
  Consumer idle = gateway.consumer("q");
  for (const Number number : numbers(2, 20)) {
    Message message = next(idle);
    EXPECT_EQ(number_in(message), number);
    EXPECT_EQ(message.deliveries(), 1);
    message.ack();
  }
}

TEST_P(Acknowledgements, AFailedBatchIsRetriedOneByOne) {
  for (const std::string limit : {"1", "5"}) {
    const LocalGateway gateway("'queues': [{'name': 'q', 'batch': {'count': 32}, 'max_deliveries': " + limit +
                               "}]");
    Producer producer = gateway.producer("q");
    put(producer, numbers(1, 100));
    finish(producer.end());
    Consumer consumer = gateway.consumer("q");
    for (std::vector<Message> batch; !(batch = finish(consumer.receive_batch()))[0].end_of_stream();
         batch.clear()) {
      if (std::ranges::count(batch, 3U, number_in) == 0) std::ranges::for_each(batch, &Message::ack);
    }
    EXPECT_EQ(fates(producer), (Numbers{99, 1, 0}));
    Consumer inspector = gateway.consumer("dead-letters");
    EXPECT_EQ(take(inspector, 1), Numbers{3});
  }
}

TEST_P(Acknowledgements, ADeadLetterKnowsItsQueueReasonAndAttemptsAfterARestart) {
  const std::string name = unique_name();
  const std::string keys =
      "'queues': [{'name': 'a', 'max_deliveries': 2}, {'name': 'b', 'max_deliveries': 1, 'ack_timeout': "
      "'20ms'}]";
  {
    const LocalGateway gateway(keys, name);
    Producer a = gateway.producer("a");
    Consumer consumer = gateway.consumer("a");
    put(a, {1});
    Message healthy = next(consumer);
    EXPECT_EQ(healthy.dead_letter(), nullptr);
    healthy.reject();
    put(a, {2});
    for (int attempt = 0; attempt < 2; ++attempt) next(consumer);
    ASSERT_EQ(fates(a), (Numbers{0, 2, 0}));
    Producer b = gateway.producer("b");
    put(b, {3});
    const Message held = finish(gateway.consumer("b").receive());
    ASSERT_EQ(fates(b), (Numbers{0, 1, 0}));
  }
  const LocalGateway gateway(keys, name);
  Consumer inspector = gateway.consumer("dead-letters");
  std::vector<std::string> stories;
  for (const Message& letter : hold(inspector, 3)) {
    const DeadLetter& facts = *letter.dead_letter();
    stories.push_back(facts.queue + " " + std::string(name_of(facts.reason)) + " " +
                      std::to_string(facts.attempts));
  }
  EXPECT_THAT(stories, testing::ElementsAre("a rejected 1", "a returned 2", "b timed_out 1"));
}

TEST_P(Acknowledgements, DeadLettersStopNoHealthyTraffic) {
  for (const auto& [count, bytes] : {std::pair<Number, std::size_t>{5000, 16}, {100, 256 << 10}}) {
    const LocalGateway gateway("'queues': [{'name': 'q'}]");
    Consumer consumer = gateway.consumer("q");
    Producer producer = gateway.producer("q", {.pool_bytes = 2 << 20});
    in_threads(2, [&](int role) {
      if (role == 0) return stream(producer, 1, count, bytes);
      for (Number number = 1; number <= count; ++number)
        number % 2 == 0 ? next(consumer).reject() : next(consumer).ack();
    });
    EXPECT_EQ(fates(producer), (Numbers{count / 2, count / 2, 0}));
    Consumer inspector = gateway.consumer("dead-letters");
    EXPECT_EQ(take(inspector, count / 2), numbers(2, count, 2));
  }
}

}  // namespace
}  // namespace troupe::test
