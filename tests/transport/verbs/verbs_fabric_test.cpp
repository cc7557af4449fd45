// Jobs on two hosts that two RDMA rails join (fabric.sh), while those rails fail. A third network, the
// "wire", carries TCP. These tests change the machine's network, so they run only in the emulated guest.
#include <gmock/gmock.h>
#include <sched.h>

#include <atomic>
#include <thread>

#include "tests/support/cases.hpp"
#include "tests/transport/verbs/guest_job.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr std::size_t elements = 300'000;
constexpr std::size_t full_mtu = 4096;

bool fabric(const std::string& command) { return shell("./fabric.sh " + command); }

// Rank 0 is on the left host, and the others are on the right one.
void move_to_host(int rank) {
  setenv("TROUPE_VERBS_DEVICE", rank == 0 ? "left0,left1" : "right0,right1", 1);
  if (rank == 0) return;
  ASSERT_EQ(setns(open("/run/netns/right", O_RDONLY | O_CLOEXEC), CLONE_NEWNET), 0);
}

void on_one_rail(int rank) {
  move_to_host(rank);
  setenv("TROUPE_VERBS_DEVICE", rank == 0 ? "left0" : "right0", 1);
}

int value_of(int rank, int round, std::size_t index) {
  return (rank + 1) * (round + static_cast<int>(index % 1009));
}

void fill(std::span<int> data, int rank, int round) {
  for (std::size_t i = 0; i < data.size(); ++i) data[i] = value_of(rank, round, i);
}

// The sum over ranks 0 and 1 is what a rank 2 would have.
constexpr int sum_of_both = 2;

void expect_values(std::span<const int> data, int rank, int round) {
  for (std::size_t i = 0; i < data.size(); ++i)
    ASSERT_EQ(data[i], value_of(rank, round, i)) << "in round " << round;
}

/// What the test and its ranks share.
struct Progress {
  std::atomic<int> rounds = 0;
  std::atomic<bool> stop = false;
};

// Every round has values of its own, so a write that lands late or twice shows as a wrong result.
void work_until_stopped(Communicator& world, Progress& progress) {
  const int rank = world.rank();
  std::vector<int> plain(elements);
  Window<int> window = world.allocate<int>(elements).get();
  Window<int> mailbox = world.allocate<int>(elements).get();
  Channel peer = world.channel(mailbox, 1 - rank).get();
  std::vector<int> stop{0};
  for (int round = 1; stop[0] == 0 && !testing::Test::HasFailure(); ++round) {
    for (const std::span<int> data : {std::span(plain), std::span(window.data(), elements)}) {
      fill(data, rank, round);
      world.all_reduce(data, data, ReduceOp::sum).get();
      expect_values(data, sum_of_both, round);
    }
    fill(window, rank, round);
    peer.put(window, peer.remote()).get();
    world.barrier().get();
    expect_values(mailbox, 1 - rank, round);
    std::ranges::fill(window, 0);
    peer.get(window, peer.remote()).get();
    expect_values(window, rank, round);
    stop[0] = progress.stop ? 1 : 0;
    world.all_reduce(stop, stop, ReduceOp::max).get();
    if (rank == 0) progress.rounds = round;
  }
  world.close();
}

