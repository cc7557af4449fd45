// Formats the results of `troupe check` for a person. The text grows with the hosts, and not with the pairs.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "cli/check/report.hpp"
#include "cli/text.hpp"
#include "platform/text/quantity.hpp"

namespace troupe::cli {
namespace {

// With more hosts than this, the table has a row for each host instead of each pair.
constexpr std::size_t max_hosts_for_pair_rows = 8;
// A finding with no common host names up to this many of its pairs.
constexpr std::size_t max_named = 8;

std::string_view words_for(IssueKind kind) {
  constexpr std::array words{"broken",       "link down", "stalled",   "below the minimum", "slow",
                             "high latency", "no RDMA",   "small MTU", "fewer links",       "standing by"};
  return words.at(static_cast<std::size_t>(kind));
}

std::string rate_cell(double rate) { return rate > 0 ? format_bit_rate(8 * rate) : "-"; }
std::string time_cell(double time) { return time > 0 ? format_quantity(time, Unit::seconds) : "-"; }
std::string mtu_cell(double mtu) { return mtu > 0 ? fmt::to_string(mtu) : "-"; }

std::string names_cell(const std::set<std::string>& names) {
  return clipped(fmt::to_string(fmt::join(names, ",")));
}

std::set<std::string> interfaces_of(const PairResult& pair, int end) {
  std::set<std::string> names;
  for (const LinkStatus& link : pair.links_in_use(end)) names.insert(link.interface);
  return names;
}

std::string table_of_pairs(const CheckResults& results, const CheckVerdicts& verdicts) {
  std::vector<TableRow> rows{
      {"HOST", "PEER", "TRANSPORT", "PORTS", "PEER PORTS", "MTU", "LATENCY", "SEND", "RECEIVE", "RESULT"}};
  for (std::size_t index = 0; index < results.pairs.size(); ++index) {
    const PairResult& pair = results.pairs[index];
    std::vector<std::string_view> issues;
    for (const PairIssue& issue : verdicts.issues[index]) issues.push_back(words_for(issue.kind));
    rows.push_back({results.name_of(pair, 0), results.name_of(pair, 1), clipped(pair.transport()),
                    names_cell(interfaces_of(pair, 0)), names_cell(interfaces_of(pair, 1)),
                    mtu_cell(pair.mtu()), time_cell(pair.latency()), rate_cell(pair.ends[0].send_rate),
                    rate_cell(pair.ends[1].send_rate),
                    issues.empty() ? "ok" : fmt::to_string(fmt::join(issues, ", "))});
  }
  return format_table(std::move(rows), 5);
}

// All the pairs that one host is in.
struct HostSummary {
  void add(const PairResult& pair, int end, const std::vector<PairIssue>& pair_issues) {
    if (!pair.transport().empty()) transports.insert(pair.transport());
    interfaces.merge(interfaces_of(pair, end));
    mtus.push_back(pair.mtu());
    latencies.push_back(pair.latency());
    send_rates.push_back(pair.ends.at(end).send_rate);
    receive_rates.push_back(pair.ends.at(1 - end).send_rate);
    for (const PairIssue& issue : pair_issues) ++issues[issue.kind];
  }

  [[nodiscard]] TableRow row(const CheckedHost& host) const {
    std::vector<std::string> counts;
    if (!host.error.empty()) counts.emplace_back("no contact");
    for (const auto& [kind, count] : issues) counts.push_back(fmt::format("{} ({})", words_for(kind), count));
    return {host.name,
            names_cell(transports),
            names_cell(interfaces),
            mtu_cell(quantile(mtus, 0.5)),
            time_cell(quantile(latencies, 0.5)),
            rate_cell(quantile(send_rates, 0.5)),
            rate_cell(quantile(receive_rates, 0.5)),
            counts.empty() ? "ok" : fmt::to_string(fmt::join(counts, ", "))};
  }

