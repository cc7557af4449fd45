// Gateway channels, which carry messages from one gateway to another.
#include <cstring>
#include <optional>

#include "tests/api/gateway/relay.hpp"

namespace troupe::test {
namespace {

class Channels : public ModeTest {
 protected:
  Peers peers_;
};
TROUPE_IN_ALL_MODES(Channels);

TEST_P(Channels, CarryEveryPartOfAMessageAndALargeFirstOne) {
  const LocalGateway right(peers_.keys(1, receiver_keys()));
  const LocalGateway left(peers_.keys(0, sender_keys()));
  Producer producer = left.producer("in");
  Consumer consumer = right.consumer("out");
  for (const std::size_t bytes : {most_message_bytes, std::size_t{0}, std::size_t{1}, std::size_t{70'001}}) {
    std::vector<Number> pattern(bytes / sizeof(Number) + 1);
    for (Number value = bytes; Number & word : pattern) word = value = value * 6364136223846793005 + 1;
    Loan loan = finish(producer.loan(bytes, bytes % 255));
    std::memcpy(loan.data(), pattern.data(), bytes);
    std::ranges::fill(loan.header(), std::byte{'h'});
    finish(producer.send(std::move(loan), {.transaction = bytes + 5, .label = 9}));
    Message message = next(consumer);
    ASSERT_EQ(message.size(), bytes);
    EXPECT_EQ(std::memcmp(message.data(), pattern.data(), bytes), 0);
    EXPECT_TRUE(std::ranges::equal(message.header(), std::vector(bytes % 255, std::byte{'h'})));
    EXPECT_EQ(message.transaction(), bytes + 5);
    EXPECT_EQ(message.label(), 9);
    message.ack();
  }
  finish(producer.end());
  EXPECT_TRUE(next(consumer).end_of_stream());
  EXPECT_EQ(entity(left, "c").kind, "channel");
  EXPECT_EQ(entity(left, "c").transport, GetParam().transport);
}

TEST_P(Channels, KeepTheOrderOfMixedSizes) {
  const LocalGateway right(peers_.keys(1, receiver_keys(16)));
  const LocalGateway left(peers_.keys(0, sender_keys(16)));
  Producer producer = left.producer("in");
  Consumer consumer = right.consumer("out");
  in_threads(2, [&](int role) {
    if (role == 1) {
      EXPECT_EQ(take_until_end(consumer), numbers(1, 2000));
      return;
    }
    for (const Number number : numbers(1, 2000))
      finish(send(producer, number, {}, 16 + number * 7919 % (number % 10 == 0 ? 3'000'000 : 3000)));
    finish(producer.end());
  });
}

TEST_P(Channels, BringFatesBackToTheProducer) {
  const LocalGateway right(peers_.keys(1,
                                       "'queues': [{'name': 'out', 'depth': 4, 'when_full': 'overwrite'}], "
                                       "'channels': [{'name': 'other name', 'tag': 7}], "
                                       "'routes': [{'from': 'other name', 'to': 'out'}]"));
  const LocalGateway left(peers_.keys(0, sender_keys()));
  Producer producer = left.producer("in");
  put(producer, numbers(1, 9));
  Future<Fates> flushed = producer.flush();
  ASSERT_TRUE(reaches(right, "out", &EntityStatus::dropped, 5));
  Consumer consumer = right.consumer("out");
  Message first = next(consumer);
  next(consumer).reject();
  EXPECT_EQ(take(consumer, 2), (Numbers{8, 9}));
  EXPECT_FALSE(flushed.wait_for(quiet_period));
  first.ack();
  finish(std::move(flushed));
  EXPECT_EQ(fates(producer), (Numbers{3, 1, 5}));
}

TEST_P(Channels, BoundWhatIsOnTheWayAndNameWhatBlocksThem) {
  const LocalGateway left(peers_.keys(0, sender_keys(4)));
  Producer producer = left.producer("in");
  const PendingSends sends(producer, numbers(1, 50));
  EXPECT_TRUE(blocked_by(left, "in>c", {std::to_string(peers_.port(1).number())}));
  const LocalGateway right(peers_.keys(1, receiver_keys(4)));
  EXPECT_TRUE(blocked_by(left, "in>c", {"\"out\"", right.server.name(), "no consumer"}));
  EXPECT_LE(sends.admitted(), 16);
  EXPECT_LE(entity(right, "c").depth, 4);
  Consumer consumer = right.consumer("out");
  EXPECT_EQ(take(consumer, 50), numbers(1, 50));
}

TEST_P(Channels, GoOnPastAMessageThatIsHeld) {
  const LocalGateway right(peers_.keys(1, receiver_keys(4)));
  const LocalGateway left(peers_.keys(0, sender_keys(4)));
  Producer producer = left.producer("in");
  Consumer consumer = right.consumer("out");
  put(producer, {1});
  const Message held = next(consumer);
  in_threads(2, [&](int role) {
    if (role == 0) return stream(producer, 2, 3000);
    EXPECT_EQ(take(consumer, 2999), numbers(2, 3000));
  });
}

TEST_P(Channels, HoldUpNoOtherChannelInEitherDirection) {
  const std::string common =
      "'queues': [{'name': 'x', 'depth': 2}, {'name': 'y'}, {'name': 'z'}], 'channels': [{'name': 'cx', "
      "'depth': 2}, {'name': 'cy', 'tag': 1}, {'name': 'cz', 'tag': 2147483647}], ";
  const LocalGateway left(peers_.keys(
      0, common +
             "'routes': [{'from': 'x', 'to': 'cx'}, {'from': 'y', 'to': 'cy'}, {'from': 'cz', 'to': 'z'}]"));
  const LocalGateway right(peers_.keys(
      1, common +
             "'routes': [{'from': 'cx', 'to': 'x'}, {'from': 'cy', 'to': 'y'}, {'from': 'z', 'to': 'cz'}]"));
  Producer stalled = left.producer("x");
  const PendingSends sends(stalled, numbers(1, 20));
  ASSERT_TRUE(reaches(right, "x", &EntityStatus::depth, 2));
  for (const auto& [from, to, queue] :
       {std::tuple{&left, &right, "y"}, {&right, &left, "z"}, {&left, &right, "x"}}) {
    Producer producer = from->producer(queue);
    Consumer consumer = to->consumer(queue);
    if (queue[0] != 'x') put(producer, numbers(1, 20));
    EXPECT_EQ(take(consumer, 20), numbers(1, 20));
  }
}

TEST_P(Channels, CarryOneStreamAfterAnother) {
  const LocalGateway left(peers_.keys(0, sender_keys()));
  const LocalGateway right(peers_.keys(1, receiver_keys()));
  Consumer consumer = right.consumer("out");
  for (const Number last : {3, 5, 1}) {
    Producer producer = left.producer("in");
    put(producer, numbers(1, last));
    finish(producer.end());
    EXPECT_EQ(take_until_end(consumer), numbers(1, last));
  }
}

TEST_P(Channels, KeepStreamsApartThoughSomeAreEmpty) {
  const LocalGateway left(peers_.keys(0, sender_keys(8)));
  for (const Number last : {2, 0, 0, 3}) {
    Producer producer = left.producer("in");
    put(producer, numbers(1, last));
    finish(producer.end());
  }
  const LocalGateway right(peers_.keys(1, receiver_keys(2)));
  Consumer consumer = right.consumer("out");
  for (const Number last : {2, 0, 0, 3}) EXPECT_EQ(take_until_end(consumer), numbers(1, last));
}

TEST_P(Channels, AreMembersOfGroupsAndLiveOnlyWhileLinked) {
  const Peers peers(3);
  const LocalGateway left(
      peers.keys(0,
                 "'queues': [{'name': 'in'}], 'routes': [{'from': 'in', 'to': 'g'}], "
                 "'channels': [{'name': 'down', 'peer_rank': 2}, {'name': 'up', 'peer_rank': 1}], "
                 "'groups': [{'name': 'g', 'policy': 'dynamic', 'members': ['down', 'up']}]"));
  Producer producer = left.producer("in");
  put_transactions(producer, {3, 1, 4, 2});
  const LocalGateway right(peers.keys(1,
                                      "'queues': [{'name': 'out'}], 'routes': [{'from': 'g', 'to': 'out'}], "
                                      "'channels': [{'name': 'c', 'peer_rank': 0}], "
                                      "'groups': [{'name': 'g', 'members': ['c'], 'gap_timeout': 'never'}]"));
  Consumer consumer = right.consumer("out");
  EXPECT_EQ(take(consumer, 4), numbers(1, 4));
}

TEST_P(Channels, AreAddedAndRemovedWhileRunning) {
  const LocalGateway left("'peers': [" + peers_.port(0).address() + "], 'queues': [{'name': 'in'}]");
  const LocalGateway right(peers_.keys(1, "'queues': [{'name': 'out'}]"));
  Producer producer = left.producer("in");
  Consumer consumer = right.consumer("out");
  for (const Number first : {1, 11}) {
    put(producer, numbers(first, first + 9));
    left.edit("{'add': {'peers': {'1': " + peers_.port(1).address() +
              "}, 'channels': [{'name': 'c'}], 'routes': [{'from': 'in', 'to': 'c'}]}}");
    EXPECT_TRUE(gets_nothing(consumer));
    right.edit("{'add': {'channels': [{'name': 'c'}], 'routes': [{'from': 'c', 'to': 'out'}]}}");
    EXPECT_EQ(take(consumer, 10), numbers(first, first + 9));
    EXPECT_EQ(fates(producer), (Numbers{first + 9, 0, 0}));
    left.edit("{'remove': {'peers': [1], 'channels': ['c'], 'routes': [{'from': 'in', 'to': 'c'}]}}");
    right.edit("{'remove': {'channels': ['c'], 'routes': [{'from': 'c', 'to': 'out'}]}}");
  }
}

TEST_P(Channels, AreNotRemovedWhileAMessageIsUnacknowledged) {
  const LocalGateway right(peers_.keys(1, receiver_keys()));
  const LocalGateway left(peers_.keys(0, sender_keys()));
  Producer producer = left.producer("in");
  put(producer, {1});
  ASSERT_TRUE(reaches(right, "out", &EntityStatus::depth, 1));
  ASSERT_TRUE(reaches(left, "c", &EntityStatus::depth, 0));
  const auto remove = [&] {
    left.edit("{'remove': {'channels': ['c'], 'routes': [{'from': 'in', 'to': 'c'}]}}");
  };
  ASSERT_TRUE(fails(remove, ErrorCode::invalid_argument, "still holds 1"));
  Consumer consumer = right.consumer("out");
  EXPECT_EQ(take(consumer, 1), Numbers{1});
  EXPECT_EQ(fates(producer), (Numbers{1, 0, 0}));
  remove();
}

TEST_P(Channels, LeaveWhatTheReceiverHasStoredToIt) {
  const std::string name = unique_name();
  std::optional<LocalGateway> right(std::in_place, peers_.keys(1, receiver_keys()), name);
  LocalGateway left(peers_.keys(0, sender_keys()));
  Producer producer = left.producer("in");
  put(producer, numbers(1, 3));
  ASSERT_TRUE(reaches(*right, "out", &EntityStatus::depth, 3));
  // The sender keeps even messages that the receiver has stored, until its own disk has synced. Closing a
  // producer waits for a new sync, whereas `sync` is content with one from before the link came up.
  producer.close();
  right.reset();
  left.server.stop();
  EXPECT_TRUE(left.server.wait().empty());
  right.emplace(peers_.keys(1, receiver_keys()), name);
  Consumer consumer = right->consumer("out");
  EXPECT_EQ(take(consumer, 3), numbers(1, 3));
  EXPECT_TRUE(gets_nothing(consumer));
}

TEST_P(Channels, SayWhenThePeerLacksTheTag) {
  const LocalGateway right(peers_.keys(1,
                                       "'queues': [{'name': 'out'}], 'channels': [{'name': 'c', 'tag': 8}], "
                                       "'routes': [{'from': 'c', 'to': 'out'}]"));
  const LocalGateway left(peers_.keys(0, sender_keys(1)));
  Producer producer = left.producer("in");
  put(producer, {1});
  EXPECT_TRUE(blocked_by(left, "in>c", {"tag 7"}));
}

TEST_P(Channels, LoseNothingWhenTheReceiverDrainsAndIsReplaced) {
  const LocalGateway left(peers_.keys(0, sender_keys(8)));
  Producer producer = left.producer("in");
  const PendingSends sends(producer, numbers(1, 300));
  Numbers got;
  LocalGateway first(peers_.keys(1, "'drain_timeout': 'never', " + receiver_keys(8)));
  Consumer consumer = first.consumer("out", {.prefetch = 4});
  got = take(consumer, 10);
  first.server.stop();
  EXPECT_THROW(for (;;) got.push_back(take(consumer, 1)[0]), Error);
  EXPECT_TRUE(first.server.wait().empty());
  ASSERT_LT(got.size(), 300);
  EXPECT_EQ(got, numbers(1, got.size()));

  const LocalGateway second(peers_.keys(1, receiver_keys(8)));
  consumer = second.consumer("out");
  EXPECT_EQ(take(consumer, 300 - got.size()), numbers(got.size() + 1, 300));
  EXPECT_EQ(fates(producer), (Numbers{300, 0, 0}));
}

TEST(Links, WaitWhileTheReceiversPoolIsFull) {
  const Peers peers;
  const LocalGateway right(peers.keys(1, receiver_keys()));
  const LocalGateway left(peers.keys(0, sender_keys()));
  Producer producer = left.producer("in", {.pool_bytes = 5 * most_message_bytes});
  Consumer consumer = right.consumer("out");
  const PendingSends sends(producer, numbers(1, 5), most_message_bytes);
  std::vector<Message> held = hold(consumer, 4);
  EXPECT_TRUE(eventually([&] { return entity(left, "c").blocked_by.find("pool") != std::string::npos; }));
  EXPECT_TRUE(gets_nothing(consumer));
  held[2].ack();
  EXPECT_EQ(take(consumer, 1), Numbers{5});
}

TEST(Links, ReachAPeerByItsHostName) {
  const Peers peers;
  const LocalGateway right(peers.keys(1, receiver_keys()));
  const LocalGateway left("'peers': [null, 'localhost:" + std::to_string(peers.port(1).number()) + "'], " +
                          sender_keys());
  Producer producer = left.producer("in");
  Consumer consumer = right.consumer("out");
  put(producer, {1});
  EXPECT_EQ(take(consumer, 1), Numbers{1});
}

TEST(Links, ResumeAfterCutsWithinLargeMessages) {
  constexpr Number count = 120;
  const RelayedChannel detour;
  Relay relay(detour);
  const LocalGateway right(detour.receiver(4));
  const LocalGateway left(detour.sender(4));
  Producer producer = left.producer("in");
  Consumer consumer = right.consumer("out", {.prefetch = 2});
  const PendingSends sends(producer, numbers(1, count), 1'000'000);
  std::size_t cuts = 0;
  for (Number first = 1; first <= count; first += 20) {
    EXPECT_EQ(take(consumer, 20), numbers(first, first + 19));
    cuts += relay.cut();
  }
  EXPECT_GE(cuts, 6);
  finish(producer.end());
  EXPECT_TRUE(next(consumer).end_of_stream());
  EXPECT_EQ(fates(producer), (Numbers{count, 0, 0}));
}

TEST(Links, BringBackFatesThatWereSettledWhileTheyWereDown) {
  const RelayedChannel detour;
  Relay relay(detour);
  const LocalGateway right(detour.receiver());
  const LocalGateway left(detour.sender());
  Producer producer = left.producer("in");
  Consumer consumer = right.consumer("out");
  put(producer, numbers(1, 4));
  std::vector<Message> held = hold(consumer, 4);
  relay.silence();
  held[3].reject();
  ASSERT_TRUE(reaches(right, "out", &EntityStatus::dead_lettered, 1));
  relay.set_down(true);
  held[1].ack();
  held[2].reject();
  put(producer, {5});
  relay.set_down(false);
  EXPECT_EQ(take(consumer, 1), Numbers{5});
  held[0].ack();
  EXPECT_EQ(fates(producer), (Numbers{3, 2, 0}));
  EXPECT_TRUE(gets_nothing(consumer));
}

TEST(Links, CountAsCutWhenSilent) {
  const RelayedChannel detour;
  Relay relay(detour);
  std::optional<ScopedVariable> timeout(std::in_place, "TROUPE_PEER_TIMEOUT", "1");
  const LocalGateway right(detour.receiver());
  const LocalGateway left(detour.sender());
  timeout.reset();
  Producer producer = left.producer("in");
  Consumer consumer = right.consumer("out");
  put(producer, {1});
  EXPECT_EQ(take(consumer, 1), Numbers{1});
  relay.silence();
  put(producer, {2, 3});
  EXPECT_EQ(take(consumer, 2), (Numbers{2, 3}));
  EXPECT_EQ(fates(producer), (Numbers{3, 0, 0}));
}

}  // namespace
}  // namespace troupe::test
