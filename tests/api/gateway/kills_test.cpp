// Numbered messages pass through two gateways and a worker, while each of the five processes is repeatedly
// killed and replaced. The route is:
//
// producer -> "in" -> gateway channel -> "jobs" -> worker -> "done" -> merge -> "out" -> consumer
#include <iostream>
#include <random>
#include <thread>

#include "tests/api/gateway/children.hpp"

namespace troupe::test {
namespace {

constexpr Number max_messages = 1'000'000;

struct Progress {
  std::array<std::atomic<bool>, max_messages + 1> seen;
  std::atomic<Number> allowed, sent, arrived, repeats;
  std::atomic<bool> wants_sync, may_end;
};

// Each new producer continues after the last send that its predecessor saw finish.
void produce(const std::string& gateway, Number count, Progress& progress) {
  Producer producer = Gateway::connect(gateway, {.timeout = hang_limit}).producer("in");
  while (progress.sent < count || !progress.may_end) {
    if (progress.wants_sync) {
      // The skip sends no message, but it makes the sync reach the gateway even if nothing else is new.
      finish(producer.skip(1));
      finish(producer.sync());
      progress.wants_sync = false;
    } else if (progress.sent < progress.allowed) {
      finish(send(producer, progress.sent + 1, {}, 64));
      ++progress.sent;
    } else {
      std::this_thread::sleep_for(200us);
    }
  }
  finish(producer.end());
  producer.close();
}

void work(const std::string& name) {
  const Gateway gateway = Gateway::connect(name, {.timeout = hang_limit});
  Consumer consumer = gateway.consumer("jobs");
  Producer producer = gateway.producer("done");
  for (Message job; !(job = next(consumer)).end_of_stream(); job.ack())
    finish(send(producer, number_in(job), {.transaction = job.transaction()}, 64));
  finish(producer.end());
}

void read(const std::string& gateway, Progress& progress) {
  Consumer consumer = Gateway::connect(gateway, {.timeout = hang_limit}).consumer("out");
  for (Message message; !(message = next(consumer)).end_of_stream(); message.ack())
    ++(progress.seen.at(number_in(message)).exchange(true) ? progress.repeats : progress.arrived);
}

TEST(Kills, AMillionMessagesSurviveAHundredOfEachKindOfProcess) {
  enum Kind : std::uint8_t { producer, left, right, worker, reader, kinds };
  const Number rounds = runs_slowly() ? 5 : 100;
  const Number per_kill = max_messages / 100 / kinds;
  const Number count = rounds * kinds * per_kill;
  const ScopedVariable timeout("TROUPE_RECONNECT_TIMEOUT", "30");
  const ScopedVariable transport("TROUPE_TRANSPORT", "tcp");
  const ScopedVariable quiet("TROUPE_LOG", "off");
  const Peers peers;
  const std::array names{unique_name(), unique_name()};
  const std::string right_keys =
      "'channels': [{'name': 'c', 'tag': 7}], 'groups': [{'name': 'order', 'members': ['done']}], "
      "'queues': [{'name': 'jobs', 'max_deliveries': 0}, {'name': 'done'}, {'name': 'out', 'max_deliveries': "
      "0}], "
      "'routes': [{'from': 'c', 'to': 'jobs'}, {'from': 'order', 'to': 'out'}]";
  const auto progress = make_shared_with_children<Progress>();
  std::array<std::deque<Child>, kinds> lives;
  for (Number life = 0; life <= rounds; ++life) {
    lives[producer].emplace_back([&](ChildSync&) { produce(names[0], count, *progress); });
    lives[left].push_back(gateway_child(names[0], peers.keys(0, sender_keys())));
    lives[right].push_back(gateway_child(names[1], peers.keys(1, right_keys)));
    lives[worker].emplace_back([&](ChildSync&) { work(names[1]); });
    lives[reader].emplace_back([&](ChildSync&) { read(names[1], *progress); });
  }
  for (auto& life : lives) life[0].release();

  std::mt19937 random(16);
  std::array order{producer, left, right, worker, reader};
  for (Number round = 0; round < rounds; ++round) {
    std::ranges::shuffle(order, random);
    for (const Kind kind : order) {
      // A finished send may be lost if both its producer and its gateway die, so each of those two recovers
      // before the next kill. The other deaths may overlap.
      const Number kill_at = progress->allowed + 2 + random() % (per_kill / 2);
      progress->allowed += per_kill;
      ASSERT_TRUE(eventually([&] { return progress->sent >= kill_at; })) << "round " << round;
      lives.at(kind)[round].kill();
      lives.at(kind)[round + 1].release();
      if (kind != producer && kind != left) continue;
      progress->wants_sync = true;
      ASSERT_TRUE(eventually([&] { return !progress->wants_sync; })) << "round " << round;
    }
  }
  progress->may_end = true;
  for (const Kind kind : {producer, worker, reader}) EXPECT_TRUE(lives.at(kind).back().passed()) << int{kind};
  EXPECT_EQ(std::count(progress->seen.begin() + 1, progress->seen.begin() + 1 + count, false), 0);
  std::cout << count << " messages, " << rounds << " kills of each kind, " << progress->repeats
            << " repeats\n";
}

}  // namespace
}  // namespace troupe::test
