// Finds all the ranks that are late for a barrier, so that its timeout error can name each of them. The
// StallTracker follows one chain of waits, and so finds only one.
//
// Shortly before its barrier times out, a rank tells its neighbours (membership/overlay.hpp) that it has
// entered the call. Every rank that hears of the call adds whether it has entered too, and passes on what is
// new to it. A late rank takes part, because its progress thread runs. News goes out once a tick, so a rank
// sends few notices however many ranks there are.
#pragma once

#include <string>
#include <vector>

#include "actors/rank/collectives/call_checker.hpp"

namespace troupe {

class ArrivalTracker {
 public:
  /// How long the answers may take. A rank that has given none by then counts as late.
  static constexpr Seconds answer_time{1};

  /// `checker` says which collectives this rank has begun. Both arguments must outlive the tracker.
  ArrivalTracker(Ports& ports, const CallChecker& checker) : ports_(ports), checker_(checker) {}

  /// Asks which ranks have entered the collective with this number, unless that has been asked already.
  void ask(std::uint64_t call, Clock::time_point now);
  /// Records an Arrivals notice, and ignores others. Throws if it names no valid rank.
  void on_notice(const Port& from, const Notice& notice);

  [[nodiscard]] bool has_news() const { return !news_.entered.empty() || !news_.absent.empty(); }
  /// Tells the neighbours what this rank has learnt since the last time.
  void send_news();

  /// Whether some rank has yet to answer about `call`, and still has time to.
  [[nodiscard]] bool awaits_answers(std::uint64_t call, Clock::time_point now) const;
  /// The ranks that are not known to have entered `call`. Empty if the answers are about another call.
  [[nodiscard]] std::vector<int> late_ranks(std::uint64_t call) const;
  /// Says what the late ranks are doing, as in "ranks 1, 3 have not entered it".
  [[nodiscard]] std::string explain() const;

 private:
  /// A rank's answer can only move down this list.
  enum class Answer : std::uint8_t { none, absent, entered };

  void record(int rank, Answer answer);
  void record_own_answer();
  [[nodiscard]] std::vector<int> ranks_with(Answer answer) const;

  Ports& ports_;
  const CallChecker& checker_;
  /// `news_.call` is the latest collective that any rank has asked about, and the only one that is tracked.
  Arrivals news_;
  /// By rank. Empty until the first question.
  std::vector<Answer> answers_;
  Clock::time_point asked_at_;
};

}  // namespace troupe
