// Long runs, long stalls and idleness, with every gateway and client in a process of its own.
#include <iostream>
#include <random>
#include <thread>

#include "tests/api/gateway/children.hpp"
#include "tests/api/gateway/relay.hpp"

namespace troupe::test {
namespace {

constexpr Number million = 1'000'000;

struct DeliveryCounts {
  // The consumer that last got each number.
  std::array<std::atomic<std::uint8_t>, million + 1> taker;
  std::atomic<Number> allowed, arrived, repeats, wrong_repeats;
};

void tally_messages(const std::string& gateway, std::uint8_t me, DeliveryCounts& tally) {
  Consumer consumer = Gateway::connect(gateway).consumer("out");
  // Acknowledge in batches, so that a kill catches the consumer with messages that it has already seen.
  std::vector<Message> held;
  for (;;) {
    Future<Message> coming = consumer.receive();
    if (held.size() == 23 || !coming.wait_for(Seconds(0.01))) {
      for (Message& message : held) message.ack();
      held.clear();
    }
    Message& message = held.emplace_back(finish(std::move(coming)));
    if (message.end_of_stream()) break;
    const std::uint8_t before = tally.taker.at(number_in(message)).exchange(me);
    ++(before == 0 ? tally.arrived : tally.repeats);
    if (before == me || (before != 0 && message.deliveries() == 1)) ++tally.wrong_repeats;
  }
  for (Message& message : held) message.ack();
}

using Endurance = ModeTest;
TROUPE_IN_BOTH_DISPATCH_MODES(Endurance);

TEST_P(Endurance, AMillionMessagesSurviveKilledConsumersAndCutLinks) {
  constexpr Number stages = 20;
  constexpr Number stage_length = million / stages;
  const RelayedChannel detour;
  const std::string left_name = unique_name();
  const std::string right_name = unique_name();
  const auto tally = make_shared_with_children<DeliveryCounts>();
  Child left = gateway_child(left_name, detour.sender(1024));
  Child right = gateway_child(right_name, detour.receiver(1024));
  Child source([&](ChildSync&) {
    Producer producer = Gateway::connect(left_name).producer("in");
    // Send in stages that the test releases, so that the faults happen among the messages however fast those
    // travel.
    for (Number sent = 0; sent < million; sent += stage_length) {
      ASSERT_TRUE(eventually([&] { return tally->allowed > sent; }));
      stream(producer, sent + 1, sent + stage_length, 64);
    }
    finish(producer.end());
    EXPECT_EQ(fates(producer), (Numbers{million, 0, 0}));
  });
  std::deque<Child> consumers;
  for (std::uint8_t id = 1; id <= stages + 2; ++id)
    consumers.emplace_back([&](ChildSync&) { tally_messages(right_name, id, *tally); });

  Relay relay(detour);
  left.start();
  right.start();
  source.release();
  consumers[0].release();
  consumers[1].release();
  std::mt19937 random(2026);
  std::size_t cuts = 0;
  for (Number stage = 0; stage < stages; ++stage) {
    tally->allowed += stage_length;
    const Number kill_at = random() % (stage_length / 2);
    const Number cut_at = random() % (stage_length / 2);
    for (const Number at : sorted({kill_at, cut_at})) {
      ASSERT_TRUE(eventually([&] { return tally->arrived > stage * stage_length + at; }))
          << "stage " << stage;
      if (at == cut_at) cuts += relay.cut();
      if (at == kill_at) consumers[stage].kill();
    }
    consumers[stage + 2].release();
  }
  EXPECT_TRUE(source.passed());
  EXPECT_TRUE(consumers[stages].passed());
  EXPECT_TRUE(consumers[stages + 1].passed());
  EXPECT_EQ(std::count(tally->taker.begin() + 1, tally->taker.end(), 0), 0) << "messages were lost";
  EXPECT_EQ(tally->wrong_repeats, 0);
  EXPECT_LE(tally->repeats, stages * ConsumerOptions{}.prefetch);
  EXPECT_GE(cuts, stages);
  EXPECT_EQ(entity(Gateway::connect(right_name), "out").received, million);
  std::cout << stages << " kills, " << cuts << " cuts, " << tally->repeats << " repeats\n";
}

// Three gateways in a row. "in" on the first is routed to "out" on the last, and "side" to "side" over
// separate gateway channels.
class Line : public ModeTest {
 protected:
  static std::string channels(int peer, const std::string& prefix) {
    const std::string rank = "'peer_rank': " + std::to_string(peer);
    return "{'name': '" + prefix + "1', 'tag': 1, " + rank + "}, {'name': '" + prefix + "2', 'tag': 2, " +
           rank + "}";
  }

  void SetUp() override {
    const std::array<std::string, 3> keys{
        "'queues': [{'name': 'in'}, {'name': 'side'}], 'channels': [" + channels(1, "to") +
            "], 'routes': [{'from': 'in', 'to': 'to1'}, {'from': 'side', 'to': 'to2'}]",
        "'channels': [" + channels(0, "from") + ", " + channels(2, "to") +
            "], 'routes': [{'from': 'from1', 'to': 'to1'}, {'from': 'from2', 'to': 'to2'}]",
        "'queues': [{'name': 'out'}, {'name': 'side'}], 'channels': [" + channels(1, "from") +
            "], 'routes': [{'from': 'from1', 'to': 'out'}, {'from': 'from2', 'to': 'side'}]"};
    for (int rank = 0; rank < 3; ++rank)
      gateways_.push_back(gateway_child(names_.at(rank), peers_.keys(rank, keys.at(rank))));
    for (Child& gateway : gateways_) gateway.start();
  }

