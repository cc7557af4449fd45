// Joins a job, and prints two round trips in microseconds: the one that plans use for the whole job, and the
// one for the ranks of this host.
#include <cstdio>

#include "actors/runtime/joined_job.hpp"

int main() try {
  using namespace troupe;
  const Settings settings = apply_settings({});
  const JoinRequest request{read_placement(process_environment, true), "", encode(read_selection_config())};
  const std::shared_ptr<Engine> engine = Engine::join(request, settings);
  const JoinedJob job(engine, request, settings, engine->network().roster());
  const std::vector<RosterEntry>& ranks = job.roster.ranks;
  std::vector<int> neighbours = job.everyone();
  std::erase_if(neighbours, [&](int rank) { return ranks[rank].host != ranks[request.placement.rank].host; });
  std::printf("%.0f %.0f\n", job.group_of(job.everyone()).round_trip * 1e6,
              job.group_of(neighbours).round_trip * 1e6);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