class RdmaFabric : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    ASSERT_TRUE(fabric("up"));
    ASSERT_TRUE(
        shell("ip netns add right; ip link add wire type veth peer name wire netns right; "
              "ip address add 10.9.0.1/24 dev wire; ip link set wire up; ip -n right link set lo up; "
              "ip -n right address add 10.9.0.2/24 dev wire; ip -n right link set wire up"));
  }

  void TearDown() override {
    for (int rank = 0; HasFailure() && rank < 3; ++rank) std::cout << GuestJob::log(rank);
  }

  static GuestJob start(const RankBody& body, const char* transports = "shm,verbs,tcp", int size = 2) {
    return {size, transports, move_to_host, body, "10.9.0.1:29400"};
  }

  GuestJob start_working(const char* transports = "shm,verbs,tcp") {
    GuestJob job = start([this](Communicator& world) { work_until_stopped(world, *progress_); }, transports);
    EXPECT_TRUE(goes_on());
    return job;
  }

  /// Waits for two more rounds, of which the second has started after this call.
  [[nodiscard]] bool goes_on() const {
    const int wanted = progress_->rounds + 2;
    return eventually([&] { return progress_->rounds >= wanted; });
  }

  /// Waits until the device has sent a whole buffer.
  static bool carries_data(const std::string& device) {
    const std::uint64_t wanted = packets("sent_pkts", device) + elements * sizeof(int) / full_mtu;
    return eventually([&] { return packets("sent_pkts", device) >= wanted; });
  }

  /// Returns the logs of both ranks.
  std::string stop(GuestJob& job) {
    progress_->stop = true;
    const std::vector<std::string> logs = job.finish();
    return logs[0] + logs[1];
  }

  std::shared_ptr<Progress> progress_ = make_shared_with_children<Progress>();

 private:
  ScopedVariable log_{"TROUPE_LOG", "info"};
  ScopedVariable secret_{"TROUPE_SECRET", "test"};
};

TEST_F(RdmaFabric, StripesAllCommunicatorsOverOneQueuePairOnEachRail) {
  const std::array<std::string, 4> devices{"left0", "left1", "right0", "right1"};
  std::map<std::string, std::uint64_t> before;
  for (const std::string& device : devices) before[device] = packets("rcvd_pkts", device);
  const std::vector<std::string> logs =
      start([](Communicator& world) {
        expect_working(world);
        EXPECT_TRUE(eventually([] { return occurrences(GuestJob::log(1), "is in use") == 2; }));
        for (int twins = 0; twins < 4; ++twins) {
          Communicator twin = world.split(0, 0).get();
          EXPECT_TRUE(run_case({.ranks = 2, .count = 1U << 20}, twin));
        }
        world.close();
      }).finish();
  // Each rank receives 16 MiB, and each of its devices must take at least a quarter of that.
  for (const std::string& device : devices) {
    const std::uint64_t received = packets("rcvd_pkts", device) - before[device];
    std::cout << device << " received " << received << " packets\n";
    EXPECT_GT(received, (4U << 20) / full_mtu) << device;
  }
  EXPECT_THAT(logs[0], HasSubstr("(left0:1 to right0:1) is in use"));
  EXPECT_THAT(logs[0], HasSubstr("(left1:1 to right1:1) is in use"));
  EXPECT_EQ(occurrences(logs[0], "is in use"), 2);
  EXPECT_THAT(logs[0] + logs[1], Not(HasSubstr("warning")));
}

TEST_F(RdmaFabric, SpreadsTheRanksOfAHostOverItsDevices) {
  const auto work = [](Communicator& world) {
    EXPECT_TRUE(run_case({.ranks = 3, .kind = Kind::all_to_all, .count = 1000}, world));
    world.close();
  };
  const std::vector<std::string> logs = start(work, "shm,verbs,tcp", 3).finish();
  EXPECT_THAT(logs[1], HasSubstr("(right0:1 to left0:1) is in use"));
  EXPECT_THAT(logs[2], HasSubstr("(right1:1 to left1:1) is in use"));
  EXPECT_EQ(occurrences(logs[0], "is in use"), 2);
}

