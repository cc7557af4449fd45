// The waiting that a rank does while its job starts on the MMIO transport. The ranks share only a region of
// mapped memory. Each has a control block there, a few words with its heartbeat and a nonce (a random number
// that is new for each run). The MMIO network (mmio_network.cpp) uses this class while it is constructed.
#pragma once

#include <functional>

#include "messages/stopwatch.hpp"
#include "platform/settings/settings.hpp"
#include "transport/mmio/control_block.hpp"

namespace troupe::mmio {

/// Polls the ranks' control blocks while a job joins, and keeps this rank's heartbeat going meanwhile. Its
/// calls block the thread, and need no I/O loop. The region may hold any data beforehand, including that of
/// an earlier job.
class Rendezvous {
 public:
  /// `control_block` must outlive this object. The settings' timeout limits all the waits together, and a
  /// wait that exceeds it throws an error that names the missing ranks. `check`, which may be empty, is
  /// called between polls, and can throw to cancel the join.
  Rendezvous(ControlBlock& control_block, const Settings& settings, std::function<void()> check)
      : control_block_(control_block),
        timeout_(settings.timeout),
        timeout_name_(settings.timeout_name()),
        check_(std::move(check)) {}

  [[nodiscard]] Seconds time_left() { return timeout_ - stopwatch_.elapsed(); }

  /// Waits until all ranks have seen each other's fresh nonces, which proves that they are all running now.
  /// Until it returns, this rank may write only to its own control block, because the ranks may not agree on
  /// the layout of the rest. Throws if they turn out to disagree.
  void await_all_running();
  /// Call this after `await_all_running`. Waits until `ready` is true of every other rank. Throws if a rank
  /// leaves or falls silent before it is ready.
  void await_each(const std::function<bool(int)>& ready);

 private:
  /// Polls until `awaited`, which lists the ranks that are still missing, returns an empty list.
  void await(const std::function<std::vector<int>()>& awaited);
  /// The ranks, other than this one, for which `condition` is true.
  [[nodiscard]] std::vector<int> others_where(const std::function<bool(int)>& condition) const;
  /// The ranks to blame for a timeout: those of `awaited` that never appeared, or all of them if each did.
  [[nodiscard]] std::vector<int> culprits(const std::vector<int>& awaited) const;
  [[nodiscard]] std::string describe_missing(const std::vector<int>& awaited) const;

  ControlBlock& control_block_;
  Seconds timeout_;
  std::string_view timeout_name_;
  Stopwatch stopwatch_;
  std::function<void()> check_;
};

}  // namespace troupe::mmio
