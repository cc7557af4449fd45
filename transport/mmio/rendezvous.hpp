// How ranks find each other in a region that may hold anything. It blocks, and needs no loop.
#pragma once

#include <functional>

#include "messages/stopwatch.hpp"
#include "transport/mmio/control_block.hpp"

namespace troupe::mmio {

class Rendezvous {
 public:
  /// `check` is a Ticket's.
  Rendezvous(ControlBlock& control_block, Seconds timeout, std::function<void()> check)
      : control_block_(control_block), timeout_(timeout), check_(std::move(check)) {}

  [[nodiscard]] Seconds time_left() { return timeout_ - stopwatch_.elapsed(); }

  /// Returns once all ranks have echoed the same nonces. Till then nothing but the desk may be written.
  void gather();
  /// After that, returns once `ready` holds of each other rank. Throws if one goes before it is ready.
  void await_each(const std::function<bool(int)>& ready);

 private:
  /// Beats and sleeps until `awaited` gives no rank.
  void await(const std::function<std::vector<int>()>& awaited);
  [[nodiscard]] std::vector<int> others_where(const std::function<bool(int)>& condition) const;
  [[nodiscard]] std::vector<int> culprits(const std::vector<int>& awaited) const;
  [[nodiscard]] std::string obstacle(const std::vector<int>& awaited) const;

  ControlBlock& control_block_;
  Seconds timeout_;
  Stopwatch stopwatch_;
  std::function<void()> check_;
};

}  // namespace troupe::mmio