  [[nodiscard]] Gateway connect(int rank) const { return Gateway::connect(names_.at(rank)); }

  void pass_side_traffic(Number count) const {
    Producer producer = connect(0).producer("side");
    Consumer consumer = connect(2).consumer("side");
    in_threads(2, [&](int role) {
      if (role == 0) return stream(producer, 1, count);
      EXPECT_EQ(take(consumer, count), numbers(1, count));
    });
    EXPECT_EQ(fates(producer), (Numbers{count, 0, 0}));
  }

  Peers peers_{3};
  std::array<std::string, 3> names_{unique_name(), unique_name(), unique_name()};
  std::deque<Child> gateways_;
};
INSTANTIATE_TEST_SUITE_P(In, Line, testing::Values(Mode{"shm", "direct"}, Mode{"tcp", "direct"}),
                         testing::PrintToStringParamName());

TEST_P(Line, AConsumerStoppedTwoGatewaysAwayHoldsUpOnlyItsProducer) {
  constexpr Number count = 10'000;
  const auto admitted = make_shared_with_children<std::atomic<Number>>();
  Child sink([&](ChildSync& child_sync) {
    Consumer consumer = connect(2).consumer("out");
    child_sync.ready();
    EXPECT_EQ(take(consumer, count), numbers(1, count));
  });
  Child source([&](ChildSync&) {
    Producer producer = connect(0).producer("in");
    for (; *admitted < count; ++*admitted) finish(send(producer, *admitted + 1, {}, 16 << 10));
    EXPECT_EQ(fates(producer), (Numbers{count, 0, 0}));
  });
  sink.start();
  sink.stop();
  source.release();
  const std::vector<std::string> culprit{"pid " + std::to_string(sink.pid()), "\"out\"", names_[2],
                                         "holds 64"};
  ASSERT_TRUE(blocked_by(connect(0), "in>to1", culprit));
  pass_side_traffic(20'000);

  const std::array processes{&gateways_[0], &gateways_[1], &gateways_[2], &source};
  std::array<std::size_t, processes.size()> before{};
  std::ranges::transform(processes, before.begin(), &Child::resident_bytes);
  const Number stalled_at = *admitted;
  EXPECT_LE(stalled_at, 6 * 128 + 64);
  pass_side_traffic(20'000);
  EXPECT_TRUE(blocked_by(connect(0), "in>to1", culprit));
  std::this_thread::sleep_for(1s);
  EXPECT_EQ(*admitted, stalled_at);
  for (std::size_t i = 0; i < processes.size(); ++i) {
    const std::size_t after = processes.at(i)->resident_bytes();
    EXPECT_LT(after, before.at(i) + (2 << 20)) << "process " << i;
    std::cout << "process " << i << ": " << (before.at(i) >> 10) << " KiB, then " << (after >> 10)
              << " KiB\n";
  }
  sink.resume();
  EXPECT_TRUE(sink.passed());
  EXPECT_TRUE(source.passed());
}

TEST_P(Line, MemoryAndDescriptorsStayFlatUnderTraffic) {
  pass_side_traffic(100'000);
  for (int rank = 0; rank < 3; ++rank) ASSERT_TRUE(reaches_client_count(connect(rank), 0));
  std::vector<std::pair<std::size_t, std::size_t>> before;
  before.reserve(gateways_.size());
  for (const Child& gateway : gateways_) before.emplace_back(gateway.resident_bytes(), gateway.descriptors());
  const std::size_t own_descriptors = count_entries("/proc/self/fd");
  for (int round = 0; round < 20; ++round) pass_side_traffic(15'000);
  for (std::size_t i = 0; i < gateways_.size(); ++i) {
    EXPECT_LT(gateways_[i].resident_bytes(), before[i].first + (4 << 20)) << "gateway " << i;
    EXPECT_TRUE(eventually([&] { return gateways_[i].descriptors() <= before[i].second; }))
        << "gateway " << i;
  }
  EXPECT_TRUE(eventually([&] { return count_entries("/proc/self/fd") <= own_descriptors; }));
}

TEST_P(Line, IdleGatewaysUseUnderOnePercentOfACore) {
  pass_side_traffic(1000);
  // The idle gateways have waiting clients, and a peer that is missing.
  Consumer consumer = connect(2).consumer("out");
  const Future<Message> waiting = consumer.receive();
  const Producer producer = connect(0).producer("in");
  const ReservedPort absent;
  connect(0).change(R"({"add": {"peers": {"3": "127.0.0.1:)" + std::to_string(absent.number()) + R"("},
      "channels": [{"name": "c", "peer_rank": 3}], "routes": [{"from": "in", "to": "c"}]}})");
  std::this_thread::sleep_for(300ms);
  std::array<Seconds, 3> before{};
  std::ranges::transform(gateways_, before.begin(), &Child::cpu_time);
  constexpr Seconds period{2};
  std::this_thread::sleep_for(period);
  for (std::size_t i = 0; i < gateways_.size(); ++i) {
    const double percent = 100 * (gateways_[i].cpu_time() - before.at(i)) / period;
    std::cout << "gateway " << i << " used " << percent << "% of a core\n";
    EXPECT_LT(percent, 1);
  }
}

}  // namespace
}  // namespace troupe::test
