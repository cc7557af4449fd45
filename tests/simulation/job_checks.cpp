// The checks of a simulated job: which outcomes are allowed, given the faults that have been injected.
#include <fmt/ranges.h>

#include "tests/simulation/job.hpp"
#include "tests/simulation/rank_process.hpp"

namespace troupe::sim {

void Job::check_call(const CommunicatorHistory& communicator, int rank, const CheckedCall& call) {
  if (!call.error) {
    if (call.signature.kind == CallKind::barrier &&
        std::ranges::min(communicator.started) < call.signature.call)
      simulator.fail("{} succeeded before every rank had entered it", call.title());
    if (call.signature.kind == CallKind::barrier && communicator.finished[rank] < call.signature.call)
      simulator.fail("{} succeeded before an earlier call", call.title());
    return;
  }
  const ErrorCode code = call.error->code();
  const bool first = communicator.id == 0;
  // A timeout is allowed in three cases. A rank was late. Or a frozen rank has resumed, and finds its
  // deadlines long past. Or a partition holds back the last frames of a rank that has left: with six or more
  // ranks, that rank may not be a neighbour of this one, so no missing heartbeat reveals the partition.
  const bool may_time_out = count(JobFault::lateness) + count(JobFault::absence) > 0 ||
                            simulator.age() >= lasting_fault_time ||
                            (communicator.members.size() >= 6 && count(JobFault::partition) > 0 &&
                             (communicator.completed || count(JobFault::early_close) > 0));
  if (harmless() || code == ErrorCode::internal || code == ErrorCode::protocol ||
      (code == ErrorCode::timeout && !may_time_out) ||
      (code == ErrorCode::mismatch && count(JobFault::mismatch) == 0))
    simulator.fail("{} had no cause to fail: {}", call.title(), call.error->what());
  if (code == ErrorCode::timeout && call.signature.kind == CallKind::barrier)
    check_late_ranks(communicator, call);
  if (first && faults_.size() == 1 && rank != last_victim_ && call.signature.kind != CallKind::shrink)
    check_culprit(call);
}

void Job::check_culprit(const CheckedCall& call) {
  const JobFault fault = faults_[0];
  const Error& error = *call.error;
  const std::vector<int>& named = error.culprits();
  // Each side of a partition blames the other.
  if (fault == JobFault::partition || fault == JobFault::borderline_partition) return;
  // A rank that waits for the late rank's message becomes late for the next collective itself.
  if (fault == JobFault::lateness && (features_.messages || features_.windows || features_.splits)) return;
  // A rank whose message or child communicator has failed calls shrink, and the others may learn of that
  // abort before they learn of the fault.
  if (error.code() == ErrorCode::aborted && (features_.splits || fault == JobFault::early_close)) return;
  // A receive from any source names no culprit when all the other ranks have left.
  if (fault == JobFault::early_close && call.peer < 0) return;
  if (fault == JobFault::absence) {
    if (!std::ranges::equal(named, absent_))
      simulator.fail("{} should have named ranks {}: {}", call.title(), fmt::join(absent_, ", "),
                     error.what());
    return;
  }
  const bool may_name_more = fault == JobFault::mismatch ||
                             std::string_view(error.what()).find("while joining") != std::string_view::npos;
  if (std::ranges::count(named, last_victim_) == 0 || (named.size() > 1 && !may_name_more))
    simulator.fail("{} should have named rank {}: {}", call.title(), last_victim_, error.what());
}

void Job::check_late_ranks(const CommunicatorHistory& communicator, const CheckedCall& call) {
  // The barrier also gets the error of any other call that fails its communicator.
  const std::string_view text = call.error->what();
  if (!text.starts_with("barrier timed out") ||
      text.find(describe(call.signature) + " on rank") == std::string_view::npos)
    return;
  for (int rank = 0; rank < std::ssize(communicator.members); ++rank) {
    if (communicator.started[rank] < call.signature.call &&
        std::ranges::count(call.error->culprits(), rank) == 0)
      simulator.fail("{} should have named rank {} too: {}", call.title(), rank, text);
  }
}

void Job::compare_decisions(const CommunicatorHistory& communicator, std::map<int, ShrinkDecision>& others,
                            int rank, const ShrinkDecision& decision) {
  const std::vector<int>& survivors = decision.survivors;
  const auto is_seen_dead = [&](int one) {
    const int process = communicator.members[one];
    const auto shares_its_host = [&](int survivor) {
      return share_host(process, communicator.members[survivor]);
    };
    return processes_[process]->process.dead() && std::ranges::any_of(survivors, shares_its_host);
  };
  for (const auto& [other, theirs] : others) {
    // One disagreement cannot be prevented. If a partition has split a host, a rank cannot know that a dead
    // rank on its host had joined another group of survivors before it died.
    const bool unknowable = count(JobFault::partition) + count(JobFault::borderline_partition) > 0 &&
                            !std::ranges::binary_search(survivors, other) &&
                            std::ranges::any_of(theirs.survivors, is_seen_dead);
    if (allow_minority || unknowable) continue;
    if (theirs.survivors == survivors && theirs.finished == decision.finished &&
        theirs.flags == decision.flags)
      break;
    simulator.fail("rank {} goes on with {} after call {}, and rank {} with {} after call {}", rank,
                   fmt::join(survivors, ", "), decision.finished, other, fmt::join(theirs.survivors, ", "),
                   theirs.finished);
  }
  others[rank] = decision;
  if (!std::ranges::binary_search(survivors, rank))
    simulator.fail("rank {} goes on, but is no survivor", rank);
}

void Job::check_agreement(const CommunicatorHistory& communicator, std::map<int, ShrinkDecision>& others,
                          int rank, const ShrinkDecision& decision) {
  compare_decisions(communicator, others, rank, decision);
  for (const int survivor : decision.survivors) {
    if ((decision.flags >> survivor % 64 & 1) != 0)
      simulator.fail("an agreement lacks the flags of survivor {}", survivor);
  }
}

void Job::check_shrink(CommunicatorHistory& communicator, int rank, const ShrinkDecision& decision) {
  compare_decisions(communicator, communicator.decisions, rank, decision);
  for (const int survivor : decision.survivors) {
    if (!communicator.shrinking.contains(survivor) || communicator.finished[survivor] < decision.finished)
      simulator.fail("survivor {} has not called shrink, or has not finished call {}", survivor,
                     decision.finished);
  }
}

bool Job::share_host(int process, int other) const {
  return directory.roster.ranks[process].host == directory.roster.ranks[other].host;
}

bool Job::is_untouched(const RankProcess& rank_process) const {
  return !rank_process.crashed() && !unaccounted_for_.contains(rank_process.process.id);
}

// Whether every rank that no fault has touched is required to finish a script.
bool Job::must_recover() const {
  const auto partly_completed = [](const auto& entry) {
    return entry.second.completed && entry.second.failed;
  };
  int untouched = 0;
  int unaccounted_for = 0;
  for (const auto& rank_process : processes_) {
    const auto shares_its_host = [&](const auto& other) {
      return is_untouched(*other) && share_host(rank_process->process.id, other->process.id);
    };
    if (is_untouched(*rank_process)) {
      ++untouched;
    } else if (unaccounted_for_.contains(rank_process->process.id) ||
               std::ranges::none_of(processes_, shares_its_host)) {
      ++unaccounted_for;
    }
  }
  return std::ranges::none_of(histories_, partly_completed) &&
         std::ranges::none_of(processes_, &RankProcess::never_joined) &&
         count(JobFault::borderline_partition) == 0 && !cut_one_way_ &&
         (count(JobFault::lateness) + count(JobFault::absence) + count(JobFault::borderline_freeze) == 0 ||
          faults_.size() == 1) &&
         (allow_minority || untouched > unaccounted_for);
}

}  // namespace troupe::sim
