// How Troupe reads its own environment variables, and those of each launcher.
#include "platform/settings/settings.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <map>

#include "platform/settings/launcher.hpp"
#include "platform/settings/variables.hpp"
#include "tests/support/errors.hpp"
#include "transport/mmio/mmio_network.hpp"
#include "transport/settings.hpp"

namespace troupe::test {
namespace {

using Variables = std::map<std::string, std::string>;

Environment with(Variables variables) {
  return [all = std::move(variables)](const char* name) {
    return all.contains(name) ? std::optional(all.at(name)) : std::nullopt;
  };
}

Variables operator+(Variables base, Variables changes) {
  changes.merge(base);
  return changes;
}

// Describes the placement that the variables give, as in "1 of 4 at node port 5". Any local socket name shows
// as "@".
std::string place(const Variables& variables) {
  const Placement placement = read_placement(with(variables));
  return std::to_string(placement.rank) + " of " + std::to_string(placement.size) + " at " +
         (placement.root.local_name.empty() ? describe(placement.root) : "@");
}

std::string local_name(const Variables& variables) { return read_placement(with(variables)).root.local_name; }

void expect_misplaced(const Variables& variables, const std::string& words) {
  EXPECT_TRUE(fails([&] { place(variables); }, ErrorCode::invalid_argument, words)) << words;
}

class Launchers : public testing::Test {
 protected:
  const Variables plain_{{"RANK", "1"}, {"WORLD_SIZE", "4"}};
  const Variables root_{{"TROUPE_ROOT", "node:5"}};
  const Variables torch_ = plain_ + Variables{{"MASTER_ADDR", "head"}, {"MASTER_PORT", "29500"}};
  const Variables open_mpi_{
      {"OMPI_COMM_WORLD_RANK", "2"}, {"OMPI_COMM_WORLD_SIZE", "3"}, {"PMIX_NAMESPACE", "job7"}};
  const Variables hydra_{{"PMI_RANK", "3"}, {"PMI_SIZE", "6"}, {"MPI_LOCALNRANKS", "6"}};
  const Variables slurm_{{"SLURM_PROCID", "4"},
                         {"SLURM_STEP_NUM_TASKS", "8"},
                         {"SLURM_JOB_ID", "10"},
                         {"SLURM_STEP_NODELIST", "rack[1-2]-node[07-09,12],login"}};
};

TEST_F(Launchers, WithoutOneTheJobHasOneRank) {
  EXPECT_EQ(read_placement(with({})).size, 1);
  EXPECT_EQ(read_placement(with({{"RANK", "0"}, {"WORLD_SIZE", "1"}})).size, 1);
  // A batch script that has not called srun.
  EXPECT_EQ(read_placement(with({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}})).size, 1);
}

TEST_F(Launchers, PlainVariablesAreReadAndChecked) {
  EXPECT_EQ(place(plain_ + root_), "1 of 4 at node port 5");
  expect_misplaced(plain_, "TROUPE_ROOT");
  expect_misplaced({{"RANK", "1"}}, "WORLD_SIZE is not");
  expect_misplaced({{"WORLD_SIZE", "2"}}, "RANK is not");
  expect_misplaced(root_, "RANK is not");
  for (const char* rank : {"4", "-1", "one", "1x", "99999999999"}) {
    expect_misplaced(plain_ + root_ + Variables{{"RANK", rank}}, std::string("RANK is \"") + rank);
  }
  expect_misplaced(plain_ + root_ + Variables{{"WORLD_SIZE", "0"}}, "WORLD_SIZE is \"0\"");
}

TEST_F(Launchers, TheRootIsAHostAndPortOrALocalName) {
  EXPECT_EQ(describe(parse_root("[fd00::1]:65535")), "fd00::1 port 65535");
  EXPECT_EQ(parse_root("@job").local_name, "job");
  for (const std::string& text :
       std::vector<std::string>{"node", "node:", ":5", "node:0", "node:65536", "fd00::1:5", "[]:5", "@",
                                "@" + std::string(101, 'x')}) {
    EXPECT_TRUE(fails([&] { parse_root(text); }, ErrorCode::invalid_argument, "TROUPE_ROOT")) << text;
  }
}

TEST_F(Launchers, TorchrunKeepsItsOwnPort) {
  EXPECT_EQ(place(torch_), "1 of 4 at head port 29501");
  EXPECT_EQ(place(torch_ + Variables{{"MASTER_PORT", "65535"}}), "1 of 4 at head port 65534");
  EXPECT_EQ(place(torch_ + root_), "1 of 4 at node port 5");
  const Variables local = torch_ + Variables{{"LOCAL_WORLD_SIZE", "4"}};
  EXPECT_EQ(place(local), "1 of 4 at @");
  EXPECT_EQ(local_name(local), local_name(local + Variables{{"RANK", "3"}}));
  EXPECT_NE(local_name(local), local_name(local + Variables{{"MASTER_PORT", "29600"}}));
  EXPECT_NE(local_name(local), local_name(local + Variables{{"TORCHELASTIC_RESTART_COUNT", "1"}}));
}

TEST_F(Launchers, MpirunNeedsARootOnlyAcrossHosts) {
  const Variables local = open_mpi_ + Variables{{"OMPI_COMM_WORLD_LOCAL_SIZE", "3"}};
  const Variables spread = open_mpi_ + Variables{{"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}};
  EXPECT_EQ(place(local), "2 of 3 at @");
  const auto of_job = [&](char last) {
    return local_name(local + Variables{{"PMIX_NAMESPACE", std::string(200, 'x') + last}});
  };
  EXPECT_NE(of_job('1'), of_job('2'));
  EXPECT_LE(of_job('1').size(), 100);
  expect_misplaced(spread, "-x TROUPE_ROOT=");
  EXPECT_EQ(place(spread + root_), "2 of 3 at node port 5");

  EXPECT_EQ(place(hydra_), "3 of 6 at @");
  expect_misplaced(hydra_ + Variables{{"MPI_LOCALNRANKS", "3"}}, "-genv TROUPE_ROOT");
}

TEST_F(Launchers, SrunMeetsOnItsFirstNode) {
  EXPECT_EQ(place(slurm_), "4 of 8 at rack1-node07 port 20610");
  EXPECT_EQ(place(slurm_ + Variables{{"SLURM_STEP_ID", "1"}, {"SLURM_STEP_NODELIST", "a,b"}}),
            "4 of 8 at a port 20611");
  EXPECT_EQ(place(slurm_ + Variables{{"SLURM_STEP_NUM_NODES", "1"}}), "4 of 8 at @");
}

TEST_F(Launchers, SrunsOtherNodesAreKeptInCaseTaskZeroIsThere) {
  using Names = std::vector<std::string>;
  const auto others = [&](const std::string& list) {
    return read_placement(with(slurm_ + Variables{{"SLURM_STEP_NODELIST", list}})).root.other_hosts;
  };
  EXPECT_EQ(others("r[1-2]n[09-10,7],login"), (Names{"r1n10", "r1n7", "r2n09", "r2n10", "r2n7", "login"}));
  for (const char* list : {"n[1", "n[]", "n[2-1]", "n[a]", "n[1-]", ",", "n[0-4000000000]"})
    expect_misplaced(slurm_ + Variables{{"SLURM_STEP_NODELIST", list}}, "SLURM_STEP_NODELIST");
}

TEST_F(Launchers, ThatGiveOnlyARankAndASizeNeedARoot) {
  for (const auto& [rank, size] : {std::pair{"PMI_RANK", "PMI_SIZE"},
                                   {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
                                   {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
                                   {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"}}) {
    const Variables launched{{rank, "1"}, {size, "2"}};
    expect_misplaced(launched, "Set TROUPE_ROOT");
    EXPECT_EQ(place(launched + root_), "1 of 2 at node port 5");
    EXPECT_EQ(read_placement(with({{rank, "0"}, {size, "1"}})).size, 1);
  }
  const Variables pmi{{"PMI_RANK", "4"}, {"PMI_SIZE", "8"}};
  EXPECT_EQ(place(pmi + slurm_), place(slurm_));
  EXPECT_EQ(place(pmi + Variables{{"PMI_FD", "8"}, {"MPI_UNIVERSE_SIZE", "-1"}}), "4 of 8 at @");
}

TEST_F(Launchers, ThatGiveNoSizeAreAnErrorAndNoJobOfOneRank) {
  for (const char* sign : {"PMI_RANK", "PMI_ID", "PMIX_RANK", "PALS_RANKID", "MPI_LOCALNRANKS"})
    expect_misplaced({{sign, "1"}}, "Set RANK, WORLD_SIZE and TROUPE_ROOT");
}

TEST_F(Launchers, WithSeveralProcessesAreMentionedToAJobOfOneRank) {
  const Variables alone{{"RANK", "0"}, {"WORLD_SIZE", "1"}};
  EXPECT_FALSE(warning_for_running_alone(with(alone + Variables{{"SLURM_NTASKS", "1"}})));
  for (const char* size : {"SLURM_NTASKS", "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    const auto remark = warning_for_running_alone(with(alone + Variables{{size, "8"}}));
    EXPECT_TRUE(remark.value_or("").starts_with(std::string(size) + " is 8")) << size;
  }
}

TEST_F(Launchers, TheInnermostWins) {
  EXPECT_EQ(place(slurm_ + open_mpi_ + plain_ + root_), "1 of 4 at node port 5");
  EXPECT_EQ(place(slurm_ + open_mpi_ + root_), "2 of 3 at node port 5");
  EXPECT_EQ(place(slurm_ + hydra_ + root_), "3 of 6 at node port 5");
}

TEST(Settings, HaveDefaultsThatVariablesAndThenOptionsOverride) {
  const Settings defaults = read_settings({}, with({}));
  EXPECT_EQ(defaults.transports, (std::vector<std::string>{"shm", "verbs", "tcp"}));
  EXPECT_EQ(defaults.timeout.count(), 600);
  EXPECT_EQ(defaults.peer_timeout.count(), 30);
  EXPECT_FALSE(defaults.mailbox_dispatch);

  const Environment set = with({{"TROUPE_TRANSPORT", "TCP, shm,tcp"},
                                {"TROUPE_TIMEOUT", "0.5"},
                                {"TROUPE_PEER_TIMEOUT", "never"},
                                {"TROUPE_SECRET", "one"},
                                {"TROUPE_DISPATCH", "mailbox"},
                                {"TROUPE_LOG", "info"}});
  const Settings read = read_settings({}, set);
  EXPECT_EQ(read.transports, (std::vector<std::string>{"tcp", "shm"}));
  EXPECT_EQ(read.timeout.count(), 0.5);
  EXPECT_EQ(read.peer_timeout.count(), never.count());
  EXPECT_EQ(read.secret, "one");
  EXPECT_TRUE(read.mailbox_dispatch);
  EXPECT_EQ(read.log_level, LogLevel::info);

  const Settings chosen = read_settings({.timeout = never, .transport = "shm", .secret = ""}, set);
  EXPECT_EQ(chosen.transports, std::vector<std::string>{"shm"});
  EXPECT_EQ(chosen.timeout.count(), never.count());
  EXPECT_EQ(chosen.secret, "");
}

TEST(Settings, BadOnesAreNamed) {
  const std::multimap<std::string, std::string> bad{
      {"TROUPE_TRANSPORT", "shm,pigeon"}, {"TROUPE_TRANSPORT", ","}, {"TROUPE_TIMEOUT", "0"},
      {"TROUPE_TIMEOUT", "10x"},          {"TROUPE_TIMEOUT", "nan"}, {"TROUPE_PEER_TIMEOUT", "-1"},
      {"TROUPE_DISPATCH", "post"},        {"TROUPE_LOG", "loud"}};
  for (const auto& variable : bad) {
    EXPECT_TRUE(
        fails([&] { read_settings({}, with({variable})); }, ErrorCode::invalid_argument, variable.first))
        << variable.second;
  }
  EXPECT_TRUE(fails([] { read_settings({.timeout = Seconds(-1)}, with({})); }, ErrorCode::invalid_argument,
                    "the timeout option"));
}

TEST(NetworkSettings, HaveDefaultsThatVariablesOverride) {
  const Settings defaults = read_settings({}, with({}));
  EXPECT_EQ(defaults.encryption, Encryption::tcp);
  EXPECT_TRUE(defaults.interfaces.empty());
  EXPECT_EQ(defaults.network_memory, 128U << 20);

  const Settings read = read_settings({}, with({{"TROUPE_ENCRYPTION", "Off"},
                                                {"TROUPE_INTERFACES", "eth0.5, ib*,br-A"},
                                                {"TROUPE_NETWORK_MEMORY", "1.5G"}}));
  EXPECT_EQ(read.encryption, Encryption::off);
  EXPECT_EQ(read.interfaces, (std::vector<std::string>{"eth0.5", "ib*", "br-A"}));
  EXPECT_EQ(read.network_memory, 1536U << 20);
  EXPECT_EQ(read_settings({}, with({{"TROUPE_NETWORK_MEMORY", "0"}})).network_memory, 0U);
  for (const char* name : {"TROUPE_ENCRYPTION", "TROUPE_INTERFACES", "TROUPE_NETWORK_MEMORY"})
    EXPECT_EQ(warning_for_variable(name), std::nullopt) << name;
}

TEST(NetworkSettings, BadOnesAreNamed) {
  const std::map<std::string, std::vector<std::string>> bad{
      {"TROUPE_ENCRYPTION", {"on", "0"}},
      {"TROUPE_INTERFACES", {",", "eth0,", " ", "eth0 eth1", "e*0", "^docker0", "10.0.0.0/8"}},
      {"TROUPE_NETWORK_MEMORY", {"-1", "lots", "10ms", "nan"}}};
  for (const auto& variable : bad) {
    for (const std::string& text : variable.second) {
      EXPECT_TRUE(fails([&] { read_settings({}, with({{variable.first, text}})); },
                        ErrorCode::invalid_argument, variable.first))
          << text;
    }
  }
}

TEST(NetworkSettings, RequiredEncryptionRulesOutTransportsThatBypassIt) {
  const Variables required{{"TROUPE_ENCRYPTION", "required"}, {"TROUPE_MMIO_PATH", "bar"}};
  EXPECT_EQ(read_settings({}, with(required)).transports, (std::vector<std::string>{"shm", "tcp"}));
  EXPECT_EQ(read_settings({.transport = "tcp"}, with(required)).transports, std::vector<std::string>{"tcp"});
  for (const char* list : {"tcp,verbs", "mmio"}) {
    EXPECT_TRUE(fails([&] { read_settings({}, with(required + Variables{{"TROUPE_TRANSPORT", list}})); },
                      ErrorCode::invalid_argument, "TROUPE_ENCRYPTION is required"));
    EXPECT_TRUE(fails([&] { read_settings({.transport = list}, with(required)); },
                      ErrorCode::invalid_argument, "the transport option names"));
  }
}

TEST(Settings, TakeTimesAsAGatewayFileDoes) {
  for (const char* text : {"90", "90s", " 1.5 min\r", "90000ms", "0.025h"})
    EXPECT_DOUBLE_EQ(read_settings({}, with({{"TROUPE_TIMEOUT", text}})).timeout.count(), 90) << text;
}

TEST(Settings, MisspeltNamesGetASuggestion) {
  const std::map<std::string, std::string> meant{
      {"TROUPE_TIMOUT", "TROUPE_TIMEOUT"}, {"TROUPE_TRANSPORTS", "TROUPE_TRANSPORT"},
      {"troupe_log", "TROUPE_LOG"},        {"TRUOPE_SECRET", "TROUPE_SECRET"},
      {"TROUP_ROOT", "TROUPE_ROOT"},       {"TROUPE_PEERTIMEOUT", "TROUPE_PEER_TIMEOUT"},
      {"TROUPE_ALGO", "TROUPE_ALGORITHM"}, {"TROUPE-TRACE", "TROUPE_TRACE"}};
  for (const auto& [name, known] : meant) {
    EXPECT_EQ(warning_for_variable(name),
              fmt::format("{} is set, but Troupe has no such variable; did you mean {}?", name, known));
  }
  EXPECT_EQ(warning_for_variable("TROUPE_ZEBRA"), "TROUPE_ZEBRA is set, but Troupe has no such variable");
  for (const char* name :
       {"TROUPE_TIMEOUT", "HCCL_TIMEOUT", "GROUP_RANK", "ROUTE_LOG", "TROUPE", "PATH", "_", ""})
    EXPECT_EQ(warning_for_variable(name), std::nullopt) << name;
}

TEST_F(Launchers, NeedNameNoRootWhereNoneIsUsed) {
  EXPECT_EQ(read_placement(with(plain_), false).rank, 1);
  EXPECT_EQ(read_placement(with(open_mpi_), false).size, 3);
}

TEST(MmioSettings, NeedAPathAndAllowNoOtherTransport) {
  const Variables mmio{{"TROUPE_TRANSPORT", "mmio"}, {"TROUPE_MMIO_PATH", "bar"}};
  const auto refused = [&](const Variables& change, const std::string& words) {
    return fails([&] { read_settings({}, with(mmio + change)); }, ErrorCode::invalid_argument, words);
  };
  EXPECT_EQ(mmio::region_path(read_settings({}, with(mmio))), "bar");
  EXPECT_TRUE(refused({{"TROUPE_TRANSPORT", "mmio,tcp"}}, "mmio alone"));
  EXPECT_TRUE(fails([] { read_settings({.transport = "mmio"}, with({})); }, ErrorCode::invalid_argument,
                    "TROUPE_MMIO_PATH"));
}

}  // namespace
}  // namespace troupe::test