  std::set<std::string> transports;
  std::set<std::string> interfaces;
  std::vector<double> mtus;
  std::vector<double> latencies;
  std::vector<double> send_rates;
  std::vector<double> receive_rates;
  std::map<IssueKind, int> issues;
};

std::string table_of_hosts(const CheckResults& results, const CheckVerdicts& verdicts) {
  std::vector<HostSummary> summaries(results.hosts.size());
  for (std::size_t index = 0; index < results.pairs.size(); ++index) {
    const PairResult& pair = results.pairs[index];
    for (const int end : {0, 1}) summaries[pair.hosts.at(end)].add(pair, end, verdicts.issues[index]);
  }
  std::vector<TableRow> rows{
      {"HOST", "TRANSPORT", "PORTS", "MTU", "LATENCY", "SEND", "RECEIVE", "RESULT (PAIRS)"}};
  for (std::size_t host = 0; host < summaries.size(); ++host)
    rows.push_back(summaries[host].row(results.hosts[host]));
  return format_table(std::move(rows), 3) +
         "\nEach figure is the median of the host's pairs. --json lists every pair.";
}

std::vector<std::string> finding_lines(const CheckResults& results, const CheckVerdicts& verdicts,
                                       const CheckFinding& finding) {
  constexpr std::size_t max_detail_length = 300;
  const auto describe_pair = [&](std::size_t index) {
    const PairResult& pair = results.pairs[index];
    const auto issue = std::ranges::find(verdicts.issues[index], finding.kind, &PairIssue::kind);
    return fmt::format("{} and {}: {}", results.name_of(pair, 0), results.name_of(pair, 1),
                       clipped(issue->detail, max_detail_length));
  };
  const std::string_view words = words_for(finding.kind);
  const std::size_t count = finding.pairs.size();
  if (finding.common_host) {
    return {fmt::format("{}: {} is the common factor of {} pairs, such as {}", words,
                        results.hosts[*finding.common_host].name, count, describe_pair(finding.pairs[0]))};
  }
  if (count > 1 && count == results.pairs.size())
    return {fmt::format("{}: all {} pairs, such as {}", words, count, describe_pair(finding.pairs[0]))};
  std::vector<std::string> lines;
  lines.reserve(max_named + 1);
  for (std::size_t index = 0; index < std::min(count, max_named); ++index)
    lines.push_back(fmt::format("{}: {}", words, describe_pair(finding.pairs[index])));
  if (count > max_named)
    lines.push_back(fmt::format("{}: {}", words, counted(count - max_named, "more pair")));
  return lines;
}

std::string findings_text(const CheckResults& results, const CheckVerdicts& verdicts) {
  std::string text;
  for (const CheckedHost& host : results.hosts) {
    if (!host.error.empty())
      text += '\n' + printable(fmt::format("no contact: {} (rank {}): {}", host.name, host.rank, host.error));
  }
  for (const CheckFinding& finding : verdicts.findings) {
    for (const std::string& line : finding_lines(results, verdicts, finding)) text += '\n' + printable(line);
  }
  return text.empty() ? "" : '\n' + text;
}

std::string summary_line(const CheckResults& results, const CheckVerdicts& verdicts) {
  const auto sound =
      std::ranges::count_if(verdicts.issues, [](const auto& issues) { return issues.empty(); });
  const auto broken = std::ranges::count_if(results.pairs, &PairResult::is_broken);
  std::vector<std::string> counts;
  const auto add = [&](std::ptrdiff_t count, std::string_view what) {
    if (count > 0) counts.push_back(fmt::format("{} {}", count, what));
  };
  add(sound, "ok");
  add(std::ssize(results.pairs) - sound - broken, "with findings");
  add(broken, "broken");
  add(static_cast<std::ptrdiff_t>(results.possible_pairs() - results.pairs.size()), "not tested");
  return fmt::format("{}: {} of {} hosts, {}.", verdicts.passed ? "Passed" : "FAILED",
                     counted(results.possible_pairs(), "pair"), results.hosts.size(),
                     fmt::join(counts, ", "));
}

}  // namespace

std::string as_table(const CheckResults& results, const CheckVerdicts& verdicts) {
  if (results.hosts.size() == 1)
    return "The job has one host, so it has no links to test. Start `troupe check` on several, as you would "
           "a job.";
  std::string text;
  if (results.hosts.size() > max_hosts_for_pair_rows) {
    text = table_of_hosts(results, verdicts);
  } else if (!results.pairs.empty()) {
    text = table_of_pairs(results, verdicts);
  }
  text += findings_text(results, verdicts) + "\n\n" + summary_line(results, verdicts);
  return text.substr(text.find_first_not_of('\n'));
}

}  // namespace troupe::cli
