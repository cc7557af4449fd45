// Connections that are reset, and networks that split.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <random>
#include <thread>

#include "tests/support/cases.hpp"
#include "tests/support/hosts.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

/// Resets each of this process's TCP connections with this probability, and returns how many it reset. The
/// kernel discards their unsent and undelivered data.
int reset_connections(std::mt19937& random, double chance) {
  int count = 0;
  for (int descriptor = 3; descriptor < 200; ++descriptor) {
    sockaddr_storage peer{};
    socklen_t length = sizeof peer;
    if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &length) != 0) continue;
    if (peer.ss_family == AF_UNIX || !std::bernoulli_distribution(chance)(random)) continue;
    const sockaddr nowhere{.sa_family = AF_UNSPEC};
    if (connect(descriptor, &nowhere, sizeof nowhere) == 0) ++count;
  }
  return count;
}

class Resets : public testing::TestWithParam<const char*> {
 protected:
  ScopedVariable transport_{"TROUPE_TRANSPORT", "tcp"};
  ScopedVariable dispatch_{"TROUPE_DISPATCH", GetParam()};
  ScopedVariable timeout_{"TROUPE_TIMEOUT", "30"};
  std::shared_ptr<std::atomic<int>> count_ = make_shared_with_children<std::atomic<int>>();
};