TEST_F(RdmaFabric, GoesOnWhenOnePortAndThenBothGoDownAndReturnsToThem) {
  GuestJob job = start_working();
  ASSERT_TRUE(carries_data("left0") && carries_data("left1"));
  ASSERT_TRUE(fabric("port left0 down"));
  EXPECT_TRUE(goes_on() && carries_data("left1"));
  EXPECT_EQ(occurrences(GuestJob::log(0) + GuestJob::log(1), "warning"), 1);
  ASSERT_TRUE(fabric("port right1 down"));
  EXPECT_TRUE(goes_on());
  ASSERT_TRUE(fabric("port left0 up") && fabric("port right1 up"));
  EXPECT_TRUE(carries_data("left0") && carries_data("left1") && goes_on());
  const std::string logs = stop(job);
  EXPECT_THAT(logs, ContainsRegex("warning: [^\n]*left0:1 to right0:1. is down"));
  EXPECT_THAT(logs, ContainsRegex("warning: [^\n]*left1:1 to right1:1. is down"));
  EXPECT_THAT(logs, HasSubstr("RDMA device left0 reports: port error"));
  EXPECT_EQ(occurrences(logs, "warning"), 2) << logs;
}

TEST_F(RdmaFabric, GoesOnWhenPacketsVanishAndNoPortKnows) {
  GuestJob job = start_working("verbs");
  ASSERT_TRUE(carries_data("left0") && carries_data("left1"));
  ASSERT_TRUE(fabric("cut 1"));
  EXPECT_TRUE(goes_on());
  ASSERT_TRUE(fabric("cut 0"));
  EXPECT_TRUE(goes_on());
  ASSERT_TRUE(fabric("mend 0") && fabric("mend 1"));
  EXPECT_TRUE(carries_data("left0") && carries_data("left1") && goes_on());
  const std::string logs = stop(job);
  EXPECT_EQ(occurrences(logs, "warning"), 2) << logs;
}

TEST_F(RdmaFabric, WaitsOutAnOutageOfEveryNetwork) {
  GuestJob job = start_working();
  ASSERT_TRUE(shell("ip link set wire down") && fabric("cut 0") && fabric("cut 1"));
  EXPECT_TRUE(eventually([] {
    return occurrences(GuestJob::log(0), "RDMA link from rank 0 to rank 1 (left0:1 to right0:1) is down") > 0;
  }));
  const int rounds = progress_->rounds;
  std::this_thread::sleep_for(3s);
  EXPECT_EQ(progress_->rounds, rounds);
  ASSERT_TRUE(shell("ip link set wire up") && fabric("mend 0") && fabric("mend 1"));
  EXPECT_TRUE(goes_on() && carries_data("left0"));
  stop(job);
}

TEST_F(RdmaFabric, OutlastsALongOutageOfTcpAndAShortStopOfARank) {
  const ScopedVariable timeout("TROUPE_PEER_TIMEOUT", "6");
  GuestJob job = start_working();
  job.ranks[1].stop();
  std::this_thread::sleep_for(3s);
  job.ranks[1].resume();
  ASSERT_TRUE(shell("ip link set wire down"));
  std::this_thread::sleep_for(10s);
  EXPECT_TRUE(goes_on());
  ASSERT_TRUE(shell("ip link set wire up"));
  EXPECT_THAT(stop(job), Not(ContainsRegex("RDMA link[^\n]* is down")));
}

TEST_F(RdmaFabric, EndsAJobThatAllowsOnlyRdmaAfterThePeerTimeout) {
  const ScopedVariable timeout("TROUPE_PEER_TIMEOUT", "4");
  const auto named = make_shared_with_children<std::atomic<int>>();
  GuestJob job = start(
      [&](Communicator& world) {
        const std::optional<Error> error = error_of([&] { work_until_stopped(world, *progress_); });
        ASSERT_TRUE(error);
        if (testing::Value(error->what(), HasSubstr("RDMA to it has been down for 4 s"))) ++*named;
      },
      "verbs");
  EXPECT_TRUE(goes_on());
  ASSERT_TRUE(fabric("cut 0") && fabric("cut 1"));
  job.finish();
  EXPECT_GT(*named, 0);
  ASSERT_TRUE(fabric("mend 0") && fabric("mend 1"));
}

