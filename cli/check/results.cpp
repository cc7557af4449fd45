#include "cli/check/results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace troupe::cli {

bool PairResult::is_broken() const {
  return std::ranges::any_of(ends, [](const EndReport& end) { return end.outcome != TestOutcome::passed; });
}

std::string PairResult::transport() const {
  std::string found;
  for (const EndReport& end : ends) {
    for (const LinkStatus& link : end.links) {
      if (link.state == "up" && found != "verbs") found = link.transport;
    }
  }
  return found;
}

std::vector<LinkStatus> PairResult::links_in_use(int end) const {
  std::vector<LinkStatus> links = ends.at(end).links;
  const std::string used = transport();
  std::erase_if(links, [&](const LinkStatus& link) { return link.state != "up" || link.transport != used; });
  return links;
}

int PairResult::mtu() const {
  int smallest = 0;
  for (const int end : {0, 1}) {
    for (const LinkStatus& link : links_in_use(end)) {
      if (link.mtu > 0 && (smallest == 0 || link.mtu < smallest)) smallest = link.mtu;
    }
  }
  return smallest;
}

double PairResult::latency() const { return ends[0].latency; }
double PairResult::bandwidth() const { return std::min(ends[0].send_rate, ends[1].send_rate); }

void make_names_distinct(std::vector<CheckedHost>& hosts) {
  std::map<std::string, int> uses;
  for (const CheckedHost& host : hosts) ++uses[host.name];
  for (CheckedHost& host : hosts) {
    if (uses[host.name] > 1) host.name += fmt::format("/{}", host.rank);
  }
}

double quantile(std::vector<double> values, double share) {
  std::erase_if(values, [](double value) { return value <= 0; });
  if (values.empty()) return 0;
  // Rounding away from the middle keeps a quartile of two or three values apart from their median.
  const double position = share * static_cast<double>(values.size() - 1);
  const auto chosen =
      values.begin() + static_cast<std::ptrdiff_t>(share > 0.5 ? std::ceil(position) : std::floor(position));
  std::ranges::nth_element(values, chosen);
  return *chosen;
}

}  // namespace troupe::cli
