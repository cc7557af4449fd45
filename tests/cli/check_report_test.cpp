// What `troupe check` concludes from tables of results, and how it prints them.
#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "cli/check/report.hpp"

namespace troupe::cli {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr double gbit = 125e6;

LinkStatus tcp_link(const std::string& state = "up", const std::string& name = "eth0") {
  return {"tcp", name, "10.0.0.1", "10.0.0.2", state, 9000};
}

using PairEdit = std::function<void(PairResult&)>;
using PairFilter = std::function<bool(int, int)>;

// Every pair has one sound link of 10 Gbit/s, until `edit` changes those that `filter` picks.
CheckResults cluster(int hosts, const PairFilter& filter = {}, const PairEdit& edit = {}) {
  CheckResults results;
  const EndReport sound{.latency = 20e-6, .send_rate = 10 * gbit, .links = {tcp_link()}};
  for (int first = 0; first < hosts; ++first) {
    results.hosts.push_back({"n" + std::to_string(first), 8 * first});
    for (int second = first + 1; second < hosts; ++second) {
      results.pairs.push_back({{first, second}, {sound, sound}});
      if (filter && filter(first, second)) edit(results.pairs.back());
    }
  }
  return results;
}

PairFilter with_host(int host) {
  return [host](int first, int second) { return first == host || second == host; };
}
bool first_pair(int /*first*/, int second) { return second == 1; }
bool other_pairs(int /*first*/, int second) { return second != 1; }
bool all_pairs(int /*first*/, int /*second*/) { return true; }

void slow_down(PairResult& pair) { pair.ends[1].send_rate = gbit; }
void cut_off(PairResult& pair) { pair.ends.fill({TestOutcome::no_connection, "refused"}); }
void use_rdma(PairResult& pair) {
  for (EndReport& end : pair.ends)
    end.links = {tcp_link("standby"), {"verbs", "mlx5_0:1", "fe80::1", "mlx5_0:1", "up", 4096}};
}
PairEdit add_link(const std::string& state) {
  return [state](PairResult& pair) { pair.ends[1].links.push_back(tcp_link(state, "eth1")); };
}
void stall_on_two_links(PairResult& pair) {
  add_link("up")(pair);
  pair.ends[0].stall = 2;
}

// Such as "slow n2 x3; failed", for a finding of three pairs with the common host n2.
std::string digest(const CheckResults& results, double min_bandwidth = 0) {
  const CheckVerdicts verdicts = judge(results, min_bandwidth);
  std::string text;
  for (const auto& [kind, host, pairs] : verdicts.findings) {
    text += std::string(name_of(kind)) + (host ? " " + results.hosts[*host].name : "") + " x" +
            std::to_string(pairs.size()) + "; ";
  }
  return text + (verdicts.passed ? "passed" : "failed");
}

std::string table_of(const CheckResults& results) { return as_table(results, judge(results, 0)); }

TEST(CheckVerdicts, NameEachKindOfIssue) {
  struct Case {
    PairFilter filter;
    PairEdit edit;
    std::string_view expected;
  };
  const std::vector<Case> cases{
      {{}, {}, "passed"},
      {first_pair, cut_off, "broken x1; failed"},
      {first_pair, add_link("down"), "link_down x1; failed"},
      {first_pair, [](PairResult& pair) { pair.ends[0].stall = 2; }, "passed"},
      {first_pair, stall_on_two_links, "stalled x1; failed"},
      {first_pair, slow_down, "slow x1; passed"},
      {first_pair, [](PairResult& pair) { pair.ends[0].send_rate = 5.2 * gbit; }, "slow x1; passed"},
      {first_pair, [](PairResult& pair) { pair.ends[0].send_rate = 7 * gbit; }, "passed"},
      {first_pair, [](PairResult& pair) { pair.ends[0].latency = 1e-3; }, "high_latency x1; passed"},
      {first_pair, [](PairResult& pair) { pair.ends[0].latency = 90e-6; }, "passed"},
      {first_pair, [](PairResult& pair) { pair.ends[1].links[0].mtu = 1500; }, "small_mtu x1; passed"},
      {first_pair, [](PairResult& pair) { pair.ends[1].links[0].mtu = 0; }, "passed"},
      {other_pairs, use_rdma, "no_rdma x1; passed"},
      {all_pairs, use_rdma, "passed"},
      {other_pairs, add_link("up"), "fewer_links x1; passed"},
      {all_pairs, add_link("standby"), "standby x10; passed"},
  };
  for (const Case& each : cases) EXPECT_EQ(digest(cluster(5, each.filter, each.edit)), each.expected);
}

TEST(CheckVerdicts, BlameAHostOnlyIfItStandsOut) {
  EXPECT_EQ(digest(cluster(2, all_pairs, cut_off)), "broken x1; failed");
  EXPECT_EQ(digest(cluster(3, with_host(2), slow_down)), "slow n2 x2; passed");
  EXPECT_EQ(digest(cluster(3, all_pairs, cut_off)), "broken x3; failed");
  const auto two_hosts_and_a_pair = [](int first, int second) {
    return with_host(4)(first, second) || with_host(7)(first, second) || second == 1;
  };
  EXPECT_EQ(digest(cluster(10, two_hosts_and_a_pair, cut_off)),
            "broken n4 x9; broken n7 x9; broken x1; failed");
  const auto between_racks = [](int first, int second) { return first / 5 != second / 5; };
  EXPECT_EQ(digest(cluster(10, between_racks, slow_down)), "slow x25; passed");
  EXPECT_EQ(digest(cluster(10, other_pairs, cut_off)), "broken x44; failed");
}

TEST(CheckVerdicts, FailBelowTheMinimumEvenIfAllPairsAreAlike) {
  EXPECT_EQ(digest(cluster(3), 9 * gbit), "passed");
  EXPECT_EQ(digest(cluster(3), 11 * gbit), "below_minimum x3; failed");
  EXPECT_EQ(digest(cluster(3, first_pair, slow_down), 9 * gbit), "below_minimum x1; failed");
}

TEST(CheckVerdicts, GiveTheDirectionThatFailed) {
  const auto reason = [](TestOutcome first, TestOutcome second) {
    CheckResults results = cluster(2);
    results.pairs[0].ends = {EndReport{first}, EndReport{second}};
    return judge(results, 0).issues.at(0).at(0).detail;
  };
  using enum TestOutcome;
  EXPECT_THAT(reason(send_stalled, peer_gave_up), HasSubstr("large ones from n0 to n1 do not"));
  EXPECT_THAT(reason(receive_stalled, send_stalled), HasSubstr("large ones from n1 to n0 do not"));
  EXPECT_EQ(reason(send_stalled, wrong_data), "data from n0 to n1 arrived changed");
}

TEST(CheckReport, ShowsEachOfAFewPairs) {
  CheckResults results = cluster(3, first_pair, slow_down);
  cut_off(results.pairs[2]);
  results.hosts.push_back({"10.0.0.4", 24, "no answer in time"});
  EXPECT_EQ(table_of(results),
            R"(HOST  PEER  TRANSPORT  PORTS  PEER PORTS   MTU  LATENCY       SEND    RECEIVE  RESULT
n0    n1    tcp        eth0   eth0        9000    20 us  10 Gbit/s   1 Gbit/s  slow
n0    n2    tcp        eth0   eth0        9000    20 us  10 Gbit/s  10 Gbit/s  ok
n1    n2    -          -      -              -        -          -          -  broken

no contact: 10.0.0.4 (rank 24): no answer in time
broken: n1 and n2: cannot connect: refused
slow: n0 and n1: 1 Gbit/s from n1 to n0, against 10 Gbit/s

FAILED: 6 pairs of 4 hosts, 1 ok, 1 with findings, 1 broken, 3 not tested.)");
}

TEST(CheckReport, HasALineForEachOfAHundredHosts) {
  const auto bad_host_and_rack = [](int first, int second) {
    return first == 0 || (first >= 90 && second >= 90);
  };
  const std::string table = table_of(cluster(100, bad_host_and_rack, slow_down));
  EXPECT_LT(std::ranges::count(table, '\n'), 120);
  EXPECT_THAT(table, HasSubstr("n0    tcp        eth0   9000    20 us  10 Gbit/s   1 Gbit/s  slow (99)\n"));
  EXPECT_THAT(table, HasSubstr("slow: n0 is the common factor of 99 pairs"));
  EXPECT_THAT(table, HasSubstr("slow: 37 more pairs"));
}

TEST(CheckReport, KeepsWhatAHostSaysAsText) {
  const std::string text = "\x1b[2J\n{}\xff";
  for (const int hosts : {3, 12}) {
    CheckResults results = cluster(hosts, with_host(1), [&](PairResult& pair) {
      pair.ends[0].links = {{text, text + std::string(5000, 'x'), text, text, "up", -1},
                            tcp_link("down", text)};
    });
    results.hosts[1] = {text, 8, text};
    results.pairs[1].ends[0] = {TestOutcome::connection_broke, text};
    const std::string table = table_of(results);
    EXPECT_THAT(table, Not(testing::AnyOf(HasSubstr("\x1b"), HasSubstr("\n{}"), HasSubstr("\xff"))));
    EXPECT_LT(table.size(), 5000);
    EXPECT_EQ(nlohmann::json::parse(as_json(results, judge(results, 0))).at("hosts").size(), hosts);
  }
}

TEST(CheckReport, TellsHostsOfOneNameApart) {
  std::vector<CheckedHost> hosts{{"a", 0}, {"b", 4}, {"a", 8}};
  make_names_distinct(hosts);
  EXPECT_EQ(hosts[0].name + hosts[1].name + hosts[2].name, "a/0ba/8");
}

}  // namespace
}  // namespace troupe::cli