TEST_F(RdmaFabric, FindsASmallerMtuOnThePathAtTheStartAndLater) {
  ASSERT_TRUE(fabric("mtu 0 1500"));
  GuestJob job = start_working();
  EXPECT_TRUE(carries_data("left0") && carries_data("left1"));
  EXPECT_THAT(GuestJob::log(0), ContainsRegex("left0:1 to right0:1. is in use[^\n]*MTU of 1024"));
  EXPECT_THAT(GuestJob::log(0), ContainsRegex("left1:1 to right1:1. is in use[^\n]*MTU of 4096"));
  EXPECT_THAT(GuestJob::log(0), ContainsRegex("warning: RDMA from left0:1[^\n]*MTU of 1024"));
  EXPECT_THAT(GuestJob::log(0), Not(HasSubstr("is down")));
  ASSERT_TRUE(fabric("mtu 1 2200"));
  EXPECT_TRUE(eventually([] {
    return testing::Value(GuestJob::log(0), ContainsRegex("left1:1 to right1:1. is in use[^\n]*MTU of 2048"));
  }));
  EXPECT_TRUE(carries_data("left1") && goes_on());
  stop(job);
  ASSERT_TRUE(fabric("mtu 0 4200") && fabric("mtu 1 4200"));
}

TEST_F(RdmaFabric, TriesTheNextPairOnceForAllCommunicators) {
  ASSERT_TRUE(fabric("cut 0"));
  const auto work = [](Communicator& world) {
    for (int twins = 0; twins < 3; ++twins) {
      Communicator twin = world.split(0, 0).get();
      EXPECT_TRUE(run_case({.ranks = 3, .kind = Kind::all_to_all, .count = 1000}, twin));
    }
    world.close();
  };
  const std::vector<std::string> logs = start(work, "shm,verbs,tcp", 3).finish();
  EXPECT_EQ(occurrences(logs[1], "(right0:1 to left0:1) cannot be opened"), 1);
  EXPECT_THAT(logs[1], HasSubstr("(right1:1 to left1:1) is in use"));
  EXPECT_THAT(logs[0] + logs[1], Not(HasSubstr("not using verbs")));
  ASSERT_TRUE(fabric("mend 0"));
}

// Ranks 0 and 3 of six exchange no heartbeats, so they connect only during the outage.
TEST_F(RdmaFabric, BridgesAnOutageAtFirstContactAndWarnsOnceForAPort) {
  const auto stage = make_shared_with_children<std::atomic<int>>();
  const auto work = [&](Communicator& world) {
    std::vector<int> data(elements);
    if (world.rank() == 0) *stage = 1;
    ASSERT_TRUE(eventually([&] { return *stage >= 2; }));
    fill(data, world.rank(), 1);
    // The split makes them neighbours. It goes round a ring, so their first channel is one for heartbeats.
    Communicator pair = world.split(world.rank() % 3, 0, {.algorithm = "ring"}).get();
    if (world.rank() == 0) pair.send(data, 1).get();
    if (world.rank() == 3) {
      pair.recv(data, 0).get();
      expect_values(data, 0, 1);
      *stage = 3;
    }
    ASSERT_TRUE(eventually([&] { return *stage == 4; }));
    world.barrier().get();
    pair.close();
    world.close();
  };
  GuestJob job(6, "verbs", on_one_rail, work, "10.9.0.1:29400");
  ASSERT_TRUE(eventually([&] { return *stage == 1; }) && fabric("port left0 down"));
  *stage = 2;
  EXPECT_TRUE(eventually([&] { return *stage == 3; }));
  ASSERT_TRUE(fabric("port left0 up"));
  EXPECT_TRUE(eventually(
      [] { return occurrences(GuestJob::log(3), "to rank 0 (right0:1 to left0:1) is in use") > 0; }));
  *stage = 4;
  const std::string log = job.finish()[0];
  EXPECT_EQ(occurrences(log, "warning: the RDMA link"), 1);
  EXPECT_THAT(log, HasSubstr("every RDMA port of one of the two hosts is down"));
}

