// Two hosts with a long round trip between them, over which the windows grow.
#include <unistd.h>

#include "tests/end_to_end/network/traffic.hpp"
#include "tests/support/hosts.hpp"

namespace troupe::test {
namespace {

class Distance : public HostsTest {
 protected:
  void SetUp() override {
    HostsTest::SetUp();
    Host probe = hosts(1)[0];
    probe.setup = "ip tuntap add mode tun";
    if (!IsSkipped() && !can_make(probe)) GTEST_SKIP() << "needs tun devices";
  }

  /// Runs two ranks over the interface `far`, which has a round trip of 30 ms and a rate of 2 Gbit/s.
  static void run_job(const RankBody& body) {
    std::vector<Host> two = hosts(2);
    for (Host& host : two) host.ranks = 1;
    const auto rank_body = [&](int rank) {
      ASSERT_TRUE(
          eventually([] { return shell("ip link set far mtu 60000 txqueuelen 10000 up 2>/dev/null"); }));
      ASSERT_TRUE(shell("ip address add dev far 198.51.100." + std::to_string(rank + 1) + "/24"));
      Communicator world = Communicator::from_env();
      body(world);
      world.barrier().get();
    };
    run(two, rank_body, [](std::vector<Process>& ranks) {
      const Process network([] {
        ASSERT_NE(std::freopen("/dev/null", "w", stdout), nullptr);
        execl(SLOW_SWITCH, "slow_switch", "far", "30", "2000", "host0", "host1", nullptr);
      });
      expect_all_passed(ranks);
    });
  }

 private:
  ScopedVariable interfaces_{"TROUPE_INTERFACES", "far"};
};

TEST_F(Distance, ASenderRunsAheadOfItsReceiverButNotPastTheBudget) {
  static constexpr std::size_t budget = 8 * mib;
  const ScopedVariable memory("TROUPE_NETWORK_MEMORY", std::to_string(budget));
  run_job([](Communicator& world) {
    std::vector<std::vector<std::int64_t>> buffers(3, sequence(8 * mib, world.rank()));
    std::vector<Communicator> groups;
    for (std::size_t count = 0; count < buffers.size(); ++count)
      expect_working(groups.emplace_back(world.split(0, 0).get()));
    std::vector<std::int64_t> warm_up(2 * mib);
    const std::size_t memory_before = proc_field_bytes("/proc/self/status", "RssAnon:");
    world.broadcast(warm_up, 0).get();
    world.barrier().get();

    const std::uint64_t sent_before = bytes_sent_by("far");
    std::vector<Future<void>> calls;
    const auto start_calls = [&] {
      for (std::size_t at = 0; at < groups.size(); ++at)
        calls.push_back(groups[at].broadcast(buffers[at], 0));
    };
    if (world.rank() == 0) start_calls();
    for (int round_trip = 0; round_trip < 20; ++round_trip) world.barrier().get();
    const std::uint64_t ahead = bytes_sent_by("far") - sent_before;
    const std::size_t grown = proc_field_bytes("/proc/self/status", "RssAnon:") - memory_before;
    if (world.rank() == 0) {
      EXPECT_GT(ahead, 2 * mib) << "the window has grown";
      EXPECT_LT(ahead, budget);
    }
    // A sanitizer keeps freed memory aside.
    EXPECT_TRUE(grown < budget || runs_slowly()) << grown;
    world.barrier().get();
    if (world.rank() == 1) start_calls();
    for (Future<void>& call : calls) call.get();
    for (const std::vector<std::int64_t>& buffer : buffers) EXPECT_TRUE(buffer == sequence(8 * mib, 0));
  });
}

}  // namespace
}  // namespace troupe::test
