#include "platform/machine/rank_table.hpp"

#include <gtest/gtest.h>

#include "tests/support/errors.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {
namespace {

using Groups = std::vector<int>;

RankTable read(const std::string& text) { return read_rank_table(Folder().write("table.json", text)); }

testing::AssertionResult refused(const std::string& text, const std::string& words) {
  return fails([&] { read(text); }, ErrorCode::invalid_argument, "table.json" + words);
}

std::string servers(const std::string& list, const std::string& more = "") {
  return R"({"version": "1.0", )" + more + R"("server_list": [)" + list + "]}";
}

std::string server(const std::string& id, std::initializer_list<const char*> ranks) {
  std::string devices;
  for (const char* rank : ranks)
    devices += std::string(devices.empty() ? "" : ",") + R"({"rank_id": )" + rank + "}";
  return R"({"server_id": ")" + id + R"(", "device": [)" + devices + "]}";
}

std::string layered_rank(int rank, const std::string& rack, const std::string& zone) {
  return R"({"rank_id": )" + std::to_string(rank) + R"(, "level_list": [
    {"net_layer": 1, "net_instance_id": ")" +
         zone + R"(", "net_type": "CLOS"},
    {"net_layer": 0, "net_instance_id": ")" +
         rack + R"(", "net_type": "TOPO_FILE_DESC"}]})";
}

TEST(RankTable, ReadsVersionOneInAnyOrderWithEitherKindOfNumber) {
  const RankTable table = read(R"({"server_list": [
      {"device": [{"rank_id": "3", "device_ip": ""}, {"rank_id": 1}], "server_id": 7, "host_nic_ip": "reserve"},
      {"server_id": "west", "host_ip": "127.0.0.9",
       "device": [{"rank_id": " 2"}, {"rank_id": "0", "host_port": "4100"}, {"rank_id": 4.0}]}],
    "server_count": "2", "status": "completed", "version": 1.0})");
  EXPECT_EQ(table.topology.levels.at(0).group_of, (Groups{0, 1, 0, 1, 0}));
  EXPECT_EQ(table.topology.shape(), "3+2");
  EXPECT_EQ(table.root_host, "127.0.0.9");
  EXPECT_EQ(table.root_port, 4100);
  EXPECT_TRUE(table.warnings.empty());
}

TEST(RankTable, ReadsTheSameAsPeopleSaveIt) {
  const Topology clean = read(servers(server("a", {"0"}) + "," + server("b", {"1", "2"}))).topology;
  const std::string saved =
      "\xEF\xBB\xBF// two hosts\r\n" +
      servers(server("nœud", {"0"}) + ",\r\n\t/* 第二 */" + server("节点", {"1", "2"})) + "\r\n// end";
  EXPECT_EQ(read(saved).topology, clean);
  EXPECT_EQ(clean, Topology::of_shape("1+2"));
}

TEST(RankTable, TakesARepeatedServerIdAsAnotherHostAndWarns) {
  const RankTable table = read(servers(server("10.*", {"0", "1"}) + "," + server("10.*", {"2", "3"})));
  EXPECT_EQ(table.topology, Topology::of_shape("2x2"));
  ASSERT_EQ(table.warnings.size(), 1U);
  EXPECT_NE(table.warnings[0].find("at server_list[1]: it has the same server_id as server_list[0]"),
            std::string::npos);
}

