// Whatever a firewall does to a job's packets, at most one group of its ranks may continue after a shrink.
#include <atomic>
#include <bit>
#include <iostream>
#include <random>
#include <set>

#include "tests/support/hosts.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

constexpr const char* pass = "accept";
constexpr const char* drop = "drop";
constexpr const char* reset = "meta l4proto tcp reject with tcp reset";
constexpr const char* unreachable = "reject";

/// What one host's firewall does with the packets that come from the other hosts, and that go to them.
struct Firewall {
  int host;
  std::string inward;
  std::string outward;
};

class Partitions : public HostsTest {
 protected:
  struct SharedProgress {
    std::atomic<int> ready;
    std::atomic<int> decided;
    /// For each rank that continued, the members of its new communicator, one bit for each rank.
    std::array<std::atomic<unsigned>, 8> groups;
  };

  void SetUp() override {
    HostsTest::SetUp();
    if (!IsSkipped() && !shell("command -v nft >/dev/null")) GTEST_SKIP() << "needs nftables";
  }

  static bool put_up(const Firewall& firewall) {
    // A firewall's own resets and refusals must get out.
    const std::string rules = "table inet cut { chain in { type filter hook input priority 0; iifname wire " +
                              firewall.inward + "; }; chain out { type filter hook output priority 0; " +
                              "tcp flags rst accept; meta l4proto icmp accept; oifname wire " +
                              firewall.outward + "; }; }";
    return shell("ip netns exec host" + std::to_string(firewall.host) + " nft '" + rules + "'");
  }

  /// Makes every rank on `count` hosts shrink after `fault` has run, and returns the groups that continued.
  /// With `stay`, every rank stays alive until all have finished their shrink.
  std::set<unsigned> groups_after(int count, bool stay,
                                  const std::function<unsigned(std::vector<Process>&)>& fault) {
    const auto progress = make_shared_with_children<SharedProgress>();
    const auto body = [&](int rank) {
      Communicator world = Communicator::from_env();
      expect_working(world);
      error_of([&] { world.barrier().get(); });
      ++progress->ready;
      std::vector<int> room(1);
      EXPECT_TRUE(error_of([&] { world.recv(room, any_source).get(); }));
      const std::optional<Error> error = error_of([&] {
        world = world.shrink().get();
        for (const int old : world.lineage().old_ranks) progress->groups.at(rank) |= 1U << old;
        expect_working(world);
      });
      EXPECT_TRUE(!error || error->code() == peer_silent) << error->what();
      ++progress->decided;
      ASSERT_TRUE(!stay || eventually([&] { return progress->decided == 2 * count; }));
    };
    run(hosts(count), body, [&](std::vector<Process>& ranks) {
      ASSERT_TRUE(eventually([&] { return progress->ready == 2 * count; }));
      const unsigned killed = fault(ranks);
      progress->decided += std::popcount(killed);
      for (int rank = 0; rank < 2 * count; ++rank)
        EXPECT_TRUE((killed >> rank & 1) != 0 || ranks[rank].passed());
    });
    std::set<unsigned> groups(progress->groups.begin(), progress->groups.end());
    groups.erase(0);
    return groups;
  }

  std::set<unsigned> groups_after(int count, const Firewall& firewall, bool stay = true) {
    return groups_after(count, stay, [&](std::vector<Process>& /*ranks*/) {
      EXPECT_TRUE(put_up(firewall));
      return 0U;
    });
  }

  std::set<unsigned> groups_after_killing(int count, unsigned victims) {
    return groups_after(count, true, [&](std::vector<Process>& ranks) {
      const auto each_victim = [&](void (Process::*deed)()) {
        for (int rank = 0; rank < 2 * count; ++rank) {
          if ((victims >> rank & 1) != 0) (ranks[rank].*deed)();
        }
      };
      // Stop all the victims before killing any, so that none takes part in the shrink.
      each_victim(&Process::stop);
      each_victim(&Process::kill);
      return victims;
    });
  }

 private:
  ScopedVariable peer_timeout_{"TROUPE_PEER_TIMEOUT", "2"};
  ScopedVariable quiet_{"TROUPE_LOG", "off"};
};

using Groups = std::set<unsigned>;

TEST_F(Partitions, WithResetsLetOnlyRankZerosHalfGoOn) {
  EXPECT_EQ(groups_after(2, {0, reset, reset}), Groups{0b0011});
  EXPECT_EQ(groups_after(2, {1, reset, drop}), Groups{0b0011});
}

TEST_F(Partitions, WithResetsLetOnlyTheLargerSideGoOn) {
  EXPECT_EQ(groups_after(3, {0, reset, reset}), Groups{0b111100});
}

// To try more firewalls, pass --gtest_repeat, with --gtest_shuffle for a new seed each time.
TEST_F(Partitions, OfAnyKindNeverLetTwoSidesGoOn) {
  std::mt19937 random(testing::UnitTest::GetInstance()->random_seed() * (GTEST_FLAG_GET(shuffle) ? 1 : 0));
  const std::array kinds{pass, drop, reset, unreachable};
  for (int round = 0; round < 5; ++round) {
    const int count = 2 + static_cast<int>(random() % 2);
    // Any pair but the first, which passes everything.
    const std::size_t pair = 1 + random() % (kinds.size() * kinds.size() - 1);
    const Firewall firewall{static_cast<int>(random() % count), kinds.at(pair / kinds.size()),
                            kinds.at(pair % kinds.size())};
    const Groups groups = groups_after(count, firewall, random() % 2 == 0);
    std::cout << count << " hosts; host " << firewall.host << " in: " << firewall.inward
              << "; out: " << firewall.outward << "; went on: " << testing::PrintToString(groups) << '\n';
    EXPECT_LE(groups.size(), 1);
  }
}

TEST_F(Partitions, AreNotSuspectedWhereASurvivorOnEachHostSawTheDeaths) {
  EXPECT_EQ(groups_after_killing(2, 0b0101), Groups{0b1010});
  EXPECT_EQ(groups_after_killing(3, 0b010101), Groups{0b101010});
}

TEST_F(Partitions, CannotBeToldFromTheDeathOfAWholeHost) {
  EXPECT_EQ(groups_after_killing(2, 0b0011), Groups{});
  EXPECT_EQ(groups_after_killing(2, 0b1100), Groups{0b0011});
}

TEST_F(Partitions, AreNotSuspectedOfRanksThatLeftOfTheirOwnAccord) {
  for (const bool aborts : {false, true}) {
    const auto joined = make_shared_with_children<std::atomic<int>>();
    run(hosts(2), [&](int rank) {
      Communicator world = Communicator::from_env();
      ++*joined;
      ASSERT_TRUE(eventually([&] { return *joined == 4; }));
      if (rank < 3 && aborts) world.abort();
      if (rank < 3) return;
      EXPECT_TRUE(error_of([&] { world.barrier().get(); }));
      EXPECT_EQ(world.shrink().get().lineage().old_ranks, std::vector{3});
    });
  }
}

}  // namespace
}  // namespace troupe::test
