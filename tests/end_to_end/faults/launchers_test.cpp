// Ranks must find their root even if the launcher gives an incomplete, outdated or wrong address for it.
#include <netinet/in.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/support/connections.hpp"
#include "tests/support/hosts.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

class Launched : public HostsTest {
 protected:
  static void set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

  static void meet() {
    Communicator world = Communicator::from_env();
    EXPECT_GT(world.size(), 1);
    expect_working(world);
    world.close();
  }

  static void as_torchrun(const std::string& master, int port) {
    unsetenv("TROUPE_ROOT");
    set("MASTER_ADDR", master);
    set("MASTER_PORT", std::to_string(port));
  }

  static void as_srun(int task) {
    for (const char* name : {"TROUPE_ROOT", "RANK", "WORLD_SIZE"}) unsetenv(name);
    set("SLURM_JOB_ID", "4242");
    set("SLURM_STEP_NUM_TASKS", "4");
    set("SLURM_STEP_NODELIST", "node-[07,12]");
    set("SLURM_PROCID", std::to_string(task));
  }

  static std::vector<Host> hosts_that_know(const std::string& names) {
    std::vector<Host> made = hosts(2);
    for (Host& host : made) host.hosts_file += names;
    return made;
  }

  /// Writes this rank's own copy of a rank table that has no host_ip, and returns its path.
  static std::string rank_table(int rank, const std::string& first_device) {
    const std::string path = "/run/table" + std::to_string(rank);
    EXPECT_TRUE(write_file(path, R"({"version": "1.0", "server_list": [
        {"server_id": "0", "device": [{"rank_id": 0, "device_ip": ")" +
                                     first_device + R"("}, {"rank_id": 1}]},
        {"server_id": "1", "device": [{"rank_id": 2}, {"rank_id": 3}]}]})"));
    unsetenv("TROUPE_ROOT");
    return path;
  }

 private:
  ScopedVariable quiet_{"TROUPE_LOG", "off"};
};

// Packets to this address vanish, as they do to a pod that has gone.
constexpr const char* dead_address =
    "ip neighbour add 192.0.2.99 lladdr 02:00:00:00:00:01 dev wire nud permanent";

