// Ending a stream, and stopping a gateway.
#include <thread>

#include "tests/api/gateway/support.hpp"

namespace troupe::test {
namespace {

using Streams = ModeTest;
TROUPE_IN_BOTH_DISPATCH_MODES(Streams);

TEST_P(Streams, EndForEveryConsumerOnceEveryProducerHasEnded) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  Producer first = gateway.producer("q");
  Producer second = gateway.producer("q");
  Consumer consumer = gateway.consumer("q");
  finish(send(first, 1, {.end_of_stream = true}));
  EXPECT_THROW(put(first, {2}), Error);
  EXPECT_EQ(take(consumer, 1), Numbers{1});
  EXPECT_TRUE(gets_nothing(consumer));
  Consumer other = gateway.consumer("q");
  finish(second.end());
  EXPECT_EQ(next(consumer).size(), 0);
  EXPECT_TRUE(next(other).end_of_stream());
  Consumer later = gateway.consumer("q");
  EXPECT_TRUE(gets_nothing(later));
}

TEST_P(Streams, GoEachToItsOwnRunOfAReader) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  for (const Number first : {1, 101, 201}) {
    Consumer consumer = gateway.consumer("q");
    ASSERT_TRUE(gets_nothing(consumer));
    Producer producer = gateway.producer("q");
    put(producer, numbers(first, first + 49));
    finish(producer.end());
    EXPECT_EQ(take_until_end(consumer), numbers(first, first + 49));
  }
}

TEST_P(Streams, EndAgainAfterAMessageThatWasGivenBack) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  Producer producer = gateway.producer("q");
  finish(send(producer, 1, {.end_of_stream = true}));
  Consumer consumer = gateway.consumer("q");
  std::vector<Message> held = hold(consumer, 2);
  EXPECT_TRUE(held[1].end_of_stream());
  held.clear();
  EXPECT_EQ(take_until_end(consumer).size(), 1);
}

TEST_P(Streams, DoNotEndBeforeALastMessageThatIsDropped) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  Producer producer = gateway.producer("q");
  finish(send(producer, 1, {.end_of_stream = true}));
  Consumer consumer = gateway.consumer("q");
  for (const int delivery : {1, 2, 3}) EXPECT_EQ(next(consumer).deliveries(), delivery);
  EXPECT_EQ(take_until_end(consumer), Numbers{1});
}

TEST_P(Streams, DoNotEndBeforeAMessageThatIsDroppedAfterACancelledReceive) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  Producer producer = gateway.producer("q");
  Consumer consumer = gateway.consumer("q");
  put(producer, {1});
  Message held = next(consumer);
  ASSERT_TRUE(gets_nothing(consumer));
  finish(producer.end());
  std::this_thread::sleep_for(quiet_period);
  held = {};
  EXPECT_EQ(take_until_end(consumer), Numbers{1});
  EXPECT_TRUE(gets_nothing(consumer));
}

TEST_P(Streams, KeepTheirEndForTheNextReceiveIfOneIsCancelled) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  Producer producer = gateway.producer("q");
  finish(send(producer, 1, {.end_of_stream = true}));
  Consumer first = gateway.consumer("q");
  ASSERT_TRUE(first.receive().wait_for(hang_limit));
  first.close();
  Consumer second = gateway.consumer("q");
  Message message = next(second);
  EXPECT_EQ(message.deliveries(), 1);
  message.ack();
  ASSERT_TRUE(second.receive().wait_for(hang_limit));
  second.close();
  Consumer third = gateway.consumer("q");
  ASSERT_TRUE(third.receive().wait_for(hang_limit));
  EXPECT_TRUE(next(third).end_of_stream());
}

