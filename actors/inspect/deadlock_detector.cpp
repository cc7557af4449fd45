#include "actors/inspect/deadlock_detector.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <troupe/error.hpp>
#include <utility>

#include "actors/inspect/wait_graph.hpp"

namespace troupe {
namespace {

bool names_only_ranks_below(const WaitReport& report, int job_size) {
  const auto exists = [&](int rank) { return rank >= 0 && rank < job_size; };
  const auto has_valid_peer = [&](const Wait& wait) { return wait.peer == Wait::any || exists(wait.peer); };
  return exists(report.rank) && std::ranges::all_of(report.communicators, [&](const CommunicatorWaits& own) {
           return std::ranges::all_of(own.departed, exists) && std::ranges::all_of(own.waits, has_valid_peer);
         });
}

// A report has to fit in one notice. A process that waits for more than this goes unreported.
bool fits_in_a_notice(const std::vector<CommunicatorWaits>& communicators) {
  constexpr std::size_t max_bytes = 192U << 10;
  // The most that JSON takes for a communicator or a wait, apart from its lists and text, and for a rank.
  constexpr std::size_t entry_bytes = 96;
  constexpr std::size_t rank_bytes = 8;
  std::size_t bytes = 0;
  for (const CommunicatorWaits& own : communicators) {
    bytes += entry_bytes + own.departed.size() * rank_bytes;
    for (const Wait& wait : own.waits) bytes += entry_bytes + wait.call.size();
  }
  return bytes <= max_bytes;
}

}  // namespace

void DeadlockDetector::on_progress() {
  stalled_for_ = {};
  publish({});
}

void DeadlockDetector::on_stall(Seconds elapsed, std::vector<CommunicatorWaits> communicators) {
  stalled_for_ += elapsed;
  if (stalled_for_ < peer_timeout_) return;
  if (!fits_in_a_notice(communicators)) communicators.clear();
  publish(std::move(communicators));
}

bool DeadlockDetector::has_reported_stall() const {
  const auto own = reports_.find(rank_);
  return own != reports_.end() && !own->second.communicators.empty();
}

void DeadlockDetector::publish(std::vector<CommunicatorWaits> communicators) {
  const WaitReport& last = reports_[rank_];
  if (last.communicators != communicators) store(rank_, {rank_, last.version + 1, std::move(communicators)});
}

void DeadlockDetector::on_report(int from, const WaitReport& report) {
  if (!names_only_ranks_below(report, job_size_)) {
    throw Error(ErrorCode::protocol,
                fmt::format("rank {} of the job reports a wait with a rank that does not exist", from));
  }
  if (report.rank != rank_ && report.version > reports_[report.rank].version) store(from, report);
}

void DeadlockDetector::store(int from, WaitReport report) {
  const int rank = report.rank;
  reports_[rank] = std::move(report);
  arrivals_.insert_or_assign(rank, Arrival{from, ++changes_});
}

std::vector<WaitReport> DeadlockDetector::take_reports_for(int neighbour) {
  std::vector<WaitReport> due;
  const std::uint64_t sent = std::exchange(sent_[neighbour], changes_);
  if (sent == changes_) return due;
  for (const auto& [rank, arrival] : arrivals_) {
    if (arrival.change > sent && arrival.from != neighbour && rank != neighbour)
      due.push_back(reports_.at(rank));
  }
  return due;
}

bool DeadlockDetector::update() {
  if (std::exchange(searched_, changes_) == changes_) return false;
  const Deadlock previous =
      std::exchange(deadlock_, has_reported_stall() ? find_deadlock(rank_, job_size_, reports_) : Deadlock());
  return !deadlock_.cycle.empty() && deadlock_.cycle.front().rank == rank_ &&
         deadlock_.cycle != previous.cycle;
}

}  // namespace troupe
