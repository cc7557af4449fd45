// What a job must do, given the faults that have struck it.
#include <fmt/ranges.h>

#include "tests/simulation/job.hpp"
#include "tests/simulation/player.hpp"

namespace troupe::sim {

void Job::judge(const Chronicle& communicator, int rank, const Errand& call) {
  if (!call.error) {
    if (call.signature.collective == Collective::barrier &&
        std::ranges::min(communicator.started) < call.signature.call)
      world.fail("{} succeeded before every rank had entered it", call.title());
    return;
  }
  const ErrorCode code = call.error->code();
  const bool first = communicator.id == 0;
  // One that thaws is past its deadlines. From six ranks up, one that leaves may have no neighbour here,
  // whose heartbeats would show that its last words are cut off.
  const bool may_time_out = count(Mishap::lateness) > 0 || world.age() >= long_after ||
                            (communicator.members.size() >= 6 && count(Mishap::partition) > 0 &&
                             (communicator.completed || count(Mishap::desertion) > 0));
  if (harmless() || code == ErrorCode::internal || code == ErrorCode::protocol ||
      (code == ErrorCode::timeout && !may_time_out) ||
      (code == ErrorCode::mismatch && count(Mishap::mismatch) == 0))
    world.fail("{} had no cause to fail: {}", call.title(), call.error->what());
  if (first && mishaps_.size() == 1 && rank != last_victim_ &&
      call.signature.collective != Collective::shrink)
    judge_culprit(call);
}

void Job::judge_culprit(const Errand& call) {
  const Mishap mishap = mishaps_[0];
  const Error& error = *call.error;
  const std::vector<int>& named = error.culprits();
  // Each side of a partition blames the other.
  if (mishap == Mishap::partition || mishap == Mishap::relapse) return;
  // A rank that waits for a message is late for the next collective itself.
  if (mishap == Mishap::lateness && (repertoire_.messages || repertoire_.windows || repertoire_.splits))
    return;
  // One whose message or child communicator has failed calls shrink, which the others may hear of first.
  if (error.code() == ErrorCode::aborted && (repertoire_.splits || mishap == Mishap::desertion)) return;
  // A receive from any rank blames none when all have left.
  if (mishap == Mishap::desertion && call.peer < 0) return;
  const bool may_name_more = mishap == Mishap::mismatch ||
                             std::string_view(error.what()).find("while joining") != std::string_view::npos;
  if (std::ranges::count(named, last_victim_) == 0 || (named.size() > 1 && !may_name_more))
    world.fail("{} should have named rank {}: {}", call.title(), last_victim_, error.what());
}

void Job::judge(Chronicle& communicator, int rank, const Accord& accord) {
  const std::vector<int>& survivors = accord.survivors;
  const auto is_seen_dead = [&](int one) {
    const int process = communicator.members[one];
    const auto is_witness = [&](int survivor) { return share_host(process, communicator.members[survivor]); };
    return players_[process]->process.dead() && std::ranges::any_of(survivors, is_witness);
  };
  for (const auto& [other, theirs] : communicator.accords) {
    // If a partition has split a host, a rank cannot know that a dead rank there had first gone on without
    // it.
    const bool unknowable = count(Mishap::partition) + count(Mishap::relapse) > 0 &&
                            !std::ranges::binary_search(survivors, other) &&
                            std::ranges::any_of(theirs.survivors, is_seen_dead);
    if (allow_minority || unknowable) continue;
    if (theirs.survivors == survivors && theirs.finished == accord.finished) break;
    world.fail("rank {} goes on with {} after call {}, and rank {} with {} after call {}", rank,
               fmt::join(survivors, ", "), accord.finished, other, fmt::join(theirs.survivors, ", "),
               theirs.finished);
  }
  communicator.accords[rank] = accord;
  if (!std::ranges::binary_search(survivors, rank)) world.fail("rank {} goes on, but is no survivor", rank);
  for (const int survivor : survivors) {
    if (!communicator.shrinking.contains(survivor) || communicator.finished[survivor] < accord.finished)
      world.fail("survivor {} has not called shrink, or has not finished call {}", survivor, accord.finished);
  }
}

bool Job::share_host(int process, int other) const {
  return directory.roster.ranks[process].host == directory.roster.ranks[other].host;
}

bool Job::is_untouched(const Player& player) const {
  return !player.crashed() && !doubtful_.contains(player.process.id);
}

// Whether all those that no fault has touched must get through a script.
bool Job::must_recover() const {
  const auto torn = [](const auto& entry) { return entry.second.completed && entry.second.failed; };
  int untouched = 0;
  int unaccounted_for = 0;
  for (const auto& player : players_) {
    const auto is_witness = [&](const auto& other) {
      return is_untouched(*other) && share_host(player->process.id, other->process.id);
    };
    if (is_untouched(*player)) {
      ++untouched;
    } else if (doubtful_.contains(player->process.id) || std::ranges::none_of(players_, is_witness)) {
      ++unaccounted_for;
    }
  }
  return std::ranges::none_of(chronicles_, torn) && std::ranges::none_of(players_, &Player::never_joined) &&
         count(Mishap::relapse) == 0 && !cut_one_way_ &&
         (count(Mishap::lateness) + count(Mishap::nap) == 0 || mishaps_.size() == 1) &&
         (allow_minority || untouched > unaccounted_for);
}

}  // namespace troupe::sim