TEST_P(Streams, OfTwoRoutesIntoOneQueueDoNotMix) {
  const LocalGateway gateway(
      "'queues': [{'name': 'a'}, {'name': 'b'}, {'name': 'out'}], "
      "'routes': [{'from': 'a', 'to': 'out'}, {'from': 'b', 'to': 'out'}]");
  const auto run = [&](const char* queue, Number number) {
    Producer producer = gateway.producer(queue);
    finish(send(producer, number, {.end_of_stream = true}));
  };
  run("a", 1);
  run("a", 11);
  EXPECT_TRUE(blocked_by(gateway, "a>out", {"the route from \"b\""}));
  run("b", 2);
  run("b", 12);
  Consumer consumer = gateway.consumer("out");
  EXPECT_EQ(sorted(take_until_end(consumer)), (Numbers{1, 2}));
  EXPECT_EQ(sorted(take_until_end(consumer)), (Numbers{11, 12}));
}

TEST_P(Streams, ThatAreIncompleteFailOnceInPlaceOfTheirEnd) {
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'out'}], 'groups': [{'name': 'g', 'members': ['in']}], "
      "'routes': [{'from': 'g', 'to': 'out'}]");
  Consumer consumer = gateway.consumer("out");
  Producer failing = gateway.producer("in");
  put(failing, {1});
  finish(failing.end_incomplete());
  Producer sound = gateway.producer("in");
  finish(send(sound, 2, {.end_of_stream = true}));
  EXPECT_EQ(take(consumer, 1), Numbers{1});
  EXPECT_TRUE(fails([&] { next(consumer); }, ErrorCode::incomplete, "incomplete"));
  EXPECT_EQ(take_until_end(consumer), Numbers{2});
}

TEST_P(Streams, NeedTheirNumberOfProducersAndAClosedOneDoesNotCount) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'producers': 2}]");
  Consumer consumer = gateway.consumer("q");
  finish(gateway.producer("q").end());
  gateway.producer("q").close();
  EXPECT_TRUE(gets_nothing(consumer));
  Producer idle = gateway.producer("q");
  finish(gateway.producer("q").end());
  EXPECT_TRUE(gets_nothing(consumer));
  idle.close();
  EXPECT_TRUE(next(consumer).end_of_stream());
}

TEST_P(Streams, EndOnlyOnceOtherConsumersHaveAcknowledged) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  Producer producer = gateway.producer("q");
  Consumer worker = gateway.consumer("q");
  put(producer, {1});
  const Message held = next(worker);
  Consumer other = gateway.consumer("q");
  finish(producer.end());
  EXPECT_TRUE(gets_nothing(other));
  EXPECT_TRUE(next(worker).end_of_stream());
  worker.close();
  EXPECT_EQ(take_until_end(other), Numbers{1});
}

TEST_P(Streams, EndForTheHeirOfAConsumerThatHadBeenTold) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  Producer producer = gateway.producer("q");
  finish(send(producer, 1, {.end_of_stream = true}));
  Consumer worker = gateway.consumer("q");
  const std::vector<Message> held = hold(worker, 2);
  worker.close();
  ASSERT_TRUE(reaches(gateway, "q", &EntityStatus::depth, 1));
  Consumer successor = gateway.consumer("q");
  EXPECT_EQ(take_until_end(successor), Numbers{1});
}

TEST_P(Streams, StayApartWhileTheyWait) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  for (const Number number : {1, 2, 3}) {
    Producer producer = gateway.producer("q");
    finish(send(producer, number, {.end_of_stream = true}));
    producer.close();
    ASSERT_TRUE(reaches_client_count(gateway, 0));
  }
  for (const Number number : {1, 2, 3}) {
    Consumer consumer = gateway.consumer("q");
    ASSERT_EQ(take_until_end(consumer), Numbers{number});
  }
}

TEST_P(Streams, EndForAnHeirThatComesAfterTheNextHasBegun) {
  for (const bool begins_first : {true, false}) {
    const LocalGateway gateway("'queues': [{'name': 'q'}]");
    Producer old = gateway.producer("q");
    finish(send(old, 1, {.end_of_stream = true}));
    Consumer worker = gateway.consumer("q");
    const std::vector<Message> held = hold(worker, 2);
    if (!begins_first) worker.close();
    Producer fresh = gateway.producer("q");
    put(fresh, {2});
    ASSERT_TRUE(reaches(gateway, "q", &EntityStatus::unacknowledged, begins_first ? 1 : 0));
    worker.close();
    Consumer successor = gateway.consumer("q");
    EXPECT_EQ(take(successor, 1), Numbers{1});
    ASSERT_TRUE(next(successor).end_of_stream()) << begins_first;
    EXPECT_EQ(take(successor, 1), Numbers{2});
  }
}

