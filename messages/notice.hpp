// Notices are the control messages on a channel between two ranks or two gateways. Unlike data frames, they
// are not subject to flow control, so they get through even when the receiver's buffers are full.
#pragma once

#include <memory>
#include <string>
#include <troupe/error.hpp>
#include <variant>
#include <vector>

#include "messages/signature.hpp"

namespace troupe {

/// The first notice from each end. If a link ends before this arrives, it was never in use, and its end does
/// not mean that the peer died.
struct Greeting {};

/// An Error in a form that can be sent. A rank that fails sends one on every channel.
struct Fault {
  static Fault of(const Error& error) { return {error.code(), error.what(), error.culprits()}; }
  [[nodiscard]] Error error() const { return {code, what, culprits}; }

  ErrorCode code = ErrorCode::internal;
  std::string what;
  std::vector<int> culprits;
};

/// Sent to the rank that a slow collective waits for. The receiver checks that its own call of that number is
/// the same, and answers with BlockedBy.
struct CallProbe {
  Signature call;
};

/// Tells a rank that sent CallProbe or ConfirmCall which rank is really holding it up. That may be the
/// sender.
struct BlockedBy {
  int by = 0;
  /// For how many seconds the rank `by` has been in no collective. Negative if it is in one, or has not said.
  double idle = -1;
  /// That rank's last collective, if `idle` is not negative.
  Signature last{};
};

/// Sent by a closing rank, with its last collective. The receiver answers with CallConfirmed once it has
/// finished a matching call.
struct ConfirmCall {
  Signature call;
};

/// The answer to ConfirmCall.
struct CallConfirmed {};

/// The sender is closing normally. `last` is its last collective, and `last.call` is 0 if it made none.
struct Goodbye {
  Signature last;
};

class WindowMemory;

/// Gives the receiver direct access to one of the sender's one-sided memory windows. If `direct` is false,
/// the sender could not arrange that. The answer is WindowAttached.
struct WindowExposed {
  std::uint64_t window = 0;
  std::uint64_t bytes = 0;
  bool direct = false;
  // The remote address and key, for RDMA.
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  /// Not on the wire. Over shared memory, the receiving link maps the window and stores the mapping here.
  std::shared_ptr<WindowMemory> mapped{};
};

/// Says whether the sender can reach the receiver's window directly. Over RDMA it also acknowledges a
/// WindowWithdrawn, with `direct` false.
struct WindowAttached {
  std::uint64_t window = 0;
  bool direct = false;
};

/// The sender has freed the window, so the receiver must stop using it.
struct WindowWithdrawn {
  std::uint64_t window = 0;
};

/// Used inside the RDMA link, where notices and frames travel separately, to keep them in order. The receiver
/// holds back later notices until it has counted `arrivals` RDMA arrivals. A negative number ends all
/// holding.
struct OrderingMark {
  std::int64_t arrivals = 0;
};

/// A periodic sign of life. Ranks leave the fields at their defaults, and only gateways use them.
struct Heartbeat {
  /// What holds up the gateway channel's messages at the sender of this heartbeat, or empty.
  std::string blocked_by;
  /// Set by a gateway channel's sending side, if more messages are on their way or a producer may send some.
  bool active = false;
  /// Also from the sending side. If not negative, `blocked_by` describes a dead producer, and consumers
  /// should wait this long for another to replace it.
  std::int64_t replacement_ms = -1;
};

/// Lets a producer's `flush` follow its messages to other gateways. A note is about one generation, which is
/// the messages that the producer `owner` sent between two flushes.
struct FlushNote {
  enum Kind : std::uint8_t {
    /// Asks the receiver to send `settled` when none of the generation's messages is left there or further
    /// on.
    watch,
    /// The answer to `watch`.
    settled,
    /// No flush will ask about this generation again.
    forget,
    /// After a reconnection, the sender names each generation that it still tracks, and then sends
    /// `forget_others`.
    keep,
    forget_others,
  };

  std::uint64_t owner = 0;
  std::uint32_t generation = 0;
  Kind kind = watch;
  /// The serial number of the generation's last message on the gateway channel. The answer repeats it, so
  /// that the sender can ignore an answer that a later message has made out of date.
  std::uint64_t serial = 0;
  /// In an answer, how many of the messages were dead-lettered, and how many dropped.
  std::uint64_t dead_lettered = 0;
  std::uint64_t dropped = 0;
};

struct FlushNotes {
  std::vector<FlushNote> notes;
};

// The remaining notices are the round of Paxos by which survivors agree on a smaller communicator. See
// actors/rank/membership/survivor_agreement.hpp.

/// The value that the survivors agree on.
struct ShrinkDecision {
  /// The members of the new communicator, by their old ranks, in rising order.
  std::vector<int> survivors;
  /// The number of the last collective that all of them finished.
  std::uint64_t finished = 0;
};

/// The sender has taken the lead, and waits for the receiver's promise.
struct Prepare {};

/// The sender follows the receiver, and will accept no proposal from a lower rank.
struct LeaderPromise {
  /// The number of the last collective that the sender finished.
  std::uint64_t finished = 0;
  /// The last leader whose proposal the sender accepted, or -1. `accepted` is that proposal.
  int proposer = -1;
  ShrinkDecision accepted;
};

/// The leader asks a follower to accept this value.
struct Propose {
  ShrinkDecision decision;
};

/// The follower has accepted the leader's proposal.
struct Accepted {};

/// Announces the final value.
struct Decide {
  ShrinkDecision decision;
};

/// The sender will not take part in the receiver's group, which should go on without it.
struct Abandon {};

/// Names ranks that will never vote in a shrink of this communicator. A failed rank names itself when it
/// closes without having voted. A follower names to its leader the ranks that it knows to have left or died.
struct Departed {
  std::vector<int> ranks;
};

/// An alternative's index identifies it on the wire, so the order must not change.
using Notice = std::variant<Greeting, Fault, CallProbe, ConfirmCall, CallConfirmed, Goodbye, BlockedBy,
                            WindowExposed, WindowAttached, WindowWithdrawn, OrderingMark, Heartbeat, Prepare,
                            LeaderPromise, Propose, Accepted, Decide, Abandon, Departed, FlushNotes>;

}  // namespace troupe
