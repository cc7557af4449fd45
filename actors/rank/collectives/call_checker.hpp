// Checks what other ranks say of their collective calls against this rank's own. Throws where they differ.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "actors/rank/ports.hpp"

namespace troupe {

class CallChecker {
 public:
  explicit CallChecker(Ports& ports) : ports_(ports) {}

  [[nodiscard]] std::uint64_t begun() const { return begun_; }
  [[nodiscard]] std::uint64_t finished() const { return finished_; }
  [[nodiscard]] const Signature& last() const { return history_[begun_ % history_.size()]; }

  void begin(const Signature& call) {
    history_[++begun_ % history_.size()] = call;
    if (absentee_ || !claims_.empty()) [[unlikely]]
      review();
  }

  void finish() {
    finished_ = begun_;
    if (!claims_.empty()) [[unlikely]]
      review();
  }

  void hear(Port& from, const Notice& notice);

  /// `theirs` is on a frame that the call of its number did not take.
  [[noreturn, gnu::noinline]] void refuse_leftover(int peer, const Signature& theirs) const;

  /// Asks every rank that was sent data to confirm that it agreed with it. Asks once.
  void ask_to_settle();
  /// A rank that has yet to confirm, or null.
  [[nodiscard]] const Port* unsettled() const;
  [[nodiscard]] bool asked() const { return asked_; }

 private:
  /// Another rank's call, kept until this rank has made its own of that number.
  struct Claim {
    Port* from;
    Signature call;
    bool wants_answer;
  };

  /// Of the ranks that have left, the one that made the fewest calls.
  struct Absentee {
    int rank;
    Signature last;
  };

  [[gnu::noinline]] void review();
  void compare(int peer, const Signature& theirs) const;

  Ports& ports_;
  std::uint64_t begun_ = 0;
  std::uint64_t finished_ = 0;
  std::array<Signature, 256> history_{};
  std::vector<Claim> claims_;
  std::optional<Absentee> absentee_;
  bool asked_ = false;
  std::vector<const Port*> unsettled_;
};

}  // namespace troupe
