// Notices are the control messages on a channel, which is a connection between two ranks or two gateways.
// Unlike frames of data, they are not subject to flow control, so they get through even when the receiver's
// buffers are full.
//
// Below, "sender" and "receiver" always mean those of the notice being described, and ranks are numbered as
// in the channel's communicator. A Signature describes one collective: its kind, count and type, and in
// `call` its number, counted from 1 on each communicator.
#pragma once

#include <memory>
#include <string>
#include <troupe/error.hpp>
#include <variant>
#include <vector>

#include "messages/signature.hpp"
#include "messages/wait_report.hpp"

namespace troupe {

/// The first notice that each side sends. A channel that closes before this arrives was never in use, so its
/// loss does not show that the peer died.
struct Greeting {};

/// An Error in a form that can be sent. A rank that fails sends one on every channel.
struct Fault {
  static Fault of(const Error& error) { return {error.code(), error.what(), error.culprits()}; }
  [[nodiscard]] Error error() const { return {code, what, culprits}; }

  ErrorCode code = ErrorCode::internal;
  std::string what;
  /// The ranks that the error names as its cause, if any.
  std::vector<int> culprits;
};

/// Sent by a rank whose collective is slow, to the rank that it waits for. `call` describes that collective.
/// The receiver checks that its own collective with the same number matches, and answers with BlockedBy.
struct CallProbe {
  Signature call;
};

/// Answers CallProbe or ConfirmCall, and names the rank that is really holding the receiver up. For example,
/// if rank 0 waits for rank 1, which waits for rank 2, then rank 1 tells rank 0 that it is blocked by rank 2.
/// It is sent again whenever the answer changes.
struct BlockedBy {
  /// The rank at the end of the chain of waits. It is the sender's own rank if the sender waits for nobody.
  int by = 0;
  /// For how many seconds the rank `by` has been outside any collective. Negative if that rank is inside one,
  /// has not answered, or no longer holds the receiver up.
  double idle = -1;
  /// That rank's last collective, if `idle` is not negative or the rank is waiting for its CUDA stream.
  Signature last{};
};

/// Says which ranks have entered the collective with the number `call`, and which have not, when a barrier is
/// about to time out. It lists only what the sender has not told the receiver before.
struct Arrivals {
  std::uint64_t call = 0;
  std::vector<int> entered;
  std::vector<int> absent;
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

/// Tells the receiver whether and how it can access one of the sender's windows, which are memory that a rank
/// allocates for its peers to read and write. The answer is WindowAttached.
struct WindowExposed {
  /// The window's id, and its size.
  std::uint64_t window = 0;
  std::uint64_t bytes = 0;
  /// False if the sender could not share or register the memory. The data must then travel in frames.
  bool direct = false;
  /// For RDMA, the id of the region that the window is (transport/rdma/region_table.hpp).
  std::uint32_t region = 0;
  /// Not on the wire. Over shared memory, the receiving link maps the window and stores the mapping here.
  std::shared_ptr<WindowMemory> mapped{};
};

/// Says whether the sender now has direct access to the receiver's window with this id. It answers
/// WindowExposed. Over RDMA it also answers WindowWithdrawn, with `direct` false, after which the window's
/// owner gets no more requests for it.
struct WindowAttached {
  std::uint64_t window = 0;
  bool direct = false;
};

/// The sender has freed the window, so the receiver must stop using it.
struct WindowWithdrawn {
  std::uint64_t window = 0;
};

/// A periodic sign of life. Ranks leave the fields at their defaults. Gateways use them to describe a gateway
/// channel, which carries queued messages one way, from an upstream gateway to a downstream one. Both of
/// those gateways send heartbeats.
struct Heartbeat {
  /// Why messages are not moving at the sender, as a text for users, or empty if nothing is wrong. Unrelated
  /// to the BlockedBy notice.
  std::string blocked_by;
  /// Set only by the upstream gateway: more messages are on their way, or a producer may still send some.
  bool active = false;
  /// Set only by the upstream gateway, when a producer has died: how long consumers should wait for another
  /// to replace it. `blocked_by` then describes the dead producer. Negative if there is no such loss to
  /// report.
  std::int64_t replacement_ms = -1;
};

/// Lets a producer's `flush`, which waits until its messages have been consumed, follow those messages to
/// other gateways. A note is about one generation: the messages that one producer sent between two flushes.
/// The upstream gateway sends every kind of note but `settled`.
struct FlushNote {
  enum Kind : std::uint8_t {
    /// Asks for `settled` once none of the generation's messages is left in the downstream gateway, or in any
    /// gateway to which that one has passed them.
    watch,
    /// The answer to `watch`.
    settled,
    /// No flush will ask about this generation again, so the receiver can stop tracking it.
    forget,
    /// Sent after a reconnection, for each generation that the sender still tracks.
    keep,
    /// Follows the last `keep`. The receiver forgets every generation that was not named, since its `forget`
    /// may have been lost with the old connection.
    forget_others,
  };

