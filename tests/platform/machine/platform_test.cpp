// Parsing quantities, platforms and topologies, and the files and selection settings that contain them.
#include <gtest/gtest.h>

#include "messages/wire.hpp"
#include "platform/settings/selection_config.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {
namespace {

using Groups = std::vector<int>;

constexpr double kib = 1024;
constexpr ErrorCode invalid = ErrorCode::invalid_argument;

TEST(Quantities, ReadAsPeopleWriteThem) {
  for (const char* size : {"64M", "64m", "64MB", "64Mi", "64 MiB", "67108864", "0.0625G"}) {
    EXPECT_EQ(parse_quantity(size, Unit::bytes), 64 * kib * kib) << size;
  }
  for (const char* rate : {"1Gbit", "1gbit/s", "1Gbps", "1 Gb/s", "125MB/s", "125MBps"}) {
    EXPECT_EQ(parse_quantity(rate, Unit::rate), 125e6) << rate;
  }
  EXPECT_DOUBLE_EQ(parse_quantity("30us", Unit::seconds).value(), 30e-6);
  for (const char* bad : {"", "M", "-1", "1X", "nan", "inf", "1e30", "1,5M", "1-K", "1i", "1G512M"})
    EXPECT_FALSE(parse_quantity(bad, Unit::bytes)) << bad;
  for (const char* vague : {"10G", "10Gi", "25000"})
    EXPECT_FALSE(parse_quantity(vague, Unit::rate)) << "bits or bytes?";
  EXPECT_FALSE(parse_quantity("5", Unit::seconds));
}

TEST(Quantities, TimesMeanTheSameInFilesAndSettings) {
  const std::vector<std::pair<const char*, double>> times{
      {"10m", 600},   {"10min", 600}, {"10 Minutes", 600}, {"1h30m", 5400},      {"1h 30min", 5400},
      {"1.5h", 5400}, {"30sec", 30},  {"1d", 86'400},      {"1d1h1m1s", 90'061}, {"1m500ms", 60.5},
      {"10ms", 0.01}, {"10MS", 0.01}, {"1e-3s", 0.001},    {"5\u00b5s", 5e-6},   {"5\u03bcs", 5e-6},
      {"7ns", 7e-9},  {" 2 s\r", 2}};
  for (const auto& [text, seconds] : times) {
    EXPECT_DOUBLE_EQ(parse_quantity(text, Unit::seconds).value_or(-1), seconds) << text;
    EXPECT_DOUBLE_EQ(parse_seconds("--wait", text).count(), seconds) << text;
  }
  for (const char* bad : {"", "s", "1h30", "30m1h", "1m1m", "1h-30m", "-1s", "-1", "1,5s", "1 000s", "1.5.5s",
                          "1:30", "1mo", "10Mi", "nan", "infs", "1h."}) {
    EXPECT_FALSE(parse_timeout(bad)) << bad;
  }
  EXPECT_EQ(parse_timeout("\t2.5\r\n"), 2.5);
  EXPECT_EQ(parse_timeout("0s"), 0);
  EXPECT_EQ(parse_seconds("--wait", "Never"), never);
  EXPECT_EQ(load_platform("host", "l2_bytes=1Mi").l2_bytes, kib * kib);
}

TEST(Platforms, ChipsHaveTheirMakersFigures) {
  // AI, cube and vector cores, cores, vector width; L0C, UB, L1 and L2 in KiB; the two ratings.
  const std::vector<std::pair<const char*, std::vector<double>>> chips{
      {"Ascend310B", {1, 1, 1, 1, 0, 128, 248, 1024, 4096, 256, 17}},
      {"Ascend310P", {10, 10, 8, 10, 0, 256, 256, 1024, 16384, 114, 17}},
      {"Ascend910", {32, 32, 0, 32, 0, 256, 256, 1024, 32768, 110, 32}},
      {"Ascend910B", {24, 24, 48, 48, 0, 128, 192, 512, 196608, 110, 32}},
      {"Ascend950", {24, 24, 48, 48, 256, 256, 256, 1024, 32768, 110, 32}}};
  for (const auto& [name, figures] : chips) {
    const Platform chip = load_platform(name);
    EXPECT_EQ(chip.name, name);
    EXPECT_EQ((std::vector{chip.ai_cores, chip.cube_cores, chip.vector_cores, chip.cores, chip.vector_bytes,
                           chip.l0c_bytes / kib, chip.unified_buffer_bytes / kib, chip.l1_bytes / kib,
                           chip.l2_bytes / kib, chip.l2_rating, chip.hbm_rating}),
              figures);
    EXPECT_EQ(chip.chunk_bytes, chip.unified_buffer_bytes / 2);
  }
  EXPECT_EQ(platform_names().size(), chips.size() + 1);
  EXPECT_EQ(load_platform("910b"), load_platform("Ascend910B"));
}

TEST(Platforms, DerivedFiguresFollowOverridesUnlessSetThemselves) {
  EXPECT_EQ(load_platform("host", "l2_bytes=2M").chunk_bytes, 256 * kib);
  EXPECT_EQ(load_platform("host", "l2_bytes=512K").chunk_bytes, 64 * kib);
  EXPECT_EQ(load_platform("host", "l2_bytes=1280K").chunk_bytes, 128 * kib);
  EXPECT_EQ(load_platform("host", "chunk_bytes=8K, L2_bytes = 2M").chunk_bytes, 8 * kib);
  EXPECT_EQ(load_platform("Ascend910", "cores=1").copy_bandwidth * 32,
            load_platform("Ascend910").copy_bandwidth);
  EXPECT_TRUE(fails([] { load_platform("host", "l9_bytes=1"); }, invalid, "there is no key \"l9_bytes\""));
  EXPECT_TRUE(
      fails([] { load_platform("host", "network_bandwidth=0Gbit"); }, invalid, "must be from 1 kB/s"));
  EXPECT_EQ(load_platform("910B", "unified_buffer_bytes=64K").network_chunk_bytes, 32 * kib);
  EXPECT_TRUE(fails([] { load_platform("host", "channel_depth=1.5"); }, invalid, "whole number"));
  EXPECT_TRUE(fails([] { load_platform("host", "cores"); }, invalid, "KEY=VALUE"));
  EXPECT_TRUE(
      fails([] { load_platform("Ascend999"); }, invalid, "neither a file nor one of host, Ascend310B"));
}

TEST(Platforms, AFileAddsAChip) {
  const Folder folder;
  const Platform chip = load_platform(folder.write("chip.json", R"({"base": "Ascend910B", // with more room
      "name": "Roomy", "unified_buffer_bytes": "512K", "network_bandwidth": "400Gbit"})"));
  EXPECT_EQ(std::tuple(chip.name, chip.cores, chip.chunk_bytes, chip.spine_bandwidth),
            std::tuple("Roomy", 48, 256 * kib, 50e9));
  EXPECT_TRUE(fails([&] { load_platform(folder.write("bad.json", R"({"cores": "many"})")); }, invalid,
                    "bad.json, at cores: cores is \"many\""));
  EXPECT_TRUE(fails([&] { load_platform(folder.write("new.json", R"({"version": 2})")); }, invalid,
                    "reads version 1"));
}

TEST(Topologies, ComeFromShapes) {
  for (const char* shape : {"1", "8", "1x8", "4x8", "4x1", "2x4x8", "2x2x2x2", "4+2+3"}) {
    EXPECT_EQ(Topology::of_shape(shape).shape(), shape);
  }
  const Topology pods = Topology::of_shape("2x2+1");
  EXPECT_EQ(pods.levels.at(0).group_of, (Groups{0, 0, 1, 2, 2, 3}));
  EXPECT_EQ(pods.levels.at(1).group_of, (Groups{0, 0, 0, 1, 1, 1}));
  EXPECT_EQ(std::tuple(pods.meeting_level(0, 1), pods.meeting_level(0, 2), pods.meeting_level(0, 5)),
            std::tuple(0, 1, 2));
  for (const char* bad : {"", "0", "4x", "x4", "4*8", "-2", "2+2x2", "4x8 ", "99999999999"}) {
    EXPECT_TRUE(fails([&] { Topology::of_shape(bad); }, invalid, "must be like")) << bad;
  }
  EXPECT_TRUE(fails([] { Topology::of_shape("2000000x2000000x2000000"); }, invalid, "more than 65536 ranks"));
}

TEST(Topologies, HaveANumaLevelOnlyWhereItDividesAHost) {
  EXPECT_EQ(Topology::discovered({5, 5, 9, 9}, {0, 0, -1, -1}), Topology::of_shape("2x2"));
  const Topology sockets = Topology::discovered({0, 0, 0, 0, 1, 1}, {0, 1, 0, 1, 0, 0});
  EXPECT_EQ(sockets.levels.at(0).group_of, (Groups{0, 1, 0, 1, 2, 2}));
  EXPECT_EQ(std::tuple(sockets.host_level(), sockets.hosts(), sockets.shape()), std::tuple(1, 2, "4+2"));
}

TEST(Topologies, SubsetsKeepWhatIsNearWhat) {
  const Topology cluster = Topology::of_shape("2x2x2");
  EXPECT_EQ(cluster.subset({7, 6}), Topology::of_shape("2"));
  EXPECT_EQ(cluster.subset({2, 0, 1}), Topology::of_shape("1+2"));
  EXPECT_EQ(cluster.subset({0, 4}), Topology::of_shape("2x1x1"));
}

TEST(TuningFiles, KeepWhatOtherJobsMeasured) {
  const Folder folder;
  const std::string path = folder.path("new/tuning.json");
  const TuningEntry other{"other \"job\"", "all_reduce", 64, "star"};
  const TuningEntry broadcast{"job", "broadcast", 64, "ring"};
  const TuningEntry fresh{"job", "all_reduce", 256, "nb"};
  add_tuning(path, {other, broadcast, {"job", "all_reduce", 64, "nhr"}});
  add_tuning(path, {fresh});
  EXPECT_EQ(read_tuning(path), (std::vector{other, broadcast, fresh}));
}

TEST(TuningFiles, OfVersionOneOpenAndOthersAreLeftAlone) {
  const Folder folder;
  const std::string first =
      R"({"version": 1, "fastest": [{"job": "j", "collective": "reduce", "bytes": 4096, "algorithm": "ring"}]})";
  EXPECT_EQ(read_tuning(folder.write("first.json", first)),
            (std::vector<TuningEntry>{{"j", "reduce", 4096, "ring"}}));
  const std::string later = folder.write("later.json", R"({"version": 2})");
  EXPECT_TRUE(
      fails([&] { add_tuning(later, {}); }, invalid, "later.json, at version: this release reads version 1"));
  EXPECT_EQ(std::filesystem::file_size(later), 14U);
}

TEST(Policies, ReachOtherRanksUnchanged) {
  const SelectionConfig policy{load_platform("host", "link_latency=0.1234567891234us"),
                               "aiv",
                               "ring",
                               {{"job", "reduce", 4, "nb"}},
                               Topology::of_shape("2x6").wired({Fabric::mesh_clos})};
  EXPECT_EQ(decode_selection_config(encode(policy)), policy);
  EXPECT_TRUE(fails([] { decode_selection_config("{}"); }, ErrorCode::protocol));
}

TEST(Policies, ThatNoRankCouldHaveMadeAreRefused) {
  const auto refused = [](const auto& spoil, const char* why) {
    SelectionConfig policy{load_platform("host"), {}, {}, {}, Topology::of_shape("2x2")};
    spoil(policy);
    return fails([&] { decode_selection_config(encode(policy)); }, ErrorCode::protocol, why);
  };
  EXPECT_TRUE(refused([](SelectionConfig& policy) { policy.platform.channel_depth = 0; }, "channel_depth"));
  EXPECT_TRUE(refused([](SelectionConfig& policy) { policy.platform.chunk_bytes = 1e300; }, "chunk_bytes"));
  EXPECT_TRUE(refused([](SelectionConfig& policy) { policy.topology->levels.clear(); }, "topology"));
  EXPECT_TRUE(refused([](SelectionConfig& policy) { policy.topology->levels.pop_back(); }, "topology"));
  for (const Groups& hosts : {Groups{0, 0, 1}, Groups{0, 0, 1, -1}, Groups{0, 0, 1, 1 << 30}})
    EXPECT_TRUE(
        refused([&](SelectionConfig& policy) { policy.topology->levels[0].group_of = hosts; }, "topology"));
}

TEST(Policies, OfEveryBuiltInPlatformAreAccepted) {
  for (const std::string& name : platform_names()) {
    const SelectionConfig policy{
        load_platform(name), {}, {}, {}, Topology::discovered({0, 0, 0, 1}, {0, 1, 1, 0})};
    EXPECT_EQ(decode_selection_config(encode(policy)), policy);
  }
}

TEST(ControlMessages, RefuseANumberThatItsFieldCannotHold) {
  const auto decode = [](const std::string& port) {
    return decode_invitation(R"({"local_name":"root","hosts":[],"key":"key","port":)" + port + "}");
  };
  EXPECT_EQ(decode("65535").port, 65535);
  for (const char* port : {"65536", "-1", "0.5", "1e300", "true"})
    EXPECT_TRUE(fails([&] { decode(port); }, ErrorCode::protocol, "\"port\"")) << port;
  for (const char* fields : {R"("code":1e30,"culprits":[])", R"("code":1,"culprits":[0,2147483648])"}) {
    const std::string fault = std::string(R"([1,{"what":"",)") + fields + "}]";
    EXPECT_TRUE(fails([&] { decode_notice(fault); }, ErrorCode::protocol, "no whole number")) << fields;
  }
  EXPECT_TRUE(fails([] { decode_notice("[1e300,null]"); }, ErrorCode::protocol, "no known kind"));
}

}  // namespace
}  // namespace troupe::test
