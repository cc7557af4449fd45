// How `troupe status` shows a job's links to other hosts.
#include <gmock/gmock.h>

#include <algorithm>

#include "cli/status/host_status.hpp"

namespace troupe::cli {
namespace {

using testing::HasSubstr;
using testing::Not;

JobStatus job_with(int local_ranks, const std::vector<PathStatus>& paths) {
  JobStatus job{.size = 1024};
  for (int rank = 0; rank < local_ranks; ++rank)
    job.ranks.emplace(rank, RankStatus{.presence = RankPresence::answers, .paths = paths});
  return job;
}

TEST(LinksStatus, ShowsEachOfAFewLinks) {
  const JobStatus job =
      job_with(1, {{2, "eth0", "10.0.0.1", "10.0.0.3", "up", 1, false, 0, 0.01},
                   {1, "eth0", "10.0.0.1", "10.0.0.2", "up", 2, true, 117.5e6, 250e-6, "tcp", 9000},
                   {1, "eth1", "10.1.0.1", "10.1.0.2", "down"}});
  EXPECT_EQ(links_table(job), R"(

RANK  PEER  TRANSPORT  INTERFACE  PEER ADDRESS  LINK   MTU  STREAMS        RATE  ROUND TRIP
0     1     tcp        eth0       10.0.0.2      up    9000        2  940 Mbit/s      250 us
0     1     tcp        eth1       10.1.0.2      down     -        0           -           -
0     2     tcp        eth0       10.0.0.3      up       -        1           -       10 ms  not encrypted)");
  EXPECT_THAT(
      as_json({{job}, {}}, true),
      HasSubstr(R"({"rank":0,"peer":1,"transport":"tcp","interface":"eth0","local_address":"10.0.0.1",)"
                R"("remote_address":"10.0.0.2","state":"up","mtu":9000,"streams":2,"encrypted":true,)"
                R"("bytes_per_second":117500000.0,"round_trip_seconds":0.00025})"));
  EXPECT_EQ(links_table(job_with(2, {})), "");
}

TEST(LinksStatus, ShowsRdmaPortsBesideTheSocketsThatStandBy) {
  const JobStatus job =
      job_with(1, {{1, "eth0", "10.0.0.1", "10.0.0.2", "standby", 1, true, 0, 85e-6, "tcp", 1500},
                   {1, "mlx5_0:1", "fe80::1", "mlx5_2:1", "up", 1, false, 0, 0, "verbs", 4096}});
  EXPECT_EQ(links_table(job), R"(

RANK  PEER  TRANSPORT  INTERFACE  PEER ADDRESS  LINK      MTU  STREAMS  RATE  ROUND TRIP
0     1     tcp        eth0       10.0.0.2      standby  1500        1     -       85 us
0     1     verbs      mlx5_0:1   mlx5_2:1      up       4096        1     -           -  not encrypted)");
}

TEST(LinksStatus, SumsUpThousandsOfLinksAndNamesThoseThatAreDown) {
  std::vector<PathStatus> paths;
  for (int peer = 8; peer < 508; ++peer) {
    paths.push_back({peer, "eth0", "", "", "up", 1, true, peer == 9 ? 125e6 : 1250e6, 100e-6, "tcp",
                     peer == 9 ? 1500 : 9000});
    const bool is_down = peer % 10 == 0;
    paths.push_back({peer, "eth1", "", "", is_down ? "down" : "standby", is_down ? 0 : 1, true});
  }
  EXPECT_EQ(links_table(job_with(8, paths)), R"(

TRANSPORT  INTERFACE  LINK     COUNT           MTU  STREAMS                   RATE  ROUND TRIP
tcp        eth0       up        4000  1500 to 9000     4000  1 Gbit/s to 10 Gbit/s      100 us
tcp        eth1       down       400             -        0                      -           -
tcp        eth1       standby   3600             -     3600                      -           -
--json lists all 8000 links.
Down: eth1 from ranks 0-7 to ranks 10, 20, 30, 40, 50, 60, 70, 80, 90, ... (50 in all).)");
}

TEST(LinksStatus, StaysShortAndPrintableWhateverARankAnswers) {
  for (const int count : {2, 900}) {
    std::vector<PathStatus> paths;
    paths.reserve(count);
    for (int peer = 0; peer < count; ++peer) {
      const std::string text = std::to_string(peer) + "\x1b[2J\n{}" + std::string(500, 'x');
      paths.push_back({peer, text, text, text, peer % 2 == 0 ? "down" : text, -1, true, -1, 1e300, text, -1});
    }
    const std::string table = links_table(job_with(1, paths));
    EXPECT_THAT(table, Not(HasSubstr("\x1b")));
    EXPECT_LE(std::ranges::count(table, '\n'), count == 2 ? 4 : 35);
    EXPECT_LT(table.size(), 8000);
  }
}

TEST(LinksStatus, CrossesTheStatusSocketUnlessItNamesARankBeyondTheJob) {
  StatusReport report;
  report.paths = {{3, "eth0", "10.0.0.1", "10.0.0.2", "up", 2, true, 1e8, 1e-3, "verbs", 4096}};
  const PathStatus decoded = decode_status(encode(report), 4).value_or(StatusReport()).paths.at(0);
  EXPECT_EQ(decoded.transport, "verbs");
  EXPECT_EQ(decoded.mtu, 4096);
  EXPECT_EQ(encode(decode_status(encode(report), 4).value_or(StatusReport())), encode(report));
  EXPECT_FALSE(decode_status(encode(report), 3));
}

}  // namespace
}  // namespace troupe::cli
