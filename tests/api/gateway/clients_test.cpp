// Producers and consumers: messages, loans, futures and closing.
#include <cstring>

#include "tests/api/gateway/children.hpp"

namespace troupe::test {
namespace {

class Clients : public ModeTest {
 protected:
  LocalGateway gateway_{
      "'queues': [{'name': 'q', 'depth': 16}, {'name': 'in'}, {'name': 'a'}, {'name': 'b'}], "
      "'routes': [{'from': 'in', 'to': 'a'}, {'from': 'in', 'to': 'b'}]"};
};
TROUPE_IN_BOTH_DISPATCH_MODES(Clients);

TEST_P(Clients, PassEveryPartOfAMessage) {
  Producer producer = gateway_.producer("q");
  Consumer consumer = gateway_.consumer("q");
  for (const std::size_t bytes : {std::size_t{0}, std::size_t{1}, std::size_t{4097}, most_message_bytes}) {
    const std::size_t header_bytes = std::min(bytes, most_header_bytes);
    Loan loan = finish(producer.loan(bytes, header_bytes));
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(loan.data()) % 64, 0);
    std::ranges::fill(loan.header(), std::byte{'h'});
    std::memset(loan.data(), 'p', loan.size());
    finish(producer.send(std::move(loan), {.transaction = ~Number{bytes}, .label = 0xfffffffe}));
    Message message = next(consumer);
    ASSERT_EQ(message.size(), bytes);
    EXPECT_EQ(std::string_view(reinterpret_cast<const char*>(message.data()), bytes).find_first_not_of('p'),
              std::string_view::npos);
    EXPECT_TRUE(std::ranges::equal(message.header(), std::vector(header_bytes, std::byte{'h'})));
    EXPECT_EQ(message.transaction(), ~Number{bytes});
    EXPECT_EQ(message.label(), 0xfffffffe);
    EXPECT_EQ(message.deliveries(), 1);
    EXPECT_FALSE(message.late() || message.end_of_stream());
    message.ack();
    message.reject();
  }
  EXPECT_EQ(fates(producer), (Numbers{4, 0, 0}));
}

TEST_P(Clients, SendACopyOrPartOfALoan) {
  Producer producer = gateway_.producer("q");
  Consumer consumer = gateway_.consumer("q");
  Numbers values{5, 0, 5};
  Future<void> sent = producer.send(values);
  values.assign(3, 0);
  finish(std::move(sent));
  Loan loan = finish(producer.loan(1000));
  EXPECT_TRUE(fails([&] { loan.truncate(1001); }, invalid));
  loan.truncate(10);
  finish(producer.send(std::move(loan)));
  const std::vector<Message> got = hold(consumer, 2);
  EXPECT_EQ(number_in(got[0]), 5);
  EXPECT_EQ(got[0].size(), 24);
  EXPECT_EQ(got[1].size(), 10);
}

TEST_P(Clients, ReadTheProducersOwnPagesAndCannotWriteThem) {
  std::array consumers{gateway_.consumer("a"), gateway_.consumer("b")};
  Producer producer = gateway_.producer("in");
  Loan loan = finish(producer.loan(1 << 20));
  const MappedFile pool = memory_file_at(loan.data());
  finish(producer.send(std::move(loan)));
  for (Consumer& consumer : consumers) {
    const Message message = next(consumer);
    const MappedFile view = memory_file_at(message.data());
    EXPECT_EQ(view.inode, pool.inode);
    EXPECT_EQ(view.permissions, "r--s");
    EXPECT_NE(mprotect(view.bytes.data(), view.bytes.size(), PROT_READ | PROT_WRITE), 0);
  }
}

TEST_P(Clients, AreRefusedClearly) {
  EXPECT_TRUE(fails([&] { (void)gateway_.producer("absent"); }, invalid, "absent"));
  EXPECT_TRUE(fails([&] { (void)gateway_.consumer("absent"); }, invalid, "absent"));
  EXPECT_TRUE(fails([&] { (void)gateway_.consumer("in"); }, invalid, "route"));
  for (const int prefetch : {0, 4097})
    EXPECT_TRUE(fails([&] { (void)gateway_.consumer("q", {.prefetch = prefetch}); }, invalid, "prefetch"));
  Producer producer = gateway_.producer("q");
  EXPECT_THAT(error_of([&] { (void)producer.loan(most_message_bytes + 1); }).value().what(), HasSubstr("64"));
  EXPECT_THAT(error_of([&] { (void)producer.loan(1, most_header_bytes + 1); }).value().what(),
              HasSubstr("256"));
  EXPECT_THROW((void)producer.loan(~std::size_t{0}, 8), Error);
  EXPECT_THROW((void)producer.send(Loan()), Error);
  Producer small = gateway_.producer("q", {.pool_bytes = 1 << 20});
  EXPECT_THAT(error_of([&] { (void)small.loan(2 << 20); }).value().what(), HasSubstr("pool"));
  EXPECT_THROW((void)small.send(finish(producer.loan(8))), Error);
  EXPECT_THROW((void)Producer().loan(8), Error);
  EXPECT_THROW((void)Consumer().receive(), Error);
  const std::string nobody = unique_name();
  EXPECT_THAT(error_of([&] { Gateway::connect(nobody, {.timeout = 10ms}); }).value().what(),
              HasSubstr(nobody));
  put(producer, {1});
}

TEST_P(Clients, LoseNoFirstMessage) {
  for (const Number number : numbers(1, 50)) {
    Producer producer = gateway_.producer("a");
    send(producer, number).detach(0);
  }
  Consumer consumer = gateway_.consumer("a");
  EXPECT_EQ(take(consumer, 50), numbers(1, 50));
}

TEST_P(Clients, WaitForRoomInThePool) {
  constexpr std::size_t most = 600 << 10;
  Producer producer = gateway_.producer("q", {.pool_bytes = 1 << 20});
  Consumer consumer = gateway_.consumer("q");
  Loan first = finish(producer.loan(most));
  EXPECT_TRUE(fails([&] { producer.loan(most, 0, {.timeout = quiet_period}).get(); }, ErrorCode::timeout));
  EXPECT_FALSE(producer.loan(most).wait_for(quiet_period));
  Future<Loan> second = producer.loan(most);
  first = {};
  finish(producer.send(finish(std::move(second))));

  Future<Loan> third = producer.loan(most);
  Message message = next(consumer);
  EXPECT_FALSE(third.wait_for(quiet_period));
  message.ack();
  EXPECT_EQ(finish(std::move(third)).size(), most);
}

TEST_P(Clients, UseThePoolAroundAMessageThatIsHeld) {
  Producer producer = gateway_.producer("q", {.pool_bytes = 1 << 20});
  Consumer consumer = gateway_.consumer("q");
  finish(send(producer, 1, {}, 1000));
  const Message held = next(consumer);
  for (const Number number : numbers(2, 300)) {
    finish(send(producer, number, {}, 16 + number * 7919 % 300'000));
    ASSERT_EQ(take(consumer, 1), Numbers{number});
  }
  EXPECT_EQ(number_in(held), 1);
}

TEST_P(Clients, TimeOutOrWithdrawWithoutLoss) {
  Producer producer = gateway_.producer("q");
  Consumer consumer = gateway_.consumer("q");
  EXPECT_EQ(fates(producer), (Numbers{0, 0, 0}));
  EXPECT_TRUE(fails([&] { consumer.receive({.timeout = quiet_period}).get(); }, ErrorCode::timeout));
  EXPECT_TRUE(gets_nothing(consumer));
  put(producer, {1});
  Message message = next(consumer);
  EXPECT_TRUE(fails([&] { producer.flush({.timeout = quiet_period}).get(); }, ErrorCode::timeout));
  Future<Fates> flushed = producer.flush();
  put(producer, {2});
  message.ack();
  EXPECT_EQ(finish(std::move(flushed)).acknowledged, 1);
}

TEST_P(Clients, CloseWithABacklogAndSayWhatWasUnsent) {
  Producer producer = gateway_.producer("q");
  const PendingSends sends(producer, numbers(1, 39));
  EXPECT_TRUE(sends.settle_at(16));
  Future<void> last = send(producer, 40);
  EXPECT_THAT(error_of([&] { producer.close({.timeout = quiet_period}); }).value().what(), HasSubstr("24"));
  EXPECT_THROW(finish(std::move(last)), Error);
  EXPECT_THROW(put(producer, {41}), Error);
  Consumer consumer = gateway_.consumer("q");
  EXPECT_EQ(take(consumer, 16), numbers(1, 16));
  EXPECT_TRUE(gets_nothing(consumer));
}

TEST_P(Clients, ChainContinuations) {
  Producer producer = gateway_.producer("q");
  Consumer consumer = gateway_.consumer("q");
  Future<Number> got = consumer.receive().then([](Message message) {
    const Number size = message.size();
    message.ack();
    return size;
  });
  Future<Fates> flushed =
      producer.loan(48).then([&](Loan loan) { return producer.send(std::move(loan)); }).then([&] {
        return producer.flush().get();
      });
  EXPECT_EQ(finish(std::move(got)), 48);
  EXPECT_EQ(finish(std::move(flushed)).acknowledged, 1);
}

Future<Number> forward(Consumer from, Producer to) {
  for (;;) {
    Message message = co_await from.receive();
    if (message.end_of_stream()) break;
    Loan loan = co_await to.loan(message.size());
    std::ranges::copy(message, loan.begin());
    co_await to.send(std::move(loan));
    message.ack();
  }
  co_await to.end();
  co_return (co_await to.flush()).acknowledged;
}

TEST_P(Clients, RunAsCoroutines) {
  Future<Number> forwarded = forward(gateway_.consumer("a"), gateway_.producer("q"));
  Producer producer = gateway_.producer("in");
  put(producer, numbers(1, 100));
  finish(producer.end());
  Consumer consumer = gateway_.consumer("q");
  EXPECT_EQ(take_until_end(consumer), numbers(1, 100));
  EXPECT_EQ(finish(std::move(forwarded)), 100);
}

TEST_P(Clients, ServeManyThreadsAtOnce) {
  constexpr Number each = 3000;
  Producer producer = gateway_.producer("q");
  Consumer consumer = gateway_.consumer("q");
  std::array<Numbers, 3> got;
  in_threads(6, [&](int role) {
    if (role < 3) got.at(role) = take(consumer, each);
    if (role >= 3) stream(producer, (role - 3) * each + 1, (role - 2) * each);
  });
  Numbers all;
  for (const Numbers& part : got) all.insert(all.end(), part.begin(), part.end());
  EXPECT_EQ(sorted(all), numbers(1, 3 * each));
  EXPECT_EQ(fates(producer), (Numbers{3 * each, 0, 0}));
}

TEST_P(Clients, ShowInTheStatus) {
  Producer producer = gateway_.producer("q");
  Consumer consumer = gateway_.consumer("q", {.prefetch = 3});
  const PendingSends sends(producer, numbers(1, 20));
  ASSERT_TRUE(sends.settle_at(19));
  const Status status(gateway_);
  EXPECT_EQ(status.name, gateway_.server.name());
  EXPECT_EQ(status.pid, getpid());
  ASSERT_EQ(status.clients.size(), 2);
  for (const ClientStatus& client : status.clients) {
    EXPECT_EQ(client.queue, "q");
    EXPECT_EQ(client.pid, getpid());
    if (client.kind == "consumer") {
      EXPECT_EQ(client.holds, 3);
    } else {
      EXPECT_THAT(client.blocked_by, HasSubstr("holds 3 unacknowledged"));
    }
  }
  take(consumer, 20);
}

}  // namespace
}  // namespace troupe::test