TEST_P(Resets, GoUnnoticedByCollectivesAndMessages) {
  std::vector<Process> job = start_job(4, [&](Communicator& world) {
    // Limit the bursts of resets in each round. If the clock alone paced them, they would interrupt every
    // handshake on a slow machine.
    std::atomic<int> bursts_left = 0;
    std::jthread storm([&, rank = world.rank()](const std::stop_token& stop) {
      std::mt19937 random(rank + 4 * GTEST_FLAG_GET(random_seed));
      while (!stop.stop_requested()) {
        std::this_thread::sleep_for(1us * (random() % 40'000));
        if (bursts_left-- > 0) *count_ += reset_connections(random, 0.2);
      }
    });
    std::vector<int> resets(1);
    for (int seed = 0; seed < 60 || resets[0] < 300; ++seed) {
      bursts_left = 3;
      ASSERT_TRUE(run_case(random_case(seed, world, false, 1U << 20), world));
      std::vector<int> sent(1 + seed * 7919 % 100'000);
      std::vector<int> got(sent.size());
      std::iota(sent.begin(), sent.end(), seed);
      world.batch({Send{sent, (world.rank() + 1) % 4}, Recv{got, (world.rank() + 3) % 4}}).get();
      ASSERT_EQ(got, sent);
      resets[0] = *count_;
      world.all_reduce(resets, resets, ReduceOp::min).get();
    }
    storm = {};
    world.barrier().get();
    world.close();
  });
  expect_all_passed(job);
}

TEST_P(Resets, LoseNoNoticeAndHideNoDeath) {
  std::vector<Process> job = start_job(2, [&](Communicator& world) {
    expect_working(world);
    std::mt19937 random(GTEST_FLAG_GET(random_seed));
    Communicator other = world.split(0, 0).get();
    std::vector<int> room(1);
    if (world.rank() == 0) {
      EXPECT_TRUE(blames([&] { other.recv(room, 1).get(); }, aborted, 1));
      expect_working(world);
      *count_ = 1;
      EXPECT_TRUE(blames([&] { world.recv(room, 1).get(); }, peer_lost, 1));
      return;
    }
    EXPECT_GT(reset_connections(random, 1), 0);
    other.abort();
    expect_working(world);
    // Wait until rank 0 has received this rank's part of the all-reduce.
    ASSERT_TRUE(eventually([&] { return *count_ == 1; }));
    reset_connections(random, 1);
    _exit(HasFailure() ? 1 : 0);
  });
  expect_all_passed(job);
}

INSTANTIATE_TEST_SUITE_P(In, Resets, testing::Values("direct", "mailbox"),
                         [](const auto& info) { return std::string(info.param); });

class Network : public HostsTest {
 protected:
  struct SharedProgress {
    std::atomic<int> ready;
    std::atomic<int> went_on;
    std::atomic<int> stopped;
    std::atomic<bool> healed;
  };

  /// Cuts one host off until every rank has tried to shrink. With `late`, the network heals once the other
  /// hosts' ranks have tried.
  void partition(int count, int cut, bool late, const std::vector<int>& winners) {
    progress_ = make_shared_with_children<SharedProgress>();
    const auto decided = [&] { return progress_->went_on + progress_->stopped; };
    const auto body = [&](int rank) {
      Communicator world = Communicator::from_env();
      std::vector<int> room(1);
      Future<Received> never_sent = world.recv(room, any_source);
      expect_working(world);
      ++progress_->ready;
      EXPECT_TRUE(fails([&] { never_sent.get(); }, peer_silent));
      if (late && rank / 2 == cut) {
        ASSERT_TRUE(eventually([&] { return progress_->healed.load(); }));
      }
      if (std::ranges::count(winners, rank) > 0) {
        world = world.shrink().get();
        EXPECT_EQ(world.lineage().old_ranks, winners);
        expect_working(world);
        ++progress_->went_on;
      } else {
        EXPECT_TRUE(fails([&] { world.shrink().get(); }, peer_silent, "shrink: "));
        ++progress_->stopped;
      }
      ASSERT_TRUE(eventually([&] { return decided() == 2 * count; }));
    };
    run(hosts(count), body, [&](std::vector<Process>& ranks) {
      const std::string port = "ip link set host" + std::to_string(cut);
      ASSERT_TRUE(eventually([&] { return progress_->ready == 2 * count; }));
      ASSERT_TRUE(shell(port + " nomaster"));
      EXPECT_TRUE(eventually([&] { return decided() == 2 * count - (late ? 2 : 0); }));
      ASSERT_TRUE(shell(port + " master switch"));
      progress_->healed = true;
      expect_all_passed(ranks);
    });
  }

  std::shared_ptr<SharedProgress> progress_ = make_shared_with_children<SharedProgress>();
  ScopedVariable peer_timeout_{"TROUPE_PEER_TIMEOUT", "2"};
};

TEST_F(Network, ThatSplitsLetsTheLargerSideAloneGoOn) { partition(3, 0, false, {2, 3, 4, 5}); }
TEST_F(Network, ThatSplitsInHalvesLetsRankZerosGoOn) { partition(2, 1, false, {0, 1}); }
TEST_F(Network, ThatHealsDoesNotLetTheSmallerSideGoOnAfterwards) { partition(3, 0, true, {2, 3, 4, 5}); }

// The smaller side's ranks find the old job's connections reset, and were never told of the shrink.
TEST_F(Network, ThatHealsAfterTheLargerSideHasGrownDoesNotLetTheSmallerGoOnEither) {
  const auto body = [&](int rank) {
    const auto stay = [&](Communicator grown) {
      expect_working(grown);
      ++progress_->went_on;
      ASSERT_TRUE(eventually([&] { return progress_->stopped == 2; }));
    };
    std::optional<Process> newcomer;
    if (rank == 1) {
      newcomer.emplace([&] {
        ASSERT_TRUE(eventually([&] { return progress_->ready == 6; }));
        stay(Communicator::from_running_job());
      });
    }
    Communicator world = Communicator::from_env();
    expect_working(world);
    ++progress_->ready;
    std::vector<int> room(1);
    EXPECT_TRUE(fails([&] { world.recv(room, any_source).get(); }, peer_silent));
    if (rank < 4) {
      world = world.shrink().get();
      world = world.grow(1).get();
      stay(std::move(world));
    } else {
      ASSERT_TRUE(eventually([&] { return progress_->healed.load(); }));
      EXPECT_TRUE(fails([&] { world.shrink().get(); }, peer_silent, "shrink: rank"));
      ++progress_->stopped;
    }
    EXPECT_TRUE(!newcomer || newcomer->passed());
  };
  // Make the kernel drop a closed connection soon if its last data cannot be delivered.
  std::vector<Host> forgetful = hosts(3);
  for (Host& host : forgetful) host.setup = "echo 1 >/proc/sys/net/ipv4/tcp_orphan_retries";
  run(forgetful, body, [&](std::vector<Process>& ranks) {
    ASSERT_TRUE(eventually([&] { return progress_->ready == 6; }));
    ASSERT_TRUE(shell("ip link set host2 nomaster"));
    EXPECT_TRUE(eventually([&] { return progress_->went_on == 5; }));
    EXPECT_TRUE(eventually([] {
      return shell("! for i in 0 1; do ip netns exec host$i ss -Htn dst 192.0.2.3; done | grep -q .");
    }));
    ASSERT_TRUE(shell("ip link set host2 master switch"));
    progress_->healed = true;
    expect_all_passed(ranks);
  });
}

TEST_F(Network, LosesAHostsFirstRankInTheFirstHierarchicalCallAndTakesInAnother) {
  constexpr int victim = 2;
  const auto start_sum = [](Communicator& world, std::vector<float>& values) {
    values.assign(4U << 20, 1);
    return world.all_reduce(values, values, ReduceOp::sum, {.algorithm = "sequence(ring,ring)"});
  };
  run(hosts(3), [&](int rank) {
    std::vector<float> values;
    Communicator world;
    if (rank == victim) {
      Process first([&] {
        Communicator doomed = Communicator::from_env();
        // Wait, so that this rank dies after the others have joined, and not while they are joining.
        ASSERT_TRUE(eventually([&] { return progress_->ready == 5; }));
        const Future<void> sum = start_sum(doomed, values);
        _exit(0);
      });
      ASSERT_TRUE(first.passed());
      world = Communicator::from_running_job();
    } else {
      world = Communicator::from_env();
      ++progress_->ready;
      EXPECT_TRUE(blames([&] { start_sum(world, values).get(); }, peer_lost, victim));
      world = world.shrink().get();
      world = world.grow(1).get();
    }
    start_sum(world, values).get();
    EXPECT_EQ(std::ranges::count(values, 6), values.size());
    world.close();
  });
}

}  // namespace
}  // namespace troupe::test
