#include "transport/mmio/rendezvous.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "platform/os/log.hpp"
#include "transport/mmio/poll_timer.hpp"
#include "transport/rendezvous/roster.hpp"

namespace troupe::mmio {
namespace {

constexpr Seconds reminder_after{10};
// Peers trust a control block only while its heartbeat moves, so a rank that finds a mismatch keeps beating
// for this long to let them find it too.
constexpr Seconds stay_after_mismatch{0.5};

}  // namespace

void Rendezvous::await_all_running() {
  try {
    await([&] {
      control_block_.echo();
      return others_where([&](int rank) {
        control_block_.check_compatible(rank);
        return !control_block_.echoes(rank);
      });
    });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::mismatch) throw;
    for (const auto end = deadline_after(stay_after_mismatch); Clock::now() < end; control_block_.beat())
      std::this_thread::sleep_for(PollTimer::max_delay);
    throw;
  }
}

void Rendezvous::await_each(const std::function<bool(int)>& ready) {
  await([&] {
    return others_where([&](int rank) {
      // Check for failure before readiness. In the other order, a rank that became ready and then left
      // between the two checks would be reported as lost.
      const std::optional<Error> failure_of = control_block_.failure_of(rank);
      if (ready(rank)) return false;
      if (!failure_of) return true;
      throw Error(ErrorCode::peer_lost,
                  fmt::format("rank {} was lost while the job was joining ({})", rank, failure_of->what()),
                  {rank});
    });
  });
}

void Rendezvous::await(const std::function<std::vector<int>()>& awaited) {
  const int self = control_block_.region().rank();
  Clock::time_point reminder = deadline_after(reminder_after);
  for (auto delay = PollTimer::min_delay;; delay = std::min(delay * 2, PollTimer::max_delay)) {
    control_block_.beat();
    const std::vector<int> ranks = awaited();
    if (ranks.empty()) return;
    if (check_) check_();
    const Clock::time_point now = Clock::now();
    if (stopwatch_.elapsed(now) >= timeout_) {
      throw Error(
          ErrorCode::timeout,
          fmt::format("rank {} gave up joining after {} s: {}. Check that each rank runs and maps the "
                      "same region, or raise {}",
                      self, timeout_.count(), describe_missing(ranks), timeout_name_),
          culprits(ranks));
    }
    if (now >= reminder) {
      log(LogLevel::warn, fmt::format("rank {} is still joining: {}", self, describe_missing(ranks)));
      reminder = Clock::time_point::max();
    }
    std::this_thread::sleep_for(delay);
  }
}

std::vector<int> Rendezvous::others_where(const std::function<bool(int)>& condition) const {
  std::vector<int> ranks;
  for (int rank = 0; rank < control_block_.region().layout().ranks(); ++rank) {
    if (rank != control_block_.region().rank() && condition(rank)) ranks.push_back(rank);
  }
  return ranks;
}

// Blame the ranks that never appeared, if there are any. A rank that did appear may have stopped echoing only
// because it was the first to time out on them.
std::vector<int> Rendezvous::culprits(const std::vector<int>& awaited) const {
  std::vector<int> missing = awaited;
  std::erase_if(missing, [&](int rank) { return control_block_.has_appeared(rank); });
  return missing.empty() ? awaited : missing;
}

std::string Rendezvous::describe_missing(const std::vector<int>& awaited) const {
  const std::vector<int> ranks = culprits(awaited);
  return fmt::format("{} {} {}", list_ranks(ranks),
                     control_block_.has_appeared(ranks.front())
                         ? "stopped answering, or served another job, in"
                         : "never came to",
                     control_block_.region().path());
}

}  // namespace troupe::mmio