TEST(RankTable, ReadsPods) {
  const std::string list =
      server("a", {"0"}) + "," + server("b", {"1"}) + "," + server("c", {"2"}) + "," + server("d", {"3"});
  const auto pods = [](const std::string& second) {
    return R"("super_pod_list": [{"super_pod_id": "0", "server_list": [{"server_id": "a"}, {"server_id": "b"}]},
                                 {"super_pod_id": 1, "server_list": [{"server_id": "c"})" +
           second + "]}],";
  };
  EXPECT_EQ(read(servers(list, pods(R"(, {"server_id": "d"})"))).topology, Topology::of_shape("2x2x1"));
  EXPECT_TRUE(refused(servers(list, pods("")),
                      R"(, at server_list[3]: no pod in super_pod_list has the server "d")"));
  EXPECT_TRUE(refused(servers(list, pods(R"(, {"server_id": "a"})")),
                      ", at super_pod_list[1].server_list[1]: this server is already"));
  EXPECT_TRUE(refused(servers(list, pods(R"(, {"server_id": "d"}, {"server_id": "e"})")),
                      R"(, at super_pod_list: the server "e" is not)"));
}

TEST(RankTable, ReadsVersionTwoByNetworkInstances) {
  const auto table = [](const std::string& ranks) {
    return R"({"version": "2.0", "rank_list": [)" + ranks + "]}";
  };
  const std::string two_racks =
      layered_rank(2, "r1", "z") + "," + layered_rank(0, "r0", "z") + "," + layered_rank(1, "r0", "z");
  EXPECT_EQ(read(table(two_racks)).topology, Topology::of_shape("2+1"));
  // A rack's name need only be unique in its zone.
  EXPECT_EQ(read(table(layered_rank(0, "r0", "east") + "," + layered_rank(1, "r0", "west"))).topology,
            Topology::of_shape("2x1x1"));
  EXPECT_TRUE(refused(table(R"({"rank_id": 0, "level_list": [{"level": 0, "id": "r0"}]})"),
                      R"(, at rank_list[0].level_list[0]: the key "net_layer" is missing)"));
  EXPECT_TRUE(refused(
      table(two_racks + R"(, {"rank_id": 3, "level_list": [{"net_layer": 0, "net_instance_id": "r1"}]})"),
      ", at rank_list[3].level_list: it has the layers 0, but the first rank has 0, 1"));
}

TEST(RankTable, ReadsTheLegacyFormWithOrWithoutRanks) {
  const auto table = [](const std::string& instances) {
    return R"({"group_list": [{"instance_list": [)" + instances + "]}]}";
  };
  const RankTable ordered = read(table(R"({"pod_name": "p", "server_id": "a", "devices": [{}, {}]},
                                          {"pod_name": "q", "server_id": "b", "devices": [{}]})"));
  EXPECT_EQ(ordered.topology, Topology::of_shape("2+1"));
  const RankTable numbered = read(table(R"({"rank_id": "1", "server_id": "127.0.0.2", "devices": [{}]},
                                           {"rank_id": "2", "server_id": "127.0.0.1", "devices": [{}]},
                                           {"rank_id": "0", "server_id": "127.0.0.1", "devices": [{}]})"));
  EXPECT_EQ(numbered.topology.levels.at(0).group_of, (Groups{0, 1, 0}));
  EXPECT_TRUE(refused(R"({"group_list": [{"device_count": 8, "instance_list": []}]})",
                      ", at group_list[0].device_count: it is 8"));
  EXPECT_EQ(numbered.root_host, "127.0.0.1");
}

TEST(RankTable, NamesTheFileThePlaceAndTheCause) {
  EXPECT_TRUE(
      refused("{\n  \"version\": \"1.0\",\n  oops", ": not JSON in UTF-8: parse error at line 3, column 3"));
  EXPECT_TRUE(refused("", ": not JSON"));
  EXPECT_TRUE(refused("[]", ": it is a list, but must be an object"));
  EXPECT_TRUE(refused(std::string(100'000, '['), ": it is nested more than 100 deep"));
  EXPECT_TRUE(refused(R"({"version": "1.2", "prefill_device_list": []})", ": it lists no ranks"));
  EXPECT_TRUE(refused(servers(server("a", {})), ": it lists no ranks"));
  EXPECT_TRUE(refused(R"({"version": "3.0"})", ", at version: the versions that Troupe reads are"));
  EXPECT_TRUE(refused(servers("", R"("status": "initializing",)"), R"(, at status: it is "initializing")"));
  EXPECT_TRUE(refused(servers(server("a", {"0"}), R"("server_count": "2",)"),
                      ", at server_count: it is 2, but the list has 1"));
  EXPECT_TRUE(refused(servers(server("a", {"0", "2"})),
                      ", at server_list[0].device[1]: this is rank 2, but there is no rank 1"));
  EXPECT_TRUE(refused(servers(server("a", {"0", "0"})),
                      ", at server_list[0].device[1]: rank 0 is also at server_list[0].device[0]"));
  for (const char* bad : {"-1", "0.5", R"("one")", R"("")", "99999999999", "true", "[0]"}) {
    EXPECT_TRUE(refused(servers(server("a", {bad})), ", at server_list[0].device[0].rank_id: it is ")) << bad;
  }
  const Folder folder;
  EXPECT_TRUE(fails([&] { read_rank_table(folder.path("absent")); }, ErrorCode::invalid_argument,
                    "absent: No such file"));
  EXPECT_TRUE(
      fails([&] { read_rank_table(folder.path("")); }, ErrorCode::invalid_argument, "Is a directory"));
}

}  // namespace
}  // namespace troupe::test