// Ranks 0 and 3 try the rail that is cut first, and the kernel needs seconds to give up on its address.
TEST_F(RdmaFabric, DoesNotHoldHeartbeatsBackDuringASearch) {
  const auto stage = make_shared_with_children<std::atomic<int>>();
  const auto place = [](int rank) {
    move_to_host(rank);
    if (rank % 3 != 0) setenv("TROUPE_VERBS_DEVICE", "right1", 1);
  };
  const auto work = [&](Communicator& world) {
    ++*stage;
    ASSERT_TRUE(eventually([&] { return *stage > world.size(); }));
    Communicator pair = world.split(world.rank() % 3, 0, {.algorithm = "ring"}).get();
    if (world.rank() == 0) {
      EXPECT_THAT(GuestJob::log(0), Not(HasSubstr("cannot be opened")));
    }
    EXPECT_TRUE(run_case({.ranks = 2, .count = 1000}, pair));
    pair.close();
    world.close();
  };
  GuestJob job(6, "verbs", place, work, "10.9.0.1:29400");
  ASSERT_TRUE(eventually([&] { return *stage == 6; }) && fabric("cut 0") &&
              shell("ip neighbour flush dev left0"));
  ++*stage;
  EXPECT_THAT(job.finish()[0], HasSubstr("to rank 3 (left0:1 to right0:1) cannot be opened"));
  ASSERT_TRUE(fabric("mend 0"));
}

TEST_F(RdmaFabric, MovesToAPortThatWasDownBetweenTheJoinAndTheFirstCall) {
  const auto joined = make_shared_with_children<std::atomic<int>>();
  const auto may_start = make_shared_with_children<std::atomic<bool>>();
  const auto work = [&](Communicator& world) {
    ++*joined;
    ASSERT_TRUE(eventually([&] { return may_start->load(); }));
    work_until_stopped(world, *progress_);
  };
  GuestJob job(2, "shm,verbs,tcp", on_one_rail, work, "10.9.0.1:29400");
  ASSERT_TRUE(eventually([&] { return *joined == 2; }) && fabric("port left0 down"));
  *may_start = true;
  EXPECT_TRUE(goes_on());
  ASSERT_TRUE(fabric("port left0 up"));
  EXPECT_TRUE(carries_data("left0") && goes_on());
  EXPECT_THAT(stop(job), ContainsRegex("warning: not using verbs[^\n]*every RDMA port"));
}

/// Runs `troupe check` on both hosts, and returns its report with its exit status at the end.
std::string check_report() {
  EXPECT_TRUE(shell(
      "export WORLD_SIZE=2 TROUPE_ROOT=10.9.0.1:29400 TROUPE_LOG=off; check='" TROUPE_PROGRAM
      " check --json'; "
      "RANK=1 TROUPE_VERBS_DEVICE=right0,right1 ip netns exec right $check & set +e; "
      "RANK=0 TROUPE_VERBS_DEVICE=left0,left1 $check >/run/report; echo status $? >>/run/report; wait $!"));
  return contents("/run/report");
}

TEST_F(RdmaFabric, IsDescribedByTroupeCheck) {
  const std::string sound = check_report();
  for (const char* fact : {R"("transport": "verbs")", "left0:1", "right1:1", R"("mtu": 4096)", "status 0"})
    EXPECT_THAT(sound, HasSubstr(fact));
  for (const char* rail : {"1", "0"}) {
    ASSERT_TRUE(fabric(std::string("cut ") + rail));
    const std::string report = check_report();
    EXPECT_THAT(report, ContainsRegex(std::string("link_down.*left") + rail + ":1 to right.*status 1"));
    EXPECT_THAT(report, Not(HasSubstr(R"("kind": "broken")")));
  }
  ASSERT_TRUE(fabric("mend 0") && fabric("mend 1"));
}

}  // namespace
}  // namespace troupe::test
