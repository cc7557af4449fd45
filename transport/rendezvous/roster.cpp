#include "transport/rendezvous/roster.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace troupe {

void check_agreement(const Hello& first, const Hello& hello) {
  const auto require = [&](std::string_view field, auto expected, auto found) {
    if (expected == found) return;
    throw Error(ErrorCode::mismatch,
                fmt::format("ranks disagree on {}: rank {} has {}, rank {} has {}", field, first.rank,
                            expected, hello.rank, found),
                {std::min(first.rank, hello.rank), std::max(first.rank, hello.rank)});
  };
  require("the size of the job", first.size, hello.size);
  require("strict mode", first.strict, hello.strict);
}

Roster make_roster(std::span<const Hello> hellos) {
  struct Machine {
    std::size_t ranks = 0;
    std::set<int> cpus;
    std::map<std::string, int> ranks_in_group;
  };
  std::map<std::string, Machine> machines;
  std::map<std::string, int> hosts;
  Roster roster{{}, hellos.front().transports, hellos.front().selection};
  for (const Hello& hello : hellos) {
    Machine& machine = machines[hello.machine];
    ++machine.ranks;
    machine.cpus.insert(hello.cpus.begin(), hello.cpus.end());
    ++machine.ranks_in_group[hello.cpu_quota_group];
    hosts.try_emplace(hello.host, static_cast<int>(hosts.size()));
    std::erase_if(roster.transports,
                  [&](const std::string& name) { return std::ranges::count(hello.transports, name) == 0; });
  }
  for (const Hello& hello : hellos) {
    Machine& machine = machines[hello.machine];
    const bool rationed =
        hello.cpu_quota > 0 && machine.ranks_in_group[hello.cpu_quota_group] > hello.cpu_quota;
    roster.ranks.push_back({{},
                            hosts[hello.host],
                            machine.ranks > machine.cpus.size(),
                            rationed,
                            hello.numa_node,
                            hello.process});
  }
  return roster;
}

// Ranks that are threads of one process all offer the same places, so taking the first free one cannot leave
// a later rank without.
CommonJob find_common_job(std::span<const Hello> hellos) {
  for (const LiveJob& candidate : hellos.front().live_jobs) {
    CommonJob common{candidate.job, {}};
    std::set<int> taken;
    for (const Hello& hello : hellos) {
      const auto offer = std::ranges::find(hello.live_jobs, candidate.job, &LiveJob::job);
      if (offer == hello.live_jobs.end()) break;
      const auto place = std::ranges::find_if(offer->ranks, [&](int rank) { return !taken.contains(rank); });
      if (place == offer->ranks.end()) break;
      taken.insert(*place);
      common.ranks.push_back(*place);
    }
    if (common.ranks.size() == hellos.size()) return common;
  }
  return {};
}

}  // namespace troupe
