// `wait_for_any`. Unlike `when_any`, it must leave each task's one callback unused, so it can only run an
// event loop or poll.
#include <algorithm>
#include <troupe/future.hpp>

#include "api/calls/operation.hpp"
#include "platform/os/system.hpp"

namespace troupe {
namespace {

using detail::Operation;

// Polls a future that is no plain call, since `calls_by_loop` does not know its event loop.
bool poll_derived(const FutureRef& future) {
  return !future.task().is_operation && detail::wait_for(future.task(), Seconds::zero());
}

// The futures that are plain calls, grouped by their event loops.
struct LoopCalls {
  Driver* driver;
  std::vector<CallState*> states;
};

std::vector<LoopCalls> calls_by_loop(std::span<const FutureRef> futures) {
  std::vector<LoopCalls> loops;
  for (const FutureRef& future : futures) {
    future.task().fork_guard.throw_if_inherited();
    if (!future.task().is_operation) continue;
    auto& operation = static_cast<Operation&>(future.task());
    auto loop = std::ranges::find(loops, &operation.driver(), &LoopCalls::driver);
    if (loop == loops.end()) {
      loop = loops.insert(loop, {&operation.driver(), {}});
      loop->states.reserve(futures.size());
    }
    loop->states.push_back(&operation.state());
  }
  return loops;
}

}  // namespace

bool wait_for_any(std::span<const FutureRef> futures, Seconds limit) {
  if (futures.size() <= 1) return !futures.empty() && detail::wait_for(futures[0].task(), limit);
  if (!(limit > Seconds::zero())) limit = Seconds::zero();
  const std::vector<LoopCalls> loops = calls_by_loop(futures);
  const detail::ContinuationQueue::Pause pause(limit > Seconds::zero());
  if (loops.size() == 1 && loops[0].states.size() == futures.size())
    return loops[0].driver->wait_for_any(loops[0].states, limit);

  // The slices grow, so that a short wait ends promptly and a long one mostly sleeps.
  constexpr Seconds first_slice{5e-6};
  constexpr Seconds max_slice{2e-3};
  const Clock::time_point deadline = deadline_after(limit);
  for (Seconds slice = first_slice;; slice = std::min(1.25 * slice, max_slice)) {
    for (const LoopCalls& loop : loops) {
      if (loop.driver->wait_for_any(loop.states, Seconds::zero())) return true;
    }
    if (std::ranges::any_of(futures, poll_derived)) return true;
    const Seconds left = deadline - Clock::now();
    if (left <= Seconds::zero()) return false;
    const Seconds wait = std::min(slice, left);
    if (loops.empty() ? detail::wait_for(futures[0].task(), wait)
                      : loops[0].driver->wait_for_any(loops[0].states, wait))
      return true;
  }
}

}  // namespace troupe
