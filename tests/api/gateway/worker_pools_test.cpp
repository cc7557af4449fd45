// Pools of workers whose results a merge puts back in order. Each worker is a process, as in real use.
#include <thread>

#include "tests/api/gateway/children.hpp"

namespace troupe::test {
namespace {

class WorkerPools : public ModeTest {
 protected:
  /// Runs before each job. Returns false if it has handled the job itself.
  using Hook = std::function<bool(Message&, Producer&)>;

  struct Plan {
    std::string input = "in";
    std::string output = "done";
    int streams = 1;
    std::size_t result_bytes = 8;
    Hook hook = [](Message&, Producer&) { return true; };
  };

  Child& add_worker(const Plan& plan) {
    return workers_.emplace_back([&](ChildSync& child_sync) {
      const Gateway gateway = Gateway::connect(name_);
      Consumer consumer = gateway.consumer(plan.input, {.prefetch = 2});
      for (int stream = 0; stream < plan.streams; ++stream) {
        Producer producer = gateway.producer(plan.output, {.pool_bytes = 4 << 20});
        if (stream == 0) child_sync.ready();
        for (Message job; !(job = next(consumer)).end_of_stream(); job = {}) {
          if (!plan.hook(job, producer)) continue;
          finish(send(producer, number_in(job), {.transaction = job.transaction()}, plan.result_bytes));
          job.ack();
        }
        finish(producer.end());
      }
    });
  }

  static std::string pool(const std::string& keys_of_done = "") {
    return "'queues': [{'name': 'in'}, {'name': 'next'}, {'name': 'done'" + keys_of_done +
           "}, {'name': 'out'}], 'groups': [{'name': 'order', 'members': ['done'], 'depth': 64}], "
           "'routes': [{'from': 'order', 'to': 'out'}]";
  }

  static void send_stream(const Gateway& gateway, Number first, Number last) {
    Producer producer = gateway.producer("in");
    stream(producer, first, last);
    finish(producer.end());
  }

  /// Starts the workers, sends them one stream, and returns the merged results.
  Numbers run(const LocalGateway& gateway, Number count) {
    for (Child& worker : workers_) worker.start();
    Consumer consumer = gateway.consumer("out");
    Numbers results;
    in_threads(2, [&](int role) {
      role == 0 ? send_stream(gateway, 1, count) : void(results = take_until_end(consumer));
    });
    return results;
  }

  void add_fast_and_slow_worker(int streams) {
    for (const auto pause : {0ms, 3ms}) {
      add_worker({.streams = streams, .hook = [pause](Message&, Producer&) {
                    std::this_thread::sleep_for(pause);
                    return true;
                  }});
    }
  }

  void check_streams_stay_apart(const LocalGateway& gateway, Number streams) {
    for (Child& worker : workers_) worker.start();
    for (Number first = 1; first < 10 * streams; first += 10) send_stream(gateway, first, first + 9);
    Consumer consumer = gateway.consumer("out");
    for (Number first = 1; first < 10 * streams; first += 10)
      ASSERT_EQ(take_until_end(consumer), numbers(first, first + 9));
    EXPECT_EQ(entity(gateway, "order").late, 0);
  }

