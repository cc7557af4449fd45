// Jobs over RDMA, with a process for each rank. These tests change the machine's network, so they run only in
// the emulated guest.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>

#include "tests/support/cases.hpp"
#include "tests/transport/verbs/guest_job.hpp"

namespace troupe::test {
namespace {

using testing::HasSubstr;
using testing::Not;

void limit_pinned_memory(rlim_t bytes) {
  const rlimit limit{bytes, bytes};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  // With CAP_IPC_LOCK the limit would not apply.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  ASSERT_EQ(syscall(SYS_capset, &header, none.data()), 0);
}

void sum_in_a_window(Communicator& world, std::size_t count) {
  Window<int> window = world.allocate<int>(count).get();
  std::ranges::fill(window, world.rank() + 1);
  world.all_reduce(window, window, ReduceOp::sum).get();
  EXPECT_EQ(std::ranges::count(window, world.size() * (world.size() + 1) / 2), count);
}

/// A second Soft-RoCE device, rxe1, on an interface that leads nowhere.
struct SecondDevice {
  explicit SecondDevice(const std::string& addresses) {
    EXPECT_TRUE(
        shell("ip link add spare type dummy; ip link set spare up; rdma link add rxe1 type rxe netdev "
              "spare; for each in " +
              addresses + "; do ip address add $each/32 dev spare; done"));
  }
  ~SecondDevice() { EXPECT_TRUE(shell("rdma link delete rxe1; ip link delete spare")); }
};

class RdmaJobs : public testing::Test {
 protected:
  using Preparation = std::function<void(int)>;

  void SetUp() override { ASSERT_TRUE(std::filesystem::exists("/run/guest/main")) << "run this by verbs.sh"; }

  /// Runs `prepare` in each rank's process before it joins, and gives each rank's log.
  static std::vector<std::string> run(int size, const char* transports, const Preparation& prepare,
                                      const RankBody& body = work, const std::string& root = unique_root()) {
    return GuestJob(size, transports, prepare, body, root).finish();
  }

  static void as_it_is(int /*rank*/) {}

  static void work(Communicator& world) {
    expect_working(world);
    world.close();
  }

  /// If TCP is allowed, the job works and a rank warns once. If not, every rank fails, and one of them names
  /// the cause.
  static void expect_fall_back_only_to_tcp(const Preparation& prepare, const std::string& cause) {
    const std::vector<std::string> logs = run(2, "verbs,tcp", prepare, [](Communicator& world) {
      Communicator twin = world.split(0, 0).get();
      work(twin);
      work(world);
    });
    EXPECT_THAT(logs[0] + logs[1], testing::ContainsRegex("warning: not using verbs[^\n]*" + cause));
    for (const std::string& log : logs) {
      EXPECT_LE(occurrences(log, "warning: not using verbs"), 1) << log;
      EXPECT_THAT(log, HasSubstr("tag 1) uses tcp"));
      EXPECT_THAT(log, Not(HasSubstr("uses verbs")));
    }

    const std::string root = unique_root();
    const auto named = make_shared_with_children<std::atomic<int>>();
    std::vector<Process> job;
    for (const int rank : {0, 1}) {
      job.emplace_back([&] {
        become_rank(rank, 2, root);
        setenv("TROUPE_LOG", "off", 1);
        prepare(rank);
        const std::optional<Error> error = error_of([] {
          Communicator world = Communicator::from_env({.timeout = hang_limit, .transport = "verbs"});
          work(world);
        });
        ASSERT_TRUE(error);
        std::printf("rank %d: %s\n", rank, error->what());
        if (testing::Value(error->what(), testing::ContainsRegex(cause))) ++*named;
      });
    }
    expect_all_passed(job);
    EXPECT_GT(*named, 0);
  }