TEST_P(Streams, StartAgainAndNumberFromOne) {
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'out'}], 'routes': [{'from': 'in', 'to': 'out'}]");
  Consumer consumer = gateway.consumer("out");
  for (int round = 0; round < 3; ++round) {
    Producer producer = gateway.producer("in");
    put(producer, {10, 20});
    finish(producer.end());
    for (const Number transaction : {1, 2}) {
      Message message = next(consumer);
      EXPECT_EQ(message.transaction(), transaction);
      message.ack();
    }
    EXPECT_TRUE(next(consumer).end_of_stream());
  }
}

TEST_P(Streams, HideTheirEndFromAConsumerThatComesAfterTheNextHasBegun) {
  const LocalGateway gateway("'queues': [{'name': 'q'}]");
  Producer old = gateway.producer("q");
  Consumer worker = gateway.consumer("q");
  put(old, {1});
  Message held = next(worker);
  // This consumer cannot get the end until the worker has answered, so the end stays at the front of the
  // queue.
  Consumer other = gateway.consumer("q");
  finish(old.end());
  EXPECT_TRUE(next(worker).end_of_stream());
  const Producer fresh = gateway.producer("q");
  Consumer later = gateway.consumer("q");
  held.ack();
  EXPECT_TRUE(next(other).end_of_stream());
  EXPECT_TRUE(gets_nothing(later));
}

TEST_P(Streams, EndWhenEveryRouteAndProducerHas) {
  const LocalGateway gateway(
      "'queues': [{'name': 'a'}, {'name': 'b'}, {'name': 'out', 'depth': 2}], "
      "'routes': [{'from': 'a', 'to': 'out'}, {'from': 'b', 'to': 'out'}]");
  Producer direct = gateway.producer("out");
  Producer a = gateway.producer("a");
  put(a, numbers(1, 10));
  finish(a.end());
  Consumer consumer = gateway.consumer("out");
  EXPECT_EQ(take(consumer, 10), numbers(1, 10));
  EXPECT_TRUE(gets_nothing(consumer));
  finish(gateway.producer("b").end());
  EXPECT_TRUE(gets_nothing(consumer));
  direct.close();
  EXPECT_TRUE(next(consumer).end_of_stream());
}

TEST_P(Streams, EndAtEveryMemberThoughItGotNothing) {
  for (const std::string policy : {"hash", "broadcast", "dynamic"}) {
    const LocalGateway gateway(
        "'queues': [{'name': 'in'}, {'name': 'a'}, {'name': 'b'}], 'routes': [{'from': 'in', 'to': 'g'}], "
        "'groups': [{'name': 'g', 'members': ['a', 'b'], 'policy': '" +
        policy + "'}]");
    finish(gateway.producer("in").end());
    for (const char* queue : {"a", "b"}) {
      Consumer consumer = gateway.consumer(queue);
      EXPECT_TRUE(next(consumer).end_of_stream()) << policy;
    }
  }
}

TEST_P(Streams, KeepTheirEndThroughOverwriting) {
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'out', 'depth': 1, 'when_full': 'overwrite'}], "
      "'routes': [{'from': 'in', 'to': 'out'}]");
  Producer producer = gateway.producer("in");
  put(producer, numbers(1, 5));
  finish(producer.end());
  ASSERT_TRUE(reaches(gateway, "out", &EntityStatus::dropped, 4));
  Consumer consumer = gateway.consumer("out");
  EXPECT_EQ(take_until_end(consumer), Numbers{5});
}

using Drain = ModeTest;
TROUPE_IN_BOTH_DISPATCH_MODES(Drain);

std::map<std::string, Number> leftovers(GatewayServer& server) {
  std::map<std::string, Number> counts;
  for (const Leftover& leftover : server.wait()) counts[leftover.name] = leftover.messages;
  return counts;
}