  const std::string name_ = unique_name();
  std::deque<Child> workers_;
};
TROUPE_IN_BOTH_DISPATCH_MODES(WorkerPools);

TEST_P(WorkerPools, WaitForOneSlowJobAndHoldTheOthersBack) {
  const auto lead = make_shared_with_children<std::atomic<Number>>();
  const Hook slow = [&](Message& job, Producer&) {
    if (number_in(job) != 3) return true;
    std::this_thread::sleep_for(1200ms);
    *lead = entity(Gateway::connect(name_), "order").depth;
    return true;
  };
  for (int i = 0; i < 2; ++i) add_worker({.result_bytes = 128 << 10, .hook = slow});
  const LocalGateway gateway(pool(), name_);
  EXPECT_EQ(run(gateway, 1000), numbers(1, 1000));
  // That is more than fits in the other worker's pool.
  EXPECT_GE(*lead, 64);
  EXPECT_LE(*lead, 80);
}

TEST_P(WorkerPools, SkipDeadLettersAndJobsWithNoResultThroughTwoStages) {
  const Hook choosy = [](Message& job, Producer& producer) {
    const Number number = number_in(job);
    if (number == 1) job.reject();
    if (number == 3) {
      finish(producer.skip(job.transaction()));
      job.ack();
    }
    return number > 4 || number == 2;
  };
  add_worker({.output = "next", .hook = choosy});
  add_worker({.input = "next"});
  const LocalGateway gateway(pool(), name_);
  Consumer consumer = gateway.consumer("out");
  // After a stream whose transactions the queue numbered itself, the queue must still honour skips in the
  // next stream.
  Producer by_hand = gateway.producer("done");
  finish(send(by_hand, 9, {.end_of_stream = true}));
  by_hand.close();
  ASSERT_EQ(take_until_end(consumer), Numbers{9});
  consumer.close();
  for (Child& worker : workers_) worker.start();
  Producer producer = gateway.producer("in");
  put(producer, numbers(1, 6));
  EXPECT_EQ(fates(producer), (Numbers{4, 2, 0}));
  producer.close();
  consumer = gateway.consumer("out");
  EXPECT_EQ(take(consumer, 3), (Numbers{2, 5, 6}));
}

TEST_P(WorkerPools, SkipWhatAQueueHasOverwritten) {
  add_worker({});
  const LocalGateway gateway(pool(), name_);
  gateway.edit(
      "{'remove': {'queues': ['in']}, 'add': {'queues': [{'name': 'in', 'depth': 4, 'when_full': "
      "'overwrite'}]}}");
  Producer producer = gateway.producer("in");
  put(producer, numbers(1, 100));
  ASSERT_TRUE(reaches(gateway, "in", &EntityStatus::dropped, 96));
  workers_[0].start();
  Consumer consumer = gateway.consumer("out");
  EXPECT_EQ(take(consumer, 4), numbers(97, 100));
}

// A worker that is slow to ask for its next stream may miss that stream and its end, so the workers need not
// finish here.
TEST_P(WorkerPools, KeepStreamsThatFollowEachOtherApart) {
  add_fast_and_slow_worker(10);
  const LocalGateway gateway(pool(), name_);
  check_streams_stay_apart(gateway, 10);
}

TEST_P(WorkerPools, GiveEveryEndToEachWorkerThatTheOutputNeeds) {
  add_fast_and_slow_worker(10);
  const LocalGateway gateway(pool(", 'producers': 2"), name_);
  check_streams_stay_apart(gateway, 10);
  for (Child& worker : workers_) EXPECT_TRUE(worker.passed());
}

TEST_P(WorkerPools, KeepStreamsApartThoughEachWorkerHasAQueueOfItsOwn) {
  add_worker({.input = "a", .streams = 3});
  add_worker({.input = "b", .streams = 3, .hook = [](Message&, Producer&) {
                std::this_thread::sleep_for(10ms);
                return true;
              }});
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'a'}, {'name': 'b'}, {'name': 'done'}, {'name': 'out'}], "
      "'groups': [{'name': 'pool', 'members': ['a', 'b']}, {'name': 'order', 'members': ['done']}], "
      "'routes': [{'from': 'in', 'to': 'pool'}, {'from': 'order', 'to': 'out'}]",
      name_);
  for (Child& worker : workers_) worker.start();
  for (const Number first : {1, 11, 21}) send_stream(gateway, first, first + 5);
  Consumer consumer = gateway.consumer("out");
  for (const Number first : {1, 11, 21}) ASSERT_EQ(take_until_end(consumer), numbers(first, first + 5));
}

