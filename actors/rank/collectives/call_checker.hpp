// Checks that all ranks make the same collective calls in the same order. Each rank actor has one checker.
//
// Collectives are numbered from 1, and each is described by a Signature: its number, kind, count, type and so
// on. A peer sends one of its signatures in a notice (a control message, see messages/notice.hpp) when it has
// waited long (CallProbe), wants to close (ConfirmCall) or leaves (Goodbye). This rank compares it with its
// own call of that number. A difference is thrown as an Error, which fails the communicator.
#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "actors/rank/ports.hpp"

namespace troupe {

/// Counts one rank's collectives, and remembers the signatures of the last 256. A peer's signature of an
/// older call goes unchecked. A Port is the rank's connection to one peer; `ports` owns them all.
class CallChecker {
 public:
  explicit CallChecker(Ports& ports) : ports_(ports) {}

  /// The number of the last collective that this rank began, or 0.
  [[nodiscard]] std::uint64_t begun() const { return begun_; }
  /// How many collectives have finished, counting up to the first that has not.
  [[nodiscard]] std::uint64_t finished() const { return finished_; }
  /// The last collective that this rank began.
  [[nodiscard]] const Signature& last() const { return history_[begun_ % history_.size()]; }

  /// Records the next collective. Throws if a peer has sent a different signature for that number, or has
  /// left before making the oldest unfinished call.
  void begin(const Signature& call) {
    history_[++begun_ % history_.size()] = call;
    if (earliest_departure_ || !peer_calls_.empty()) [[unlikely]]
      check_peer_calls();
  }

  /// Records that the running collective has finished, and answers the peers that wait for its confirmation.
  void finish() {
    finished_ = begun_;
    if (!peer_calls_.empty()) [[unlikely]]
      check_peer_calls();
  }

  /// The same for calls that overlap: all up to this number have finished. Throws like `begin`.
  void finish_up_to(std::uint64_t call) {
    if (std::exchange(finished_, call) != call && (earliest_departure_ || !peer_calls_.empty()))
      check_peer_calls();
  }

  /// Takes CallProbe, ConfirmCall, CallConfirmed and Goodbye, and ignores other notices. Throws like `begin`.
  void on_notice(Port& from, const Notice& notice);

  /// Throws the error for a frame of data from `peer` that this rank's call did not expect. `theirs` is the
  /// signature in the frame. The error says how the two calls differ, if they do.
  [[noreturn, gnu::noinline]] void reject_stale_frame(int peer, const Signature& theirs) const;

  /// Before a close, sends this rank's last collective to every peer that it has ever sent collective data
  /// to. Each answers with CallConfirmed once it has finished a matching call. Without that, a rank that only
  /// sent would never learn of a mismatch. Calling this again does nothing.
  void request_confirmation();
  /// The port of a rank that has yet to confirm, or null.
  [[nodiscard]] const Port* unconfirmed() const;
  [[nodiscard]] bool has_requested_confirmation() const { return requested_confirmation_; }

 private:
  /// A peer's call, kept until this rank has begun its own call of that number or, if the peer wants
  /// confirmation, finished it.
  struct PeerCall {
    Port* from;
    Signature call;
    bool wants_confirmation;
  };

  /// A rank that has said goodbye, and its last collective.
  struct DepartedRank {
    int rank;
    Signature last;
  };

  /// Compares and answers the entries of `peer_calls_` that this rank has caught up with.
  [[gnu::noinline]] void check_peer_calls();
  void compare(int peer, const Signature& theirs) const;

  Ports& ports_;
  std::uint64_t begun_ = 0;
  std::uint64_t finished_ = 0;
  std::array<Signature, 256> history_{};
  std::vector<PeerCall> peer_calls_;
  /// Of the ranks that have left, the one that made the fewest calls. No later collective can finish.
  std::optional<DepartedRank> earliest_departure_;
  bool requested_confirmation_ = false;
  std::vector<const Port*> unconfirmed_;
};

}  // namespace troupe
