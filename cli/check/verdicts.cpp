#include "cli/check/verdicts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cli/text.hpp"
#include "platform/text/quantity.hpp"

namespace troupe::cli {
namespace {

// A link that has lost half its lanes, or one of two ports, must count as slow in spite of some noise.
constexpr double slow_share = 0.6;
// A few more switches or a sleeping processor can multiply a short latency, so both limits must be passed.
constexpr double high_latency_factor = 3;
constexpr double min_extra_latency = 100e-6;

// What a sound pair has. Each figure is the better quartile and not the median, because one bad host of three
// spoils two of the three pairs.
struct UsualFigures {
  double bandwidth = 0;
  double latency = 0;
  // By transport, since RDMA counts its MTU and its links differently.
  std::map<std::string, double> mtu;
  std::map<std::string, double> links;
};

std::size_t link_count(const PairResult& pair) {
  return std::max(pair.links_in_use(0).size(), pair.links_in_use(1).size());
}

UsualFigures usual_figures(const std::vector<PairResult>& pairs) {
  std::vector<double> rates;
  std::vector<double> latencies;
  std::map<std::string, std::vector<double>> mtus;
  std::map<std::string, std::vector<double>> links;
  for (const PairResult& pair : pairs) {
    if (pair.is_broken()) continue;
    for (const EndReport& end : pair.ends) rates.push_back(end.send_rate);
    latencies.push_back(pair.latency());
    mtus[pair.transport()].push_back(pair.mtu());
    links[pair.transport()].push_back(static_cast<double>(link_count(pair)));
  }
  UsualFigures usual{quantile(rates, 0.75), quantile(latencies, 0.25), {}, {}};
  for (const auto& [transport, values] : mtus) usual.mtu[transport] = quantile(values, 0.75);
  for (const auto& [transport, values] : links) usual.links[transport] = quantile(values, 0.75);
  return usual;
}

std::string direction_of(const CheckResults& results, const PairResult& pair, int sender) {
  return fmt::format("from {} to {}", results.name_of(pair, sender), results.name_of(pair, 1 - sender));
}

// One end's outcome often only follows from the other's, so this takes the one that says more.
std::string why_broken(const CheckResults& results, const PairResult& pair) {
  const int end = pair.ends[1].outcome > pair.ends[0].outcome ? 1 : 0;
  const EndReport& report = pair.ends.at(end);
  const auto stalled = [&](int sender) {
    return fmt::format("small messages arrive, but large ones {} do not; check the MTU along the path",
                       direction_of(results, pair, sender));
  };
  switch (report.outcome) {
    case TestOutcome::no_connection: return "cannot connect: " + report.error;
    case TestOutcome::connection_broke: return "the connection broke: " + report.error;
    case TestOutcome::ping_stalled: return "they connect, but messages do not arrive";
    case TestOutcome::send_stalled: return stalled(end);
    case TestOutcome::receive_stalled: return stalled(1 - end);
    case TestOutcome::wrong_data: return "data " + direction_of(results, pair, 1 - end) + " arrived changed";
    default: return "the test was given up";
  }
}

// Describes the links in that state, as the first end that has any sees them.
std::string links_in_state(const CheckResults& results, const PairResult& pair, std::string_view state) {
  for (const int end : {0, 1}) {
    std::vector<std::string> links;
    for (const LinkStatus& link : pair.ends.at(end).links) {
      if (link.state == state)
        links.push_back(clipped(link.interface) + " to " + clipped(link.remote_address));
    }
    if (!links.empty()) return fmt::format("{} on {}", fmt::join(links, ", "), results.name_of(pair, end));
  }
  return "";
}

// Describes the directions that are slower than `limit`.
std::string rates_below(const CheckResults& results, const PairResult& pair, double limit) {
  std::vector<std::string> rates;
  for (const int end : {0, 1}) {
    const double rate = pair.ends.at(end).send_rate;
    if (rate < limit) rates.push_back(format_bit_rate(8 * rate) + " " + direction_of(results, pair, end));
  }
  return fmt::to_string(fmt::join(rates, " and "));
}

std::vector<PairIssue> issues_of(const CheckResults& results, const PairResult& pair,
                                 const UsualFigures& usual, double min_bandwidth) {
  if (pair.is_broken()) return {{IssueKind::broken, why_broken(results, pair)}};
  std::vector<PairIssue> issues;
  const auto add = [&](IssueKind kind, const auto& found, const auto& expected) {
    issues.push_back({kind, fmt::format("{}, against {}", found, expected)});
  };
  const auto time_text = [](double time) { return format_quantity(time, Unit::seconds); };
  const std::string transport = pair.transport();

  if (const std::string down = links_in_state(results, pair, "down"); !down.empty())
    issues.push_back({IssueKind::link_down, down});
  const bool has_down_link = !issues.empty();
  // A link that drops only large packets is redialled at once, so it looks up while the others do its work.
  const int stalled_end = pair.ends[1].stall > pair.ends[0].stall ? 1 : 0;
  if (const double stall = pair.ends.at(stalled_end).stall;
      stall > 0 && link_count(pair) > 1 && !has_down_link) {
    issues.push_back(
        {IssueKind::stalled, fmt::format("a message {} took {}; one of the links may drop large packets",
                                         direction_of(results, pair, stalled_end), time_text(stall))});
  }
  if (pair.bandwidth() < min_bandwidth) {
    add(IssueKind::below_minimum, rates_below(results, pair, min_bandwidth),
        format_bit_rate(8 * min_bandwidth));
  } else if (const double limit = slow_share * usual.bandwidth; pair.bandwidth() < limit) {
    add(IssueKind::slow, rates_below(results, pair, limit), format_bit_rate(8 * usual.bandwidth));
  }
  if (pair.latency() > std::max(high_latency_factor * usual.latency, usual.latency + min_extra_latency))
    add(IssueKind::high_latency, time_text(pair.latency()), time_text(usual.latency));
  if (transport == "tcp" && usual.links.contains("verbs")) add(IssueKind::no_rdma, "tcp", "verbs");
  if (pair.mtu() > 0 && pair.mtu() < usual.mtu.at(transport))
    add(IssueKind::small_mtu, pair.mtu(), usual.mtu.at(transport));
  // A link that has never worked is not listed, so only the count can show it.
  if (!has_down_link && static_cast<double>(link_count(pair)) < usual.links.at(transport))
    add(IssueKind::fewer_links, counted(link_count(pair), "link") + " in use", usual.links.at(transport));
  // TCP always stands by while RDMA works.
  if (const std::string idle = links_in_state(results, pair, "standby"); !idle.empty() && transport == "tcp")
    issues.push_back({IssueKind::standby, idle});
  return issues;
}

// A broken pair has no other issue, so it counts neither for nor against a host in those.
std::vector<int> hosts_to_blame(const CheckResults& results, IssueKind kind,
                                const std::vector<std::size_t>& affected) {
  std::vector<int> judged(results.hosts.size());
  std::vector<int> bad(results.hosts.size());
  for (const PairResult& pair : results.pairs) {
    if (kind != IssueKind::broken && pair.is_broken()) continue;
    for (const int host : pair.hosts) ++judged[host];
  }
  for (const std::size_t index : affected) {
    for (const int host : results.pairs[index].hosts) ++bad[host];
  }
  std::vector<int> blamed;
  for (int host = 0; host < std::ssize(bad); ++host) {
    if (bad[host] >= 2 && 4 * bad[host] >= 3 * judged[host]) blamed.push_back(host);
  }
  // What most hosts have in common is the network's doing.
  if (2 * std::ssize(blamed) > std::ssize(judged) - std::ranges::count(judged, 0)) blamed.clear();
  return blamed;
}

void add_findings(const CheckResults& results, IssueKind kind, const std::vector<std::size_t>& affected,
                  std::vector<CheckFinding>& findings) {
  std::map<int, std::vector<std::size_t>> by_host;
  for (const int host : hosts_to_blame(results, kind, affected)) by_host[host];
  std::vector<std::size_t> others;
  for (const std::size_t index : affected) {
    bool is_explained = false;
    for (const int host : results.pairs[index].hosts) {
      if (!by_host.contains(host)) continue;
      by_host[host].push_back(index);
      is_explained = true;
    }
    if (!is_explained) others.push_back(index);
  }
  for (auto& [host, pairs] : by_host) findings.push_back({kind, host, std::move(pairs)});
  if (!others.empty()) findings.push_back({kind, std::nullopt, std::move(others)});
}

}  // namespace

std::string_view name_of(IssueKind kind) {
  constexpr std::array names{"broken",       "link_down", "stalled",   "below_minimum", "slow",
                             "high_latency", "no_rdma",   "small_mtu", "fewer_links",   "standby"};
  return names.at(static_cast<std::size_t>(kind));
}

CheckVerdicts judge(const CheckResults& results, double min_bandwidth) {
  CheckVerdicts verdicts;
  const UsualFigures usual = usual_figures(results.pairs);
  std::map<IssueKind, std::vector<std::size_t>> affected;
  for (std::size_t index = 0; index < results.pairs.size(); ++index) {
    verdicts.issues.push_back(issues_of(results, results.pairs[index], usual, min_bandwidth));
    for (const PairIssue& issue : verdicts.issues.back()) affected[issue.kind].push_back(index);
  }
  for (const auto& [kind, pairs] : affected) add_findings(results, kind, pairs, verdicts.findings);
  verdicts.passed =
      (affected.empty() || affected.begin()->first > IssueKind::below_minimum) &&
      std::ranges::all_of(results.hosts, [](const CheckedHost& host) { return host.error.empty(); });
  return verdicts;
}

}  // namespace troupe::cli
