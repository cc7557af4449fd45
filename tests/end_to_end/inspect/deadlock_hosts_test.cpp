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
  std::vector<Host> slow = hosts(2);
  for (Host& host : slow) {
    host.ranks = 1;
    host.setup = "tc qdisc add dev wire root tbf rate 16mbit burst 32k latency 50ms";
  }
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

}  // namespace
}  // namespace troupe::test
