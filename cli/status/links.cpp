// Formats a job's links to other hosts for `troupe status`. A link is a PathStatus: one pair of interfaces
// or of RDMA ports between a rank and one of its peers.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/status/host_status.hpp"
#include "cli/text.hpp"
#include "platform/text/quantity.hpp"

namespace troupe::cli {
namespace {

// With more links than this, the table has a row for each interface and state instead of each link.
constexpr std::size_t max_link_rows = 16;

struct RankLink {
  int rank;
  const PathStatus* path;
};
using RankLinks = std::vector<RankLink>;

// Gives the lowest and the highest of the measured values, or one value if they read the same.
template <class Number, class Format>
std::string format_spread(const RankLinks& links, Number PathStatus::* field, Format format) {
  std::set<Number> values;
  for (const RankLink& link : links) {
    if (link.path->*field > 0) values.insert(link.path->*field);
  }
  if (values.empty()) return "-";
  const std::string lowest = format(*values.begin());
  const std::string highest = format(*values.rbegin());
  return lowest == highest ? lowest : lowest + " to " + highest;
}

// Adds the columns MTU, STREAMS, RATE and ROUND TRIP, and the remark at the end.
TableRow with_figures(TableRow row, const RankLinks& links) {
  std::int64_t streams = 0;
  for (const RankLink& link : links) streams += link.path->streams;
  const bool is_plain = std::ranges::any_of(
      links, [](const RankLink& link) { return link.path->streams > 0 && !link.path->encrypted; });
  row.push_back(format_spread(links, &PathStatus::mtu, [](int mtu) { return std::to_string(mtu); }));
  row.push_back(std::to_string(streams));
  row.push_back(
      format_spread(links, &PathStatus::rate, [](double rate) { return format_bit_rate(8 * rate); }));
  row.push_back(format_spread(links, &PathStatus::round_trip,
                              [](double time) { return format_quantity(time, Unit::seconds); }));
  row.emplace_back(is_plain ? "not encrypted" : "");
  return row;
}

std::string table_of_each_link(const RankLinks& links) {
  std::vector<TableRow> rows{{"RANK", "PEER", "TRANSPORT", "INTERFACE", "PEER ADDRESS", "LINK", "MTU",
                              "STREAMS", "RATE", "ROUND TRIP", ""}};
  for (const RankLink& link : links) {
    const PathStatus& path = *link.path;
    rows.push_back(
        with_figures({std::to_string(link.rank), std::to_string(path.peer), clipped(path.transport),
                      clipped(path.interface), clipped(path.remote_ip), clipped(path.state)},
                     {link}));
  }
  return format_table(std::move(rows), 6);
}

std::string table_by_interface(const RankLinks& links) {
  std::map<TableRow, RankLinks> groups;
  for (const RankLink& link : links)
    groups[{clipped(link.path->transport), clipped(link.path->interface), clipped(link.path->state)}]
        .push_back(link);
  std::vector<TableRow> rows{
      {"TRANSPORT", "INTERFACE", "LINK", "COUNT", "MTU", "STREAMS", "RATE", "ROUND TRIP", ""}};
  for (const auto& [key, group] : groups) {
    if (rows.size() > max_link_rows) break;
    rows.push_back(with_figures({key[0], key[1], key[2], std::to_string(group.size())}, group));
  }
  return format_table(std::move(rows), 3) + fmt::format("\n--json lists all {} links.", links.size());
}

std::string short_rank_list(const std::set<int>& ranks) {
  constexpr std::size_t max_length = 40;
  const std::string all = rank_list({ranks.begin(), ranks.end()});
  return all.size() <= max_length
             ? all
             : fmt::format("{}, ... ({} in all)", all.substr(0, all.rfind(',', max_length)), ranks.size());
}

// The table by interface does not say whose links are down, which is what shows where the fault is.
std::string describe_down_links(const RankLinks& links) {
  std::map<std::string, std::pair<std::set<int>, std::set<int>>> ends;
  for (const auto& [rank, path] : links) {
    const std::string interface = clipped(path->interface);
    if (path->state != "down" || (ends.size() == max_link_rows && !ends.contains(interface))) continue;
    ends[interface].first.insert(rank);
    ends[interface].second.insert(path->peer);
  }
  std::string text;
  for (const auto& [interface, ranks] : ends) {
    text += fmt::format("\nDown: {} from {} to {}.", printable(interface), short_rank_list(ranks.first),
                        short_rank_list(ranks.second));
  }
  return text;
}

}  // namespace

std::string links_table(const JobStatus& job) {
  RankLinks links;
  for (const auto& [number, rank] : job.ranks) {
    for (const PathStatus& path : rank.paths) links.push_back({number, &path});
  }
  if (links.empty()) return "";
  std::ranges::stable_sort(links, {},
                           [](const RankLink& link) { return std::pair(link.rank, link.path->peer); });
  return links.size() <= max_link_rows ? table_of_each_link(links)
                                       : table_by_interface(links) + describe_down_links(links);
}

}  // namespace troupe::cli
