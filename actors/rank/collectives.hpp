// A rank's collective calls, run one at a time in the order in which they were made.
#pragma once

#include <functional>

#include "actors/rank/agreement.hpp"
#include "actors/rank/blame.hpp"
#include "actors/rank/execution.hpp"
#include "actors/rank/programs.hpp"

namespace troupe {

/// What its functions throw fails the communicator.
class Collectives {
 public:
  Collectives(Ports& ports, Agreement& agreement, const Group& group)
      : ports_(ports),
        agreement_(agreement),
        blame_(ports),
        programs_(ports, group),
        execution_(ports, Lane::collective) {}

  [[nodiscard]] bool idle() const { return first_ == nullptr; }

  void start(Call& call);
  /// The port has a new frame, or new credit.
  void hear_from(Port& port);
  void hear(Port& from, const Notice& notice);
  [[nodiscard]] const Blame& blame() const { return blame_; }
  void tick(Clock::time_point now);
  /// Hands over every unfinished call, and forgets it.
  void surrender(const std::function<void(Call&)>& take);

 private:
  void begin();
  void advance();
  void pass_blame_on();
  void judge_stranger() const;
  void refuse_leftover(const Port& port, std::uint64_t last_finished) const;

  Ports& ports_;
  Agreement& agreement_;
  Blame blame_;
  Programs programs_;
  Execution execution_;
  Call* first_ = nullptr;
  Call* last_ = nullptr;
  /// Where the running call was last compared.
  const Port* probed_ = nullptr;
};

}  // namespace troupe
