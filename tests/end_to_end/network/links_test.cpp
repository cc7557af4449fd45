// Two hosts that have two links between them. The interfaces' counters show which link carried what.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <future>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/end_to_end/network/traffic.hpp"
#include "tests/support/hosts.hpp"

namespace troupe::test {
namespace {

using testing::ContainsRegex;
using testing::IsEmpty;

// Link 0 is the one by which the ranks join.
constexpr std::array wires{"wire", "wire1"};
constexpr std::array ports{"host0", "host0-1"};

std::string text_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string own_file(const std::string& name) { return "/run/" + name + std::to_string(getpid()); }

std::string output_of(const std::string& arguments) {
  EXPECT_TRUE(shell("'" TROUPE_PROGRAM "' " + arguments + " >" + own_file("output")));
  return text_of(own_file("output"));
}

/// The entries of `troupe status --json` for this host's links.
nlohmann::json link_status() {
  return nlohmann::json::parse(output_of("status --json")).at("jobs").at(0).at("links");
}

std::string state_of(int link) {
  for (const nlohmann::json& each : link_status()) {
    if (each.at("interface") == wires.at(link)) return each.at("state");
  }
  return "";
}

std::vector<std::string> warnings() {
  std::vector<std::string> found;
  std::ifstream lines(own_file("log"));
  for (std::string line; std::getline(lines, line);) {
    if (line.find("] warning: ") != std::string::npos) found.push_back(line);
  }
  return found;
}

/// Counts what this host sends on each link, from now on.
class Meter {
 public:
  [[nodiscard]] std::uint64_t bytes(int link) const {
    return bytes_sent_by(wires.at(link)) - start_.at(link);
  }
  [[nodiscard]] double share(int link) const {
    return static_cast<double>(bytes(link)) / static_cast<double>(bytes(0) + bytes(1));
  }

 private:
  std::array<std::uint64_t, 2> start_{bytes_sent_by(wires[0]), bytes_sent_by(wires[1])};
};

/// Runs `action` at rank 0 while large calls go on, as soon as they have put some data on the network.
void during_calls(Communicator& world, const std::function<void()>& action) {
  const Meter meter;
  const std::future<void> acted = std::async(std::launch::async, [&, rank = world.rank()] {
    if (rank == 0 && eventually([&] { return meter.bytes(0) + meter.bytes(1) > mib / 2; })) action();
  });
  keep_busy(world, 2 * mib, [&] { return acted.wait_for(0s) == std::future_status::ready; });
}

void keep_busy_until_it_carries_data(Communicator& world, int link) {
  const Meter meter;
  keep_busy(world, mib, [&] { return meter.bytes(link) > mib; });
}

/// Checks link 0's share of a large call. A busy machine can skew any one call, so it may take a few.
void expect_share(Communicator& world, void (*call)(Communicator&, std::size_t), double low, double high) {
  constexpr std::size_t bytes = 8 * mib;
  std::vector<double> shares;
  for (std::vector<int> fits{0}; fits[0] == 0;) {
    ASSERT_LT(shares.size(), 6) << "the shares were " << testing::PrintToString(shares);
    const Meter meter;
    call(world, bytes);
    world.barrier().get();
    shares.push_back(meter.share(0));
    EXPECT_LT(meter.bytes(0) + meter.bytes(1), bytes + bytes / 4) << "nothing is sent twice";
    fits[0] = shares.back() > low && shares.back() < high ? 1 : 0;
    world.all_reduce(fits, fits, ReduceOp::min).get();
  }
}

class Links : public HostsTest {
 protected:
  void SetUp() override {
    HostsTest::SetUp();
    if (!IsSkipped() && !can_make(linked()[0])) GTEST_SKIP() << "needs tc, and the kernel's tbf shaper";
  }

  /// Two hosts with one rank each, whose links have these rates in Mbit/s.
  static std::vector<Host> linked(int first_rate = 200, int second_rate = 200) {
    const auto shape = [](const std::string& wire, int rate) {
      return "tc qdisc add dev " + wire + " root tbf rate " + std::to_string(rate) +
             "mbit burst 80k limit 2m";
    };
    std::vector<Host> two = hosts(2);
    for (std::size_t index = 0; index < two.size(); ++index) {
      two[index].cards = {{"198.51.100." + std::to_string(index + 1) + "/24", "switch1"}};
      two[index].setup = shape(wires[0], first_rate) + "; " + shape(wires[1], second_rate);
      two[index].ranks = 1;
    }
    return two;
  }

