// The part of the rank actor that runs point-to-point sends and receives, matched by source and tag as in
// MPI. It runs on the event loop. A Port is its connection to one peer, which carries frames of data. Sending
// a frame needs a credit, that is, a free buffer at the peer.
//
// It has the two usual protocols. A small message is "eager": it is sent at once, and the receiver buffers it
// if no receive matches. Any other message uses a rendezvous: the sender announces it with an envelope (a
// Signature with its number, tag, type and count), and sends the data only when the receiver has "cleared" it
// with a clear-to-send frame. Either way, the receiver has a place for every frame as it arrives, so an
// unmatched message never blocks a later one.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "actors/rank/collectives/executor.hpp"
#include "actors/rank/pending_calls.hpp"

namespace troupe {

/// No function blocks; calls continue in `on_port_update`. An exception from any function fails the whole
/// communicator. An error that concerns only one call, such as a receive's timeout, is stored in that call.
class Messenger {
 public:
  /// The size of the largest eager message.
  static constexpr std::size_t eager_bytes = 16U << 10;
  /// How many bytes of eager messages a sender may have outstanding at one receiver, which bounds what the
  /// receiver must buffer. Beyond that, even a small message uses the rendezvous. As messages are received,
  /// the receiver gives their bytes back to the budget in `refund` frames.
  static constexpr std::size_t eager_budget = 1U << 20;
  /// How many sends to one peer may wait for their receives. One more fails with ErrorCode::limit.
  static constexpr std::size_t max_envelopes = 1U << 16;

  Messenger(Ports& ports, const CommunicatorInfo& group) : ports_(ports), group_(group) {}

  [[nodiscard]] bool idle() const { return pending_.empty(); }

  // These start a call, which must stay alive until the messenger finishes it. That may be before they
  // return.
  void send(Call& call);
  void receive(Call& call);
  /// Cancels a receive that has not been matched or, given null, all such receives.
  void cancel(const Call* call);
  /// Call this when a port that carries messages has opened, received a frame or credit, or ended.
  [[gnu::noinline]] void on_port_update(Port& port);
  /// Call this periodically. It fails the calls whose peers are gone, and unmatched receives that have timed
  /// out. If a send or a matched receive times out, it throws, because the peer may already know of that
  /// transfer, so it cannot be cancelled. `alone` means that every other rank has left, so that a receive
  /// from any rank cannot succeed.
  void tick(Clock::time_point now, bool alone);
  void for_each_call(const CallVisitor& visit) const;
  /// Removes every unfinished call, and passes each to `fail_call`, which must complete it.
  void fail_all(const std::function<void(Call&)>& fail_call);

 private:
  /// The rendezvous messages in one direction that have been cleared. They move one at a time, in the order
  /// in which they were cleared. They use the Executor of collectives, with a plan of one step that copies
  /// from the input to the peer, or from the peer to the output.
  struct Stream {
    Stream(Ports& ports, Operand from, Operand to) : executor(ports, Lane::message) {
      plan.add({}, {from}, {to});
    }

    Plan plan;
    Program program;
    Executor executor;
    /// Each call is paired with its message's envelope.
    std::deque<std::pair<Call*, Signature>> calls;
    /// The executor has begun the first of `calls`.
    bool begun = false;
  };

  /// The state of the traffic with one rank.
  struct Peer {
    Peer(Ports& ports, int rank);

    Port& port;
    /// Sends that wait for credit on the channel.
    std::deque<Call*> queued_sends;
    /// Sends whose envelopes have gone and that wait to be cleared, by message number.
    std::map<std::uint64_t, Call*> announced;
    /// The number of the last message sent, counting from 1.
    std::uint64_t sent_count = 0;
    /// What is left of this rank's eager budget at the peer.
    std::size_t budget = eager_budget;
    Stream outgoing;

    /// Envelopes that have been matched, and whose `clear` frames wait for credit.
    std::deque<Signature> to_clear;
    /// Bytes of the peer's eager budget that are free again, and not yet refunded.
    std::size_t to_refund = 0;
    /// The number of the peer's messages in `unexpected_`.
    std::size_t unmatched = 0;
    Stream incoming;
  };

  /// A message, or its envelope, that arrived before any matching receive.
  struct Message {
    int source;
    Signature envelope;
    bool eager;
    std::vector<std::byte> payload;
  };

  Peer& peer_state(int rank);
  /// Consumes every frame that has arrived from the peer.
  void read(Peer& from);
  /// Matches a new eager message or envelope with a waiting receive, or else stores it in `unexpected_`.
  void accept(Peer& from, const Frame& frame);
  /// Sends whatever is queued for the peer, as far as credit allows.
  void write(Peer& to);
  void start_send(Peer& to, Call& call);
  /// Moves the data of the stream's first message. Returns true if that call has finished.
  bool advance(Stream& stream);
  /// Gives a message to the receive `call`. `payload` is used only if `eager`. Returns false if the size or
  /// type does not fit, which fails that receive and leaves the message for another.
  bool deliver(Call& call, Peer& from, const Signature& envelope, bool eager, const std::byte* payload);
  /// Fails the sends to this peer, and the receives that are matched with its messages.
  void fail_transfers(Peer& other, const Error& cause);
  /// Forgets those same calls without finishing them. They stay in `pending_`.
  static void clear_queues(Peer& other);
  /// Throws if the call has timed out.
  void check_deadline(Call& call, Clock::time_point now) const;
  /// Returns the error for an unmatched receive that has timed out or can never be matched.
  [[nodiscard]] std::optional<Error> receive_error(Call& receive, Clock::time_point now, bool alone);
  void finish(Call& call, std::optional<Error> error = std::nullopt);

  Ports& ports_;
  const CommunicatorInfo& group_;
  PendingCalls pending_;
  std::map<int, Peer> peers_;
  // Receives that have no message yet, and messages that have no receive yet. Both are keyed by tag, and keep
  // their order within a tag.
  std::multimap<int, Call*> posted_receives_;
  std::multimap<int, Message> unexpected_;
};

}  // namespace troupe