  /// The id of the producer that sent the messages.
  std::uint64_t owner = 0;
  std::uint32_t generation = 0;
  Kind kind = watch;
  /// The serial number of the generation's last message on the gateway channel. `settled` repeats it, so that
  /// the upstream gateway can ignore an answer that a later message has made out of date.
  std::uint64_t serial = 0;
  /// In `settled`, how many of the messages were moved to a dead-letter queue, and how many were dropped.
  std::uint64_t dead_lettered = 0;
  std::uint64_t dropped = 0;
};

/// Several notes in one notice, which the receiver handles in order.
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
  /// In an `agree`, the bitwise AND of their flags.
  std::uint64_t flags = 0;
};

/// Says which of a communicator's agreements a notice belongs to. Its one shrink has zeros. The calls of
/// `agree` are one series, and so are the calls of `subgroup` that have the same arguments.
struct AgreementId {
  std::uint64_t series = 0;
  /// The agreement's place in its series, from 1.
  std::uint64_t number = 0;

  auto operator<=>(const AgreementId&) const = default;
};

/// The sender has become the leader, because it believes that no lower rank is alive. It waits for the
/// receiver's LeaderPromise.
struct Prepare {
  AgreementId agreement{};
};

/// The sender takes the receiver as its leader, and will accept no proposal from an earlier leader, that is,
/// from a rank below the receiver.
struct LeaderPromise {
  /// The number of the last collective that the sender finished.
  std::uint64_t finished = 0;
  /// The last leader whose proposal the sender accepted, or -1. `accepted` is that proposal.
  int proposer = -1;
  ShrinkDecision accepted;
  /// The sender's argument to `agree`.
  std::uint64_t flags = 0;
  AgreementId agreement{};
};

/// The leader asks a follower to accept this value.
struct Propose {
  ShrinkDecision decision;
  AgreementId agreement{};
};

/// The follower has accepted the leader's proposal.
struct Accepted {
  AgreementId agreement{};
};

/// Announces the final value.
struct Decide {
  ShrinkDecision decision;
  AgreementId agreement{};
};

/// The sender will not take part in the receiver's group, because its own shrink has failed or it has moved
/// on to a higher leader. The receiver stops waiting for it. Unlike a Departed rank, the sender may still be
/// part of a rival group, so it counts against the receiver's majority.
struct Abandon {
  AgreementId agreement{};
};

/// Names ranks that will never vote in this agreement, so that the leader can leave them out when it counts
/// its majority. A failed rank names itself when it closes without having voted. A follower names to its
/// leader the ranks that it knows to have left or died.
struct Departed {
  std::vector<int> ranks;
  AgreementId agreement{};
};

/// An alternative's index identifies it on the wire, so the order must not change.
using Notice = std::variant<Greeting, Fault, CallProbe, ConfirmCall, CallConfirmed, Goodbye, BlockedBy,
                            WindowExposed, WindowAttached, WindowWithdrawn, Heartbeat, Prepare, LeaderPromise,
                            Propose, Accepted, Decide, Abandon, Departed, FlushNotes, Arrivals, WaitReport>;

}  // namespace troupe