  /// The same with all interfaces on one bridge. `settings` is a command for the folder of the IPv4 sysctls.
  static std::vector<Host> on_one_subnet(const std::string& settings) {
    std::vector<Host> two = linked();
    for (std::size_t index = 0; index < two.size(); ++index) {
      two[index].cards = {{"192.0.2.1" + std::to_string(index) + "/24", "switch"}};
      two[index].setup += "; cd /proc/sys/net/ipv4/conf/all; echo 2 >rp_filter; " + settings;
    }
    return two;
  }

  /// Runs a job whose log goes to a file for `warnings`. A rank that fails prints its log.
  static void run_job(
      const std::vector<Host>& hosts, const RankBody& body,
      const std::function<void(int)>& before_joining = [](int) {}) {
    run(hosts, [&](int rank) {
      SCOPED_TRACE("rank " + std::to_string(rank));
      ASSERT_NE(dup2(open(own_file("log").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDERR_FILENO), -1);
      before_joining(rank);
      try {
        Communicator world = Communicator::from_env();
        body(world);
        world.barrier().get();
        world.close();
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what();
      }
      if (HasFailure()) std::printf("The log of rank %d:\n%s", rank, text_of(own_file("log")).c_str());
    });
  }

  static void expect_fair_shares(Communicator& world) {
    keep_busy_until_it_carries_data(world, 1);
    for (const auto call : {expect_right_messages, expect_right_sum}) expect_share(world, call, 0.35, 0.65);
    EXPECT_THAT(warnings(), IsEmpty());
  }

 private:
  ScopedVariable log_{"TROUPE_LOG", "info"};
  ScopedVariable interfaces_{"TROUPE_INTERFACES", ""};
  ScopedVariable record_{"TROUPE_RECORD", "off"};
};

TEST_F(Links, OfLikeSpeedShareTheLoad) { run_job(linked(), expect_fair_shares); }

TEST_F(Links, OfUnlikeSpeedsShareTheLoadByTheirSpeeds) {
  run_job(linked(60, 180), [](Communicator& world) { expect_share(world, expect_right_sum, 0.1, 0.38); });
}

TEST_F(Links, OnOneSubnetShareTheLoadInBothDirections) {
  run_job(on_one_subnet("echo 1 >arp_ignore; echo 2 >arp_announce"), expect_fair_shares);
}

// This is what Linux's default handling of ARP can leave in a host's table.
TEST_F(Links, OnOneSubnetWorkThoughAllPacketsComeInByOneInterface) {
  const auto mislead = [](int rank) {
    const std::string peer = std::to_string(1 - rank);
    EXPECT_TRUE(rank == 1 ||
                shell("ip neighbour replace 192.0.2.1" + peer + " dev wire1 lladdr $(ip -n host" + peer +
                      " -brief link show wire | awk '{print $3}')"));
  };
  const auto body = [](Communicator& world) {
    expect_right_sum(world, 8 * mib);
    EXPECT_THAT(warnings(), IsEmpty());
  };
  run_job(on_one_subnet("true"), body, mislead);
}

TEST_F(Links, OnSubnetsThatOnlyLookAlikeAreIgnored) {
  std::vector<Host> two = linked();
  two[1].cards[0].bridge = "elsewhere";
  run_job(two, [](Communicator& world) {
    expect_right_sum(world, 2 * mib);
    EXPECT_EQ(link_status().size(), 1);
    EXPECT_THAT(warnings(), IsEmpty());
  });
}

// Of six ranks, those that are three apart exchange no heartbeats, so the join does not connect them.
TEST_F(Links, ConnectANewPairOfRanksAfterTheLinkOfTheJoinHasDied) {
  std::vector<Host> two = linked();
  for (Host& host : two) host.ranks = 3;
  const auto joined = make_shared_with_children<std::atomic<int>>();
  run_job(two, [&](Communicator& world) {
    ++*joined;
    ASSERT_TRUE(eventually([&] { return *joined >= world.size(); }));
    if (world.rank() == 0) {
      EXPECT_TRUE(shell("ip -n site link set host0 nomaster"));
      ++*joined;
    }
    ASSERT_TRUE(eventually([&] { return *joined > world.size(); }));
    const int opposite = (world.rank() + 3) % 6;
    const std::vector<std::int64_t> sent = sequence(mib / 8, world.rank());
    std::vector<std::int64_t> received(sent.size());
    world.batch({Send{sent, opposite}, Recv{received, opposite}}).get();
    EXPECT_TRUE(received == sequence(mib / 8, opposite));
  });
}

TEST_F(Links, AppearInStatusAndInfo) {
  run_job(linked(), [](Communicator& world) {
    const auto is_measured = [](const nlohmann::json& link) {
      return !link.at("bytes_per_second").is_null();
    };
    keep_busy(world, 8 * mib, [&] { return std::ranges::count_if(link_status(), is_measured) == 2; });
    const nlohmann::json links = link_status();
    ASSERT_EQ(links.size(), 2);
    const int peer = 1 - world.rank();
    for (const int index : {0, 1}) {
      const nlohmann::json& link = links[index];
      const std::string subnet = index == 0 ? "192.0.2." : "198.51.100.";
      EXPECT_EQ(link.at("peer"), peer);
      EXPECT_EQ(link.at("interface"), wires.at(index));
      EXPECT_EQ(link.at("local_address"), subnet + std::to_string(world.rank() + 1));
      EXPECT_EQ(link.at("remote_address"), subnet + std::to_string(peer + 1));
      EXPECT_EQ(link.at("state"), "up");
      EXPECT_EQ(link.at("encrypted"), true);
      EXPECT_GE(link.at("streams"), 1);
      EXPECT_GT(link.at("round_trip_seconds"), 0);
      EXPECT_LT(link.at("bytes_per_second"), 2 * 200e6 / 8) << "the shaper lets no more through";
    }
    EXPECT_THAT(output_of("status"),
                ContainsRegex("tcp +wire1 +198.51.100.. +up +[0-9]+ +[0-9] +[0-9.]+ .bit/s +[0-9.]+ .?s"));
    EXPECT_THAT(output_of("info"), ContainsRegex("wire1 +198.51.100../24, 10 Gbit/s"));
  });
}

class OneLink : public Links, public testing::WithParamInterface<int> {
 protected:
  const int link_ = GetParam();
  const int other_ = 1 - link_;