TEST_P(Drain, DeliversWhatIsLeftAndThenStops) {
  LocalGateway gateway(
      "'drain_timeout': 'never', 'routes': [{'from': 'in', 'to': 'out'}], "
      "'queues': [{'name': 'in'}, {'name': 'out', 'depth': 2}]");
  Producer producer = gateway.producer("in");
  Consumer consumer = gateway.consumer("out", {.prefetch = 1});
  put(producer, numbers(1, 50));
  gateway.server.stop();
  EXPECT_EQ(take(consumer, 50), numbers(1, 50));
  EXPECT_TRUE(leftovers(gateway.server).empty());
  EXPECT_THROW(next(consumer), Error);
  EXPECT_THROW(put(producer, {51}), Error);
}

TEST_P(Drain, DeliversABatchThatIsNotFull) {
  LocalGateway gateway("'drain_timeout': 'never', 'queues': [{'name': 'q', 'batch': {'count': 7}}]");
  Producer producer = gateway.producer("q");
  Consumer consumer = gateway.consumer("q");
  put(producer, numbers(1, 3));
  gateway.server.stop();
  EXPECT_EQ(take(consumer, 3), numbers(1, 3));
  EXPECT_TRUE(leftovers(gateway.server).empty());
}

TEST_P(Drain, ReportsWhatIsLeftAtItsDeadline) {
  LocalGateway gateway(
      "'drain_timeout': '100ms', 'queues': [{'name': 'a'}, {'name': 'b'}, {'name': 'empty'}]");
  Producer a = gateway.producer("a");
  Producer b = gateway.producer("b");
  Consumer consumer = gateway.consumer("b", {.prefetch = 2});
  put(a, numbers(1, 3));
  put(b, numbers(1, 5));
  Future<Fates> flushed = a.flush();
  const Clock::time_point start = Clock::now();
  gateway.server.stop();
  EXPECT_EQ(leftovers(gateway.server), (std::map<std::string, Number>{{"a", 3}, {"b", 5}}));
  EXPECT_GE(Clock::now() - start, 95ms);
  EXPECT_THROW(finish(std::move(flushed)), Error);
}

TEST_P(Drain, EndsAtASecondStop) {
  LocalGateway gateway("'drain_timeout': 'never', 'queues': [{'name': 'q'}]");
  Producer producer = gateway.producer("q");
  put(producer, {1});
  gateway.server.stop();
  gateway.server.stop();
  EXPECT_EQ(leftovers(gateway.server), (std::map<std::string, Number>{{"q", 1}}));
}

TEST_P(Drain, LetsAWorkerFinish) {
  LocalGateway gateway("'drain_timeout': 'never', 'queues': [{'name': 'jobs'}, {'name': 'results'}]");
  Producer jobs = gateway.producer("jobs");
  put(jobs, numbers(1, 20));
  jobs.close();
  Consumer worker = gateway.consumer("jobs", {.prefetch = 1});
  Producer results = gateway.producer("results");
  Consumer writer = gateway.consumer("results");
  gateway.server.stop();
  for (const Number number : numbers(1, 20)) {
    Message job = next(worker);
    put(results, {number_in(job)});
    job.ack();
    EXPECT_EQ(take(writer, 1), Numbers{number});
  }
  EXPECT_TRUE(leftovers(gateway.server).empty());
}

TEST_P(Drain, TakesNoMoreFromProducersAndAccountsForWhatItAdmitted) {
  for (int round = 0; round < 10; ++round) {
    LocalGateway gateway("'drain_timeout': '20ms', 'queues': [{'name': 'q', 'depth': 65536}]");
    Producer producer = gateway.producer("q");
    put(producer, {1});
    gateway.server.stop();
    Number admitted = 1;
    EXPECT_THROW(for (; admitted <= 65'536; ++admitted) put(producer, {admitted}), Error);
    EXPECT_EQ(leftovers(gateway.server), (std::map<std::string, Number>{{"q", admitted}}));
  }
}

}  // namespace
}  // namespace troupe::test
