// Control messages between ranks. They take no slot and never wait for credit.
#pragma once

#include <memory>
#include <string>
#include <troupe/error.hpp>
#include <variant>
#include <vector>

#include "messages/signature.hpp"

namespace troupe {

/// Sent first by each end of a link. A link that ends before it was never in use, so its end is no death.
struct Greeting {};

/// An error on its way to other ranks.
struct Fault {
  static Fault of(const Error& error) { return {error.code(), error.what(), error.culprits()}; }
  [[nodiscard]] Error error() const { return {code, what, culprits}; }

  ErrorCode code = ErrorCode::internal;
  std::string what;
  std::vector<int> culprits;
};

/// "I have waited a while in this call: is yours the same?"
struct CallProbe {
  Signature call;
};

/// To a rank that sent a Probe or a Settle: "The rank that keeps us waiting is this one", which may be the
/// sender.
struct BlockedBy {
  int by = 0;
  /// Seconds for which that rank has been in no collective call; negative if it is in one, or has not said.
  double idle = -1;
  Signature last{};
};

/// "Tell me when you have finished this call, my last."
struct ConfirmCall {
  Signature call;
};

struct CallConfirmed {};

/// The sender leaves in good order. `last.call` is 0 if it made no collective call.
struct Goodbye {
  Signature last;
};

class WindowMemory;

/// "You may reach this window of mine", unless `direct` is false. It is answered by Attached.
struct WindowExposed {
  std::uint64_t window = 0;
  std::uint64_t bytes = 0;
  bool direct = false;
  // For RDMA.
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  /// Over shared memory, the receiving link maps the window and puts it here.
  std::shared_ptr<WindowMemory> mapped{};
};

struct WindowAttached {
  std::uint64_t window = 0;
  bool direct = false;
};

struct WindowWithdrawn {
  std::uint64_t window = 0;
};

/// Within a link whose notices and frames go different ways: later notices follow this many arrivals.
/// A negative number lifts every such condition.
struct OrderingMark {
  std::int64_t arrivals = 0;
};

/// A sign of life. A gateway's says what holds the channel's messages up there, if anything.
struct Heartbeat {
  std::string blocked_by;
  // From a channel's sender.
  /// More messages are on their way to the channel, or a producer may send some.
  bool active = false;
  /// Unless this is negative, `blocked_by` tells of a dead producer, and readers wait so long for another.
  std::int64_t replacement_ms = -1;
};

/// Between gateways, about one generation of one producer's messages.
struct FlushNote {
  enum Kind : std::uint8_t {
    /// Asks for `settled` once none of them is left beyond the channel.
    watch,
    settled,
    /// No flush will ask about them any more.
    forget,
    /// On a new link the sender names all that it still cares for, and `forget_others` follows.
    keep,
    forget_others,
  };

  std::uint64_t owner = 0;
  std::uint32_t generation = 0;
  Kind kind = watch;
  /// Of the last such message on the channel. It comes back in the answer, which a later message outdates.
  std::uint64_t serial = 0;
  std::uint64_t dead_lettered = 0;
  std::uint64_t dropped = 0;
};

struct FlushNotes {
  std::vector<FlushNote> notes;
};

// Survivors agree on a smaller communicator: see actors/rank/membership/survivor_agreement.hpp.

struct ShrinkDecision {
  std::vector<int> survivors;
  /// The last collective call that all of them finished.
  std::uint64_t finished = 0;
};

/// "I lead."
struct Prepare {};

/// "I follow you, and nobody below you."
struct LeaderPromise {
  std::uint64_t finished = 0;
  /// The last leader whose proposal it accepted, or -1.
  int proposer = -1;
  ShrinkDecision accepted;
};

struct Propose {
  ShrinkDecision decision;
};

struct Accepted {};

struct Decide {
  ShrinkDecision decision;
};

/// "Go on without me."
struct Abandon {};

/// "These ranks will never vote in a shrink of this communicator." A rank names itself when it leaves without
/// having voted. It names others to its leader, as a witness of their goodbyes or of their deaths on its
/// host.
struct Departed {
  std::vector<int> ranks;
};

using Notice = std::variant<Greeting, Fault, CallProbe, ConfirmCall, CallConfirmed, Goodbye, BlockedBy,
                            WindowExposed, WindowAttached, WindowWithdrawn, OrderingMark, Heartbeat, Prepare,
                            LeaderPromise, Propose, Accepted, Decide, Abandon, Departed, FlushNotes>;

}  // namespace troupe
