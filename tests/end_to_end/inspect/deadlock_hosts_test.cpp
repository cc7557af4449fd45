// Deadlocks between hosts, and slow transfers that only look like them.
#include <gmock/gmock.h>

#include <cstdio>
#include <fstream>
#include <sstream>

#include "tests/support/hosts.hpp"

namespace troupe::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class DeadlockOnHosts : public HostsTest {
 protected:
  /// Sends the calling rank's log to a file, which `logged` reads. The file is on the hosts' private /run.
  static void capture_log(int rank) { ASSERT_NE(std::freopen(log_path(rank).c_str(), "w", stderr), nullptr); }

  static std::string logged(int rank) {
    std::fflush(stderr);
    std::ostringstream text;
    text << std::ifstream(log_path(rank)).rdbuf();
    return text.str();
  }

  /// Two hosts of one rank each, which send at `rate`, in tc's syntax.
  std::vector<Host> slow_hosts(const std::string& rate) {
    std::vector<Host> slow = hosts(2);
    for (Host& host : slow) {
      host.ranks = 1;
      host.setup = "tc qdisc add dev wire root tbf rate " + rate + " burst 32k latency 50ms";
    }
    return slow;
  }

 private:
  static std::string log_path(int rank) { return "/run/log-" + std::to_string(rank); }

  ScopedVariable peer_timeout_{"TROUPE_PEER_TIMEOUT", "2"};
};

TEST_F(DeadlockOnHosts, IsLoggedByItsLowestRankAndCanStillEnd) {
  run(hosts(3), [](int rank) {
    capture_log(rank);
    Communicator world = Communicator::from_env();
    if (rank % 2 == 1) {
      std::vector<int> received(1);
      const std::vector<int> sent{rank};
      Future<Received> receive = world.recv(received, (rank + 4) % 6, rank);
      EXPECT_TRUE(rank == 1 ? eventually([] { return !logged(1).empty(); }) : receive.wait_for(hang_limit));
      world.send(sent, (rank + 2) % 6, (rank + 2) % 6).get();
      EXPECT_EQ(receive.get().source, (rank + 4) % 6);
    }
    world.barrier().get();
    if (rank == 1) {
      EXPECT_THAT(logged(rank), HasSubstr("deadlock: rank 1 waits in recv from rank 5 (1 int32, tag 1); "
                                          "rank 3 waits in recv from rank 1 (1 int32, tag 3); "
                                          "rank 5 waits in recv from rank 3 (1 int32, tag 5)."));
    } else {
      EXPECT_EQ(logged(rank), "");
    }
    world.close();
  });
}

TEST_F(DeadlockOnHosts, IsNotSeenInTransfersThatOutlastThePeerTimeout) {
  const std::vector<Host> slow = slow_hosts("16mbit");
  if (!can_make(slow[0])) GTEST_SKIP() << "this machine cannot shape traffic";
  run(slow, [](int rank) {
    capture_log(rank);
    Communicator world = Communicator::from_env();
    // Each call takes 4 s or more.
    std::vector<float> data(2'000'000);
    if (rank == 0) world.send(data, 1, 5).get();
    if (rank == 1) world.recv(data, any_source, 5).get();
    // The send has finished into buffers while its data is still on the way.
    int reply = 0;
    rank == 0 ? void(world.recv(reply, 1).get()) : world.send(reply, 0).get();
    world.all_reduce(data, data, ReduceOp::sum).get();
    world.close();
    EXPECT_THAT(logged(rank), Not(HasSubstr("deadlock")));
  });
}

TEST_F(DeadlockOnHosts, IsNotSeenWhileTheDataOfFinishedCallsIsOnItsWay) {
  const std::vector<Host> slow = slow_hosts("2mbit");
  if (!can_make(slow[0])) GTEST_SKIP() << "this machine cannot shape traffic";
  // Many small slots hold seconds of data, and yet let heartbeats pass between the frames.
  const ScopedVariable platform("TROUPE_PLATFORM", "chunk_bytes=32K,channel_depth=64");
  run(slow, [](int rank) {
    capture_log(rank);
    Communicator world = Communicator::from_env();
    Communicator other = world.split(0, 0).get();
    int word = 0;
    const auto reply = [&] { rank == 0 ? void(world.recv(word, 1).get()) : world.send(word, 0).get(); };

    // The root finishes into buffers, and then waits for a rank that needs 4 s to receive the data.
    std::vector<float> data(250'000);
    world.broadcast(data, 0).get();
    reply();
    EXPECT_EQ(logged(rank), "") << "after the broadcast";

    // The message that rank 1 wants first is 4 s behind the others.
    constexpr int earlier_messages = 30;
    data.resize(8000);
    for (int i = 0; rank == 0 && i < earlier_messages; ++i) world.send(data, 1, 1).get();
    rank == 0 ? world.send(word, 1, 2).get() : void(world.recv(word, 0, 2).get());
    for (int i = 0; rank == 1 && i < earlier_messages; ++i) world.recv(data, 0, 1).get();
    reply();
    EXPECT_EQ(logged(rank), "") << "after the messages";

    // The broadcast is 4 s behind the messages of another communicator.
    for (int i = 0; rank == 0 && i < earlier_messages; ++i) other.send(data, 1, 1).get();
    world.broadcast(data, 0).get();
    for (int i = 0; rank == 1 && i < earlier_messages; ++i) other.recv(data, 0, 1).get();
    reply();
    other.close();
    world.close();
    EXPECT_EQ(logged(rank), "") << "after the other communicator's messages";
  });
}

TEST_F(DeadlockOnHosts, IsLoggedWhileARankOutsideItKeepsSending) {
  run(hosts(2), [](int rank) {
    capture_log(rank);
    Communicator world = Communicator::from_env();
    int word = 0;
    if (rank == 0 || rank == 2) {
      Future<Received> receive = world.recv(word, 2 - rank);
      EXPECT_TRUE(rank == 0 ? eventually([] { return !logged(0).empty(); }) : receive.wait_for(hang_limit));
      world.send(rank, 2 - rank).get();
      receive.get();
    } else if (rank == 3) {
      EXPECT_TRUE(eventually([&] {
        world.send(word, 0).get();
        return !logged(0).empty();
      }));
    }
    world.barrier().get();
    if (rank == 0) {
      EXPECT_THAT(logged(rank), HasSubstr("deadlock: rank 0 waits in recv from rank 2"));
    }
    world.close();
  });
}

}  // namespace
}  // namespace troupe::test