 private:
  ScopedVariable log_{"TROUPE_LOG", "info"};
  ScopedVariable secret_{"TROUPE_SECRET", "test"};
};

TEST_F(RdmaJobs, SendTheirDataThroughTheDeviceByItsRoutableGid) {
  constexpr std::size_t bytes = 4U << 20;
  constexpr std::size_t mtu = 1024;
  const std::uint64_t sent_before = packets("sent_pkts");
  const std::uint64_t received_before = packets("rcvd_pkts");
  const std::vector<std::string> logs = run(2, "verbs,tcp", as_it_is, [](Communicator& world) {
    EXPECT_TRUE(run_case({.ranks = 2, .count = bytes / sizeof(float)}, world));
    world.close();
  });
  const std::uint64_t sent = packets("sent_pkts") - sent_before;
  const std::uint64_t received = packets("rcvd_pkts") - received_before;
  std::cout << sent << " packets sent and " << received << " received, for " << 2 * bytes << " bytes\n";
  EXPECT_GE(std::min(sent, received), 2 * bytes / mtu);
  for (const std::string& log : logs) {
    EXPECT_THAT(log, HasSubstr("from rxe0:1, GID 1 (RoCE v2, 192.0.2.1)"));
    EXPECT_THAT(log, Not(HasSubstr("warning")));
  }
}

TEST_F(RdmaJobs, MixSharedMemoryWithinHostsAndRdmaBetweenThem) {
  ASSERT_TRUE(
      shell("ip netns add right; ip link add wire type veth peer name wire netns right; "
            "ip address add 203.0.113.1/24 dev wire; ip link set wire up; ip -n right link set lo up; "
            "ip -n right address add 203.0.113.2/24 dev wire; ip -n right link set wire up"));
  const auto move_in = [](int rank) {
    if (rank < 2) return;
    ASSERT_EQ(setns(open("/run/netns/right", O_RDONLY | O_CLOEXEC), CLONE_NEWNET), 0);
  };
  const auto body = [](Communicator& world) {
    EXPECT_TRUE(run_case({.ranks = 4, .kind = Kind::all_to_all, .count = 100'000}, world));
    sum_in_a_window(world, 300'001);
    for (int seed = 0; seed < 40; ++seed)
      EXPECT_TRUE(run_case(random_case(seed, world, false, 256U << 10), world));
    world.close();
  };
  const std::uint64_t before = packets("sent_pkts");
  const std::vector<std::string> logs = run(4, "shm,verbs,tcp", move_in, body, "203.0.113.1:29400");
  EXPECT_GT(packets("sent_pkts") - before, 8 * 400'000 / 1024);
  for (int rank = 0; rank < 4; ++rank) {
    for (int peer = 0; peer < 4; ++peer) {
      const std::string used = peer / 2 == rank / 2 ? "shm" : "verbs";
      if (peer == rank) continue;
      EXPECT_THAT(logs[rank], HasSubstr("to rank " + std::to_string(peer) + ", tag 1) uses " + used));
    }
  }
  EXPECT_TRUE(shell("ip link delete wire; ip netns delete right"));
}

TEST_F(RdmaJobs, FindGidsPastAHoleAndAtADifferentIndexOnEachRank) {
  const SecondDevice device("198.51.100.1 198.51.100.2 198.51.100.3");
  const std::string table = "/sys/class/infiniband/rxe1/ports/1/gids/";
  ASSERT_TRUE(eventually([&] { return contents(table + "3").ends_with("6403\n"); }));
  ASSERT_TRUE(shell("ip address delete 198.51.100.1/32 dev spare"));
  ASSERT_TRUE(eventually([&] { return !contents(table + "1").ends_with("6401\n"); }));
  const ScopedVariable chosen("TROUPE_VERBS_DEVICE", "rxe1:1");
  const auto pin_one = [](int rank) { setenv("TROUPE_VERBS_GID_INDEX", rank == 0 ? "3" : "2", 1); };
  const std::vector<std::string> pinned = run(2, "verbs", pin_one);
  EXPECT_THAT(pinned[0], HasSubstr("rxe1:1, GID 3"));
  EXPECT_THAT(pinned[1], HasSubstr("rxe1:1, GID 2"));
  EXPECT_THAT(pinned[0] + pinned[1], Not(HasSubstr("uses tcp")));
  EXPECT_GT(packets("sent_pkts", "rxe1"), 0);
}

TEST_F(RdmaJobs, FallBackWhenTheirDevicesCannotReachEachOther) {
  const SecondDevice device("198.51.100.1");
  const auto apart = [](int rank) { setenv("TROUPE_VERBS_DEVICE", rank == 0 ? "rxe0" : "rxe1", 1); };
  expect_fall_back_only_to_tcp(apart, "no pair of RDMA ports works.*(trial RDMA write|connect a queue pair)");
}

TEST_F(RdmaJobs, FallBackWhenMemoryCannotBePinned) {
  expect_fall_back_only_to_tcp([](int /*rank*/) { limit_pinned_memory(65536); },
                               "register [0-9]+ bytes.*memlock limit is 65536 bytes.*ulimit -l");
}

TEST_F(RdmaJobs, CopyTheDataOfAWindowThatCannotBePinned) {
  const auto limit_one = [](int rank) {
    if (rank == 1) limit_pinned_memory(16U << 20);
  };
  const std::vector<std::string> logs = run(2, "verbs", limit_one, [](Communicator& world) {
    sum_in_a_window(world, 5U << 20);
    world.close();
  });
  EXPECT_THAT(logs[1], testing::ContainsRegex("warning: [^\n]*register 20971520 bytes[^\n]*memlock"));
}

TEST_F(RdmaJobs, FallBackWhenASettingNamesNoDevice) {
  expect_fall_back_only_to_tcp([](int /*rank*/) { setenv("TROUPE_VERBS_DEVICE", "mlx5_7", 1); },
                               "TROUPE_VERBS_DEVICE names mlx5_7.*rxe0:1");
}

TEST_F(RdmaJobs, UseTcpWithoutAWarningToAHostThatHasNoDevice) {
  const auto hide = [](int rank) {
    if (rank == 0) return;
    ASSERT_EQ(unshare(CLONE_NEWNS), 0);
    ASSERT_TRUE(shell("mount --make-rprivate /; mount -t tmpfs none /dev"));
  };
  const std::vector<std::string> logs = run(2, "verbs,tcp", hide);
  EXPECT_THAT(logs[0] + logs[1], HasSubstr("no RDMA device"));
  EXPECT_THAT(logs[0] + logs[1], Not(HasSubstr("warning")));
  EXPECT_THAT(logs[0], HasSubstr("tag 1) uses tcp"));
}

}  // namespace
}  // namespace troupe::test
