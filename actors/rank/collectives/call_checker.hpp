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
    if (earliest_departure_ || !peer_calls_.empty()) [[unlikely]]
      check_peer_calls();
  }

  void finish() {
    finished_ = begun_;
    if (!peer_calls_.empty()) [[unlikely]]
      check_peer_calls();
  }

  void on_notice(Port& from, const Notice& notice);

  /// `theirs` is on a frame that the call of its number did not take.
  [[noreturn, gnu::noinline]] void reject_stale_frame(int peer, const Signature& theirs) const;

  /// Asks every rank that was sent data to confirm that it agreed with it. Asks once.
  void request_confirmation();
  /// A rank that has yet to confirm, or null.
  [[nodiscard]] const Port* unconfirmed() const;
  [[nodiscard]] bool has_requested_confirmation() const { return requested_confirmation_; }

 private:
  /// Another rank's call, kept until this rank has made its own of that number.
  struct PeerCall {
    Port* from;
    Signature call;
    bool wants_confirmation;
  };

  /// Of the ranks that have left, the one that made the fewest calls.
  struct DepartedRank {
    int rank;
    Signature last;
  };

  [[gnu::noinline]] void check_peer_calls();
  void compare(int peer, const Signature& theirs) const;

  Ports& ports_;
  std::uint64_t begun_ = 0;
  std::uint64_t finished_ = 0;
  std::array<Signature, 256> history_{};
  std::vector<PeerCall> peer_calls_;
  std::optional<DepartedRank> earliest_departure_;
  bool requested_confirmation_ = false;
  std::vector<const Port*> unconfirmed_;
};

}  // namespace troupe