  void survive(const std::string& cut, const std::string& mend) {
    run_job(linked(), [&](Communicator& world) {
      keep_busy_until_it_carries_data(world, 1);
      during_calls(world, [&] { EXPECT_TRUE(shell(cut)); });
      keep_busy(world, mib, [&] { return state_of(link_) == "down"; });
      Communicator opened_meanwhile = world.split(0, 0).get();
      expect_right_sum(opened_meanwhile, mib);
      EXPECT_TRUE(world.rank() != 0 || shell(mend));
      keep_busy_until_it_carries_data(world, link_);
      EXPECT_EQ(state_of(link_), "up");
      const std::string address = link_ == 0 ? "192.0.2." : "198.51.100.";
      EXPECT_THAT(warnings(), testing::ElementsAre(ContainsRegex(address + ".* is down"),
                                                   ContainsRegex(address + ".* is in use again")));
    });
  }
};

TEST_P(OneLink, ThatGoesDownLosesNothingAndIsUsedAgain) {
  const std::string command = std::string("ip link set ") + wires.at(link_);
  survive(command + " down", command + " up");
}

// A port that is taken off its bridge keeps its carrier, so neither host is told.
TEST_P(OneLink, ThatDropsEveryPacketLosesNothingAndIsUsedAgain) {
  const std::string command = std::string("ip -n site link set ") + ports.at(link_);
  survive(command + " nomaster", command + (link_ == 0 ? " master switch" : " master switch1"));
}

TEST_P(OneLink, ThatIsFarSlowerStandsByUntilTheOtherDies) {
  run_job(link_ == 0 ? linked(20, 400) : linked(400, 20), [&](Communicator& world) {
    expect_right_sum(world, 16 * mib);
    world.barrier().get();
    const Meter meter;
    expect_right_sum(world, 8 * mib);
    expect_right_messages(world, 8 * mib);
    EXPECT_LT(meter.share(link_), 0.01);
    EXPECT_EQ(state_of(link_), "standby");
    world.barrier().get();
    EXPECT_TRUE(world.rank() != 0 || shell(std::string("ip link set ") + wires.at(other_) + " down"));
    world.barrier().get();
    expect_right_sum(world, mib / 4);
    world.barrier().get();
    EXPECT_EQ(state_of(link_), "up");
  });
}

// Rank 0 is on the root's host, which has no main address, so the two ranks take different ways through the
// code. The join itself always goes to the root's address.
TEST_P(OneLink, IsAllThatTheSettingLeavesWhicheverRanksHaveIt) {
  for (const std::vector<int>& restricted : {std::vector{0, 1}, {0}, {1}}) {
    SCOPED_TRACE("set at " + testing::PrintToString(restricted));
    const auto set = [&](int rank) {
      if (std::ranges::count(restricted, rank) > 0)
        setenv("TROUPE_INTERFACES", link_ == 0 ? "ib*,wire" : "wire1*", 1);
    };
    const auto body = [&](Communicator& world) {
      const Meter meter;
      expect_right_sum(world, 2 * mib);
      EXPECT_LT(meter.share(other_), 0.01);
      EXPECT_EQ(link_status().size(), 1);
      EXPECT_EQ(state_of(link_), "up");
    };
    run_job(linked(), body, set);
  }
}

INSTANTIATE_TEST_SUITE_P(, OneLink, testing::Values(0, 1),
                         [](const auto& info) { return info.param == 0 ? "OfTheJoin" : "FoundLater"; });

TEST_F(Links, ThatAreAllDownForLessThanThePeerTimeoutEndNoJob) {
  const ScopedVariable patient("TROUPE_PEER_TIMEOUT", "30");
  run_job(linked(), [](Communicator& world) {
    keep_busy_until_it_carries_data(world, 1);
    during_calls(world, [] {
      EXPECT_TRUE(shell("ip link set wire down; ip -n site link set host0-1 nomaster"));
      // The old sockets are given up, since the kernel's retries would grow further apart than the timeout.
      EXPECT_TRUE(eventually([] { return state_of(0) == "down" && state_of(1) == "down"; }, 15s));
      EXPECT_TRUE(eventually([] {
        return testing::Value(warnings(), testing::Contains(ContainsRegex("has no working link")));
      }));
      EXPECT_THAT(output_of("status"), ContainsRegex("every link to it is down"));
      EXPECT_TRUE(shell("ip link set wire up; ip -n site link set host0-1 master switch1"));
    });
    for (const int link : {0, 1}) keep_busy_until_it_carries_data(world, link);
  });
}

TEST_F(Links, ThatAreAllDownForGoodNameThePeer) {
  const ScopedVariable impatient("TROUPE_PEER_TIMEOUT", "1");
  const ScopedVariable quiet("TROUPE_LOG", "off");
  run(linked(), [](int rank) {
    Communicator world = Communicator::from_env();
    expect_working(world);
    const auto cut = [] { EXPECT_TRUE(shell("ip link set wire down; ip link set wire1 down")); };
    const auto work = [&] {
      during_calls(world, cut);
      keep_busy(world, mib, [] { return false; });
    };
    EXPECT_TRUE(blames(work, ErrorCode::peer_silent, 1 - rank));
  });
}

// The hosts still connect, because each answers for all its addresses on any interface.
TEST_F(Links, SettingsThatNameUnconnectedInterfacesGiveAWarning) {
  const auto set = [](int rank) { setenv("TROUPE_INTERFACES", rank == 0 ? "wire" : "wire1", 1); };
  const auto body = [](Communicator& world) {
    expect_right_sum(world, 64);
    std::vector warned{
        testing::Value(warnings(), testing::Contains(ContainsRegex("arrives on another"))) ? 1 : 0};
    world.all_reduce(warned, warned, ReduceOp::sum).get();
    EXPECT_GT(warned[0], 0);
  };
  run_job(linked(), body, set);
}

TEST_F(Links, ASettingThatMatchesNoInterfaceFailsTheJoinAndSaysWhatThereIs) {
  run(linked(), [](int rank) {
    if (rank == 1) setenv("TROUPE_INTERFACES", "eth*", 1);
    const auto join = [] { Communicator::from_env(); };
    EXPECT_TRUE(fails(join, ErrorCode::invalid_argument, "TROUPE_INTERFACES=eth* that is up"));
  });
}

}  // namespace
}  // namespace troupe::test
