// The memory, descriptors and disk that a gateway needs for what it holds.
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include <iostream>

#include "tests/api/gateway/children.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {
namespace {

TEST(Bounds, ClosedProducersKeepNoDescriptors) {
  for (const std::string durability : {"crash", "none"}) {
    const std::string name = unique_name();
    Child server =
        gateway_child(name, "'queues': [{'name': 'q', 'depth': 1000, 'durability': '" + durability + "'}]");
    server.start();
    const Gateway gateway = Gateway::connect(name);
    const std::size_t descriptors = server.descriptors();
    for (const Number number : numbers(1, 300)) {
      Producer producer = gateway.producer("q");
      put(producer, {number});
    }
    EXPECT_TRUE(eventually([&] { return server.descriptors() <= descriptors + 1; })) << durability;
    Consumer consumer = gateway.consumer("q");
    EXPECT_EQ(sorted(take(consumer, 300)), numbers(1, 300));
  }
}

TEST(Bounds, DeadLettersKeepNoPool) {
  const std::string name = unique_name();
  Child server = gateway_child(name, "'queues': [{'name': 'q'}]");
  server.start();
  const Gateway gateway = Gateway::connect(name);
  for (int round = 0; round < 3; ++round) {
    Consumer consumer = gateway.consumer("q");
    Producer producer = gateway.producer("q");
    stream(producer, 1, 20, 1 << 20);
    put(producer, {21});
    take(consumer, 20);
    next(consumer).reject();
    EXPECT_EQ(fates(producer), (Numbers{20, 1, 0}));
  }
  EXPECT_TRUE(eventually([&] { return server.shared_bytes() < (1 << 20); }));
  EXPECT_EQ(entity(gateway, "dead-letters").depth, 3);
}

TEST(Bounds, ABacklogOfTenMillionIsStoredRecoveredAndDrainedInFlatMemory) {
  const Number count = runs_slowly() ? 300'000 : 10'000'000;
  const std::string name = unique_name();
  std::deque<Child> runs;
  for (int run = 0; run < 2; ++run)
    runs.push_back(gateway_child(name, "'queues': [{'name': 'q', 'depth': 1000000000}]"));
  const auto expect_small = [](const Child& run) {
    const std::size_t peak = proc_field_bytes(run.proc("status").c_str(), "VmHWM:");
    std::cout << "the gateway's peak was " << (peak >> 20) << " MiB\n";
    // The address sanitizer does not release freed memory.
    if (!runs_slowly()) {
      EXPECT_LT(peak, 200U << 20);
    }
  };
  runs[0].start();
  const Gateway gateway = Gateway::connect(name);
  Producer producer = gateway.producer("q");
  stream(producer, 1, count, 64);
  producer.close();
  expect_small(runs[0]);
  runs[0].kill();
  runs[1].start();
  Consumer consumer = gateway.consumer("q", {.prefetch = 1024});
  for (Number number = 1; number <= count; ++number) {
    Message message = next(consumer);
    ASSERT_EQ(number_in(message), number);
    message.ack();
  }
  expect_small(runs[1]);
}

TEST(Bounds, TransactionsWithNoResultFillAQueue) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'durability': 'none'}]");
  Producer producer = gateway.producer("q");
  Number sent = 1;
  Future<void> last = producer.skip(sent);
  for (; sent < 100'000 && (last.ready() || last.wait_for(Seconds(sent < 65'536 ? 30 : 0.2)));
       last = producer.skip(++sent))
    last.get();
  EXPECT_LT(sent, 70'000);
  EXPECT_THAT(entity(gateway, "q").blocked_by, HasSubstr("no consumer"));
  Consumer consumer = gateway.consumer("q");
  EXPECT_TRUE(gets_nothing(consumer));
  finish(std::move(last));
}

TEST(Bounds, ConsumersMakeRoomOnADiskThatSomethingElseHasFilled) {
  const Folder folder;
  const std::string disk = folder.path("disk");
  std::filesystem::create_directory(disk);
  if (!Process([] { _exit(unshare(CLONE_NEWNS) == 0 ? 0 : 1); }).passed())
    GTEST_SKIP() << "it may not mount a small disk";
  EXPECT_TRUE(Process([&] {
                ASSERT_EQ(unshare(CLONE_NEWNS), 0);
                ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
                ASSERT_EQ(mount("tmpfs", disk.c_str(), "tmpfs", 0, "size=8m"), 0);
                const LocalGateway gateway("'state': '" + disk +
                                           "/state', 'queues': [{'name': 'q'}, {'name': 'other'}]");
                Producer backlog = gateway.producer("q");
                stream(backlog, 1, 50, 100'000);
                finish(backlog.end());
                std::ofstream(disk + "/filler") << std::string(8 << 20, 'x');
                Producer waiting = gateway.producer("other");
                put(waiting, {1});
                ASSERT_TRUE(eventually([&] { return !Status(gateway).disk_error.empty(); }));
                Consumer consumer = gateway.consumer("q");
                EXPECT_EQ(take_until_end(consumer), numbers(1, 50));
                consumer.close();
                finish(waiting.sync());
              }).passed());
}

// A limit on the size of files stands in for a full disk.
TEST(Bounds, AFullDiskMakesProducersWaitAndShowsInTheStatus) {
  const std::string name = unique_name();
  Child server = gateway_child(name, "'queues': [{'name': 'q', 'depth': 100000}]");
  server.start();
  const rlimit limit{2 << 20, RLIM_INFINITY};
  ASSERT_EQ(prlimit(server.pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  const Gateway gateway = Gateway::connect(name);
  Producer producer = gateway.producer("q");
  stream(producer, 1, 3, 1 << 20);
  ASSERT_TRUE(eventually([&] { return !Status(gateway).disk_error.empty(); }));
  const PendingSends sends(producer, numbers(4, 10));
  EXPECT_TRUE(sends.settle_at(0));
  EXPECT_THAT(Status(gateway).clients.at(0).blocked_by, HasSubstr("cannot store"));
  EXPECT_TRUE(
      fails([&] { producer.sync({.timeout = quiet_period}).get(); }, ErrorCode::timeout, "timed out"));

  const rlimit none{RLIM_INFINITY, RLIM_INFINITY};
  ASSERT_EQ(prlimit(server.pid(), RLIMIT_FSIZE, &none, nullptr), 0);
  finish(producer.sync());
  EXPECT_EQ(Status(gateway).disk_error, "");
  Consumer consumer = gateway.consumer("q");
  EXPECT_EQ(take(consumer, 10), numbers(1, 10));
}

}  // namespace
}  // namespace troupe::test
