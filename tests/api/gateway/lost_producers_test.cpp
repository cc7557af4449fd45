// What consumers and the gateway's status report when a producer dies.
#include "tests/api/gateway/children.hpp"

namespace troupe::test {
namespace {

class LostProducers : public testing::Test {
 protected:
  static std::string queue(const std::string& timeout) {
    return "'queues': [{'name': 'in', 'replacement_timeout': '" + timeout + "'}]";
  }

  void kill_producer() {
    victim_.start();
    victim_.kill();
  }

  const std::string name_ = unique_name();
  Child victim_{[this](ChildSync& child_sync) {
    Producer producer = Gateway::connect(name_).producer("in");
    put(producer, numbers(1, 5));
    child_sync.ready_and_sleep();
  }};
};

TEST_F(LostProducers, MakeAStreamThatOthersEndIncomplete) {
  const LocalGateway gateway(queue("100ms"), name_);
  Producer other = gateway.producer("in");
  kill_producer();
  finish(other.end());
  Consumer consumer = gateway.consumer("in");
  EXPECT_EQ(take(consumer, 5), numbers(1, 5));
  EXPECT_TRUE(fails([&] { next(consumer); }, ErrorCode::incomplete, "a producer died"));
  EXPECT_TRUE(gets_nothing(consumer));
}

TEST_F(LostProducers, AreNamedUntilAReplacementFinishesTheStream) {
  const LocalGateway gateway(queue("never"), name_);
  Consumer consumer = gateway.consumer("in", {.fail_if_producer_lost = true});
  kill_producer();
  EXPECT_EQ(take(consumer, 5), numbers(1, 5));
  ASSERT_TRUE(reaches_client_count(gateway, 1));
  EXPECT_THAT(Status(gateway).clients[0].blocked_by, HasSubstr("one that died"));
  EXPECT_THAT(entity(gateway, "in").blocked_by, HasSubstr("one that died"));
  Producer replacement = gateway.producer("in");
  EXPECT_EQ(entity(gateway, "in").blocked_by, "");
  finish(send(replacement, 6, {.end_of_stream = true}));
  EXPECT_EQ(take_until_end(consumer), Numbers{6});
}

TEST_F(LostProducers, FailOnlyAReaderThatAsksForThatEvenOnAnotherGateway) {
  const Peers peers;
  const LocalGateway left(peers.keys(0, queue("100ms") + ", 'channels': [{'name': 'c', 'tag': 7}], "
                                                         "'routes': [{'from': 'in', 'to': 'c'}]"),
                          name_);
  const LocalGateway right(peers.keys(1, receiver_keys()));
  Consumer strict = right.consumer("out", {.fail_if_producer_lost = true});
  kill_producer();
  EXPECT_EQ(take(strict, 5), numbers(1, 5));
  Consumer patient = right.consumer("out");
  const Future<Message> waiting = patient.receive();
  EXPECT_TRUE(fails([&] { next(strict); }, ErrorCode::peer_lost, name_));
  EXPECT_FALSE(waiting.wait_for(Seconds(0.3)));
}

TEST_F(LostProducers, AreToldToReadersBehindAWorker) {
  Child worker([&](ChildSync& child_sync) {
    const Gateway gateway = Gateway::connect(name_);
    Consumer jobs = gateway.consumer("in");
    Producer results = gateway.producer("out");
    child_sync.ready();
    for (Message job;; job.ack()) put_transactions(results, {number_in(job = next(jobs))});
  });
  const LocalGateway gateway("'queues': [{'name': 'in', 'replacement_timeout': '100ms'}, {'name': 'out'}]",
                             name_);
  worker.start();
  kill_producer();
  Consumer consumer = gateway.consumer("out", {.fail_if_producer_lost = true});
  EXPECT_EQ(take(consumer, 5), numbers(1, 5));
  EXPECT_TRUE(fails([&] { next(consumer); }, ErrorCode::peer_lost, "queue \"in\""));
}

TEST_F(LostProducers, AreRememberedAcrossARestart) {
  std::optional<LocalGateway> gateway(std::in_place, queue("100ms"), name_);
  victim_.start();
  finish(gateway->producer("in").end());
  gateway.reset();
  victim_.kill();
  gateway.emplace(queue("100ms"), name_);
  Consumer consumer = gateway->consumer("in");
  EXPECT_EQ(take(consumer, 5), numbers(1, 5));
  EXPECT_TRUE(fails([&] { next(consumer); }, ErrorCode::incomplete, "a producer died"));
}

}  // namespace
}  // namespace troupe::test