TEST_P(WorkerPools, KeepTheEndForAWorkerThatTheStreamNeeds) {
  for (int i = 0; i < 2; ++i) add_worker({});
  const LocalGateway gateway(pool(", 'producers': 2"), name_);
  send_stream(gateway, 1, 5);
  workers_[0].start();
  ASSERT_TRUE(workers_[0].passed());
  EXPECT_THAT(entity(gateway, "done").blocked_by, HasSubstr("needs 2 producers"));
  workers_[1].start();
  Consumer consumer = gateway.consumer("out");
  EXPECT_EQ(take_until_end(consumer), numbers(1, 5));
}

bool die_at_first_try_of_3(Message& job, Producer& /*producer*/) {
  if (number_in(job) == 3 && job.deliveries() == 1) raise(SIGKILL);
  return true;
}

TEST_P(WorkerPools, FinishTheStreamWithoutAWorkerThatDied) {
  for (int i = 0; i < 2; ++i) add_worker({.hook = die_at_first_try_of_3});
  const LocalGateway gateway(pool(), name_);
  EXPECT_EQ(run(gateway, 3000), numbers(1, 3000));
}

const std::string dynamic_pool =
    "'queues': [{'name': 'in'}, {'name': 'w1'}, {'name': 'w2'}, {'name': 'done'}, {'name': 'out'}], "
    "'groups': [{'name': 'pool', 'policy': 'dynamic', 'members': ['w1', 'w2']}, "
    "           {'name': 'order', 'members': ['done']}], "
    "'routes': [{'from': 'in', 'to': 'pool'}, {'from': 'order', 'to': 'out'}]";

TEST_P(WorkerPools, GiveADeadMembersBacklogToTheOthersBeforeTheEnd) {
  for (const char* input : {"w1", "w2"}) add_worker({.input = input, .hook = die_at_first_try_of_3});
  const LocalGateway gateway(dynamic_pool, name_);
  EXPECT_EQ(run(gateway, 100), numbers(1, 100));
}

TEST_P(WorkerPools, EndEachStreamWithoutADeadMemberThatHasResultsOfItsOwn) {
  add_worker({.input = "w1", .output = "d1"});
  add_worker({.input = "w2", .output = "d2", .streams = 2});
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'w1', 'replacement_timeout': '200ms'}, {'name': 'w2'}, "
      "           {'name': 'd1', 'replacement_timeout': '100ms'}, {'name': 'd2'}, {'name': 'out'}], "
      "'groups': [{'name': 'pool', 'policy': 'dynamic', 'members': ['w1', 'w2']}, "
      "           {'name': 'order', 'members': ['d1', 'd2']}], "
      "'routes': [{'from': 'in', 'to': 'pool'}, {'from': 'order', 'to': 'out'}]",
      name_);
  for (Child& worker : workers_) worker.start();
  workers_[0].kill();
  for (const Number first : {1, 11}) send_stream(gateway, first, first + 9);
  Consumer consumer = gateway.consumer("out", {.fail_if_producer_lost = true});
  for (const Number first : {1, 11}) ASSERT_EQ(take_until_end(consumer), numbers(first, first + 9));
}

TEST_P(WorkerPools, GiveASlowMembersBacklogToAnIdleOne) {
  const Hook waits_for_the_rest = [&](Message& job, Producer&) {
    if (number_in(job) == 1) {
      EXPECT_TRUE(reaches(Gateway::connect(name_), "order", &EntityStatus::depth, 99));
    }
    return true;
  };
  for (const char* input : {"w1", "w2"}) add_worker({.input = input, .hook = waits_for_the_rest});
  const LocalGateway gateway(dynamic_pool, name_);
  EXPECT_EQ(run(gateway, 100), numbers(1, 100));
  for (Child& worker : workers_) EXPECT_TRUE(worker.passed());
}

}  // namespace
}  // namespace troupe::test