TEST_F(Launched, ByTorchrunMeetWhenAnotherProgramHasTheNextPort) {
  run(hosts(2), [](int rank) {
    const RawSocket other_store(AF_INET);
    if (rank == 0) {
      sockaddr_in address{AF_INET, htons(29501), {INADDR_ANY}, {}};
      ASSERT_EQ(bind(other_store.number, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
      ASSERT_EQ(listen(other_store.number, 16), 0);
    }
    as_torchrun("192.0.2.1", 29500);
    meet();
  });
}

// A root uses the port after MASTER_PORT, or the one before if there is none. So both roots want port 65534.
TEST_F(Launched, AsTwoJobsOnOneHeadNodeKeepToTheirOwnRoots) {
  run(hosts(2), [](int rank) {
    const int job = rank % 2;
    as_torchrun("192.0.2.1", job == 0 ? 65533 : 65535);
    set("RANK", std::to_string(rank / 2));
    set("WORLD_SIZE", "2");
    if (rank >= 2) std::this_thread::sleep_for(300ms);
    Communicator world = Communicator::from_env();
    std::vector<int> jobs{job};
    world.all_reduce(jobs, jobs, ReduceOp::sum).get();
    EXPECT_EQ(jobs[0], 2 * job);
    world.close();
  });
}

TEST_F(Launched, AsTwoJobsWithOneMasterPortDoNotBothListen) {
  const auto refused = make_shared_with_children<std::atomic<int>>();
  run(hosts(1), [&](int /*rank*/) {
    as_torchrun("192.0.2.1", 29500);
    set("RANK", "0");
    *refused +=
        fails([] { Communicator::from_env({.timeout = 3s}); }, ErrorCode::system, "MASTER_PORT") ? 1 : 0;
  });
  EXPECT_EQ(*refused, 1);
}

TEST_F(Launched, ByKubeflowMeetThoughRankZeroIsToldLocalhost) {
  run(hosts_that_know("192.0.2.1 job-master-0\n"), [](int rank) {
    as_torchrun(rank == 0 ? "localhost" : "job-master-0", 23456);
    meet();
  });
}

TEST_F(Launched, AtLocalhostNeedNoHomeFolder) {
  run(hosts(1), [](int /*rank*/) {
    as_torchrun("localhost", 29500);
    set("XDG_CONFIG_HOME", "/dev/null");
    meet();
  });
}

TEST_F(Launched, BySrunMeetWhicheverNodeHasTaskZero) {
  for (const int first : {0, 2}) {
    run(hosts_that_know("192.0.2.1 node-07\n192.0.2.2 node-12\n"), [&](int rank) {
      as_srun((rank + first) % 4);
      meet();
    });
  }
}

TEST_F(Launched, BySrunOnNodesWhoseNamesDoNotResolveMeetAtItsOwnAddress) {
  run(hosts(2), [](int rank) {
    as_srun(rank);
    set("SLURM_LAUNCH_NODE_IPADDR", "192.0.2.1");
    meet();
  });
}

TEST_F(Launched, BySrunWithNoUsableAddressAreToldTheRemedyBeforeTheirTimeout) {
  run(hosts(2), [](int rank) {
    as_srun(rank);
    if (rank == 0) return;
    EXPECT_TRUE(
        fails([] { Communicator::from_env({.timeout = never}); }, invalid_argument, "Set TROUPE_ROOT"));
  });
}

TEST_F(Launched, ByARankTableMeetAtADeviceAddressThatIsTheHosts) {
  run(hosts(2), [](int rank) {
    Communicator world = Communicator::from_rank_table(rank_table(rank, "192.0.2.1"), rank);
    expect_working(world);
    world.close();
  });
}

TEST_F(Launched, ByARankTableWithNoAddressOfTheHostAreToldOfHostIp) {
  std::vector<Host> two = hosts(2);
  for (Host& host : two) host.setup = dead_address;
  run(two, [](int rank) {
    const auto join = [&] {
      Communicator::from_rank_table(rank_table(rank, "192.0.2.99"), rank, {.timeout = never});
    };
    EXPECT_TRUE(fails(join, invalid_argument, "Add a host_ip, or set TROUPE_ROOT"));
  });
}

TEST_F(Launched, WhileTheRootsNameIsMissingOrStaleMeetOnceItIsRight) {
  for (const char* at_first : {"", "192.0.2.99 leader\n"}) {
    std::vector<Host> two = hosts_that_know(at_first);
    for (Host& host : two) {
      host.root = "leader";
      host.setup = dead_address;
    }
    run(
        two, [](int /*rank*/) { meet(); },
        [](std::vector<Process>& ranks) {
          std::this_thread::sleep_for(1s);
          for (const char* file : {"/run/host0.hosts", "/run/host1.hosts"})
            ASSERT_TRUE(write_file(file, "192.0.2.1 leader\n"));
          expect_all_passed(ranks);
        });
  }
}

TEST_F(Launched, WithARootWhoseFirstAddressesAreDeadMeetAtItsLast) {
  std::vector<Host> two = hosts(2);
  for (Host& host : two) host.setup = dead_address;
  // If these dead addresses were tried one after another, they would use up the timeout.
  std::string hosts_list;
  for (int i = 0; i < 20; ++i) hosts_list += R"("192.0.2.99",)";
  run(two, [&](int rank) {
    if (rank == 0) {
      std::string text = RootInfo::create("192.0.2.1").text();
      const std::string key = R"("hosts":[)";
      text.insert(text.find(key) + key.size(), hosts_list);
      ASSERT_TRUE(write_file("/run/draft", text));
      std::filesystem::rename("/run/draft", "/run/invitation");
    }
    std::string text;
    ASSERT_TRUE(eventually([&] { return !!std::getline(std::ifstream("/run/invitation"), text); }));
    Communicator world = Communicator::from_root_info(RootInfo::from_text(text), rank, 4);
    expect_working(world);
    world.close();
  });
}

}  // namespace
}  // namespace troupe::test
