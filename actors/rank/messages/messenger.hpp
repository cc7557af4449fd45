// The part of the rank actor that runs point-to-point sends and receives, matched by source and tag as in
// MPI. It runs on the event loop. A Port is its connection to one peer, which carries frames of data. Sending
// a frame needs a credit, that is, a free buffer at the peer.
//
// It has the two usual protocols. A small message is "eager": it is sent at once, and the receiver buffers it
// if no receive matches. Any other message uses a rendezvous: the sender announces it with an envelope (a
// Signature with its number, tag, type and count), and sends the data only when the receiver has "cleared" it
// with a clear-to-send frame. Either way, the receiver has a place for every frame as it arrives, so an
// unmatched message never blocks a later one. Small eager messages that have to wait for credit share a
// frame, and a large one may be cut into fragments.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "actors/rank/collectives/executor.hpp"
#include "actors/rank/gpu/staged_message.hpp"
#include "actors/rank/messages/posted_receives.hpp"
#include "actors/rank/messages/unexpected_messages.hpp"
#include "actors/rank/pending_calls.hpp"

namespace troupe {

/// No function blocks; calls continue in `on_port_update`. An exception from any function fails the whole
/// communicator. An error that concerns only one call, such as a receive's timeout, is stored in that call.
class Messenger {
 public:
  /// How many bytes of eager messages a sender may have outstanding at one receiver, which bounds what the
  /// receiver must buffer. Beyond that, even a small message uses the rendezvous. As messages are received,
  /// the receiver gives their bytes back to the budget in `refund` frames.
  static constexpr std::size_t eager_budget = 1U << 20;
  /// The size of a batch of eager messages, and the least size of a fragment of one. A frame of this size
  /// costs little beside its copies, and the receiver can read one while the sender writes the next.
  static constexpr std::size_t pipeline_bytes = 16U << 10;

  Messenger(Ports& ports, const CommunicatorInfo& group);

  [[nodiscard]] bool idle() const { return pending_.empty(); }

  // These start a call, which must stay alive until the messenger finishes it. That may be before they
  // return.
  void send(Call& call);
  /// Takes a receive, a probe or a matched probe.
  void receive(Call& call);
  /// Whether a receive or a probe would find its message at once.
  [[nodiscard]] bool has_message_for(const Call& call) { return unexpected_.find(call) != nullptr; }
  /// Cancels a receive or a probe that has not been matched or, given null, all such calls. Given a
  /// `cancellable` send, it starts to withdraw that. The call at `address` may have finished and been
  /// destroyed. Null spares the calls that a message from this rank to itself may be about to match, so
  /// follow it with `finish_cancelling`.
  void cancel(const Call* address);
  /// Call this after each message to a closing rank. Once the rank's messages to itself have arrived, it
  /// cancels the receives that were spared, and the sends to itself that no receive has matched.
  void finish_cancelling();
  /// Lets other receives match the message that a matched probe has set aside, if it is still there.
  void release_claim(std::uint64_t claim);
  /// Call this when a port that carries messages has opened, received a frame or credit, or ended.
  [[gnu::flatten, gnu::noinline]] void on_port_update(Port& port);
  /// Call this when the CUDA stream of a call on GPU memory has got further.
  void on_stream_progress();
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

  /// An eager message of which some fragments have come. They go straight to the receive that the first
  /// matched. If there was none, they are collected in `payload`, and the message is matched when it is
  /// whole.
  struct Reassembly {
    Signature envelope;
    /// The number of bytes that have come, or 0 between messages.
    std::size_t received = 0;
    Call* receive = nullptr;
    std::vector<std::byte> payload;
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
    /// How much of this rank's eager budget at the peer is in use.
    std::size_t buffered = 0;
    Stream outgoing;

    /// The `clear`, `withdraw` and `withdrawn` frames that wait for credit.
    std::deque<std::pair<FrameKind, Signature>> control_frames;
    /// Bytes of the peer's eager budget that are free again, and not yet refunded.
    std::size_t to_refund = 0;
    /// The number of the peer's messages in `unexpected_`.
    std::size_t unmatched = 0;
    Stream incoming;
    Reassembly reassembly;
  };

  /// Each eager message is charged this much on top of its payload, so that even empty ones use up the
  /// budget.
  static constexpr std::size_t bookkeeping_bytes = 128;
  /// Messages of up to this size may exceed the budget by JoinOptions::small_message_buffer.
  static constexpr std::size_t small_message_bytes = 8U << 10;
  static constexpr std::size_t min_refund = eager_budget / 4;

  static std::size_t bytes_of(const Signature& envelope) { return envelope.count * size_of(envelope.type); }
  static std::size_t cost_of(std::size_t payload_bytes) { return payload_bytes + bookkeeping_bytes; }
  /// How many of a message's elements the call moves, which is all of them unless its receive truncates it.
  static std::size_t kept_count(const Call& call, const Signature& envelope) {
    return call.count * size_of(call.signature.type) / size_of(envelope.type);
  }
  [[nodiscard]] bool is_eager(const Call& send, std::size_t buffered) const {
    if (send.synchronous || send.input.bytes > eager_bytes_) return false;
    const std::size_t total = buffered + cost_of(send.input.bytes);
    return total <= eager_budget ||
           (send.input.bytes <= small_message_bytes && total - eager_budget <= group_.small_message_buffer);
  }

  Peer& peer_state(int rank) {
    return peers_by_rank_[rank] != nullptr ? *peers_by_rank_[rank] : add_peer(rank);
  }
  /// False while a send has to wait for the GPU to copy its first segment.
  [[nodiscard]] bool can_leave(Call& send) const { return !send.gpu || staged_.at(&send).can_move(); }
  /// How a rendezvous cuts the message. Both ends do it alike.
  [[nodiscard]] Chunking chunking_of(const Call& call, const Signature& envelope) const;
  void finish(Call& call) {
    if (call.gpu && !finish_staging(call)) [[unlikely]]
      return;
    pending_.remove(call);
    ports_.finish(call);
  }

  // Functions that a small message does not need are kept out of line, since its handlers are flattened.

  // messenger.cpp: sending, and the frames.
  [[gnu::noinline]] Peer& add_peer(int rank);
  [[gnu::noinline]] void refuse_send(Call& call);
  /// Consumes every frame that has arrived from the peer.
  void read(Peer& from);
  /// Consumes the next frame, which is not a single eager message. Returns false if it must wait for the GPU.
  [[gnu::noinline]] bool read_other(Peer& from, const Frame& frame);
  [[gnu::flatten, gnu::noinline]] void read_batch(Peer& from, std::span<const std::byte> batch);
  static bool has_to_write(const Peer& to);
  /// Sends whatever is queued for the peer, as far as credit allows.
  [[gnu::noinline]] void write(Peer& to);
  // These three need a credit. `send_batch` does nothing, and returns false, unless several sends from the
  // front of the queue fit one frame.
  void send_eagerly(Peer& to, Call& call);
  bool send_batch(Peer& to);
  static void announce(Peer& to, Call& call);
  /// Sends the payload of an eager message that is not small, in as many frames as are useful and have
  /// credit.
  [[gnu::noinline]] static void put_fragments(Peer& to, const Call& call);
  /// Moves the data of the stream's first message. Returns true if that call has finished.
  bool advance(Stream& stream);

  // messenger_matching.cpp
  /// Matches a new message with the posted calls, and stores it if no receive takes it.
  void accept(Peer& from, const IncomingMessage& message, std::size_t payload_bytes);
  /// Throws unless the envelope is valid. `is_sized` says whether its count agrees with its payload.
  static void check_envelope(const Peer& from, const Signature& envelope, bool is_sized);
  void accept_fragment(Peer& from, const Signature& envelope, std::span<const std::byte> fragment);
  [[gnu::noinline]] UnexpectedMessages::Entry& store(Peer& from, const IncomingMessage& message,
                                                     std::size_t payload_bytes);
  /// Gives a stored message to a receive or a probe. Returns false if it is still there for other calls.
  [[gnu::noinline]] bool match_stored(Call& call, UnexpectedMessages::Entry& stored);
  /// Matches a message whose claim has ended with the calls that were posted meanwhile.
  void offer(UnexpectedMessages::Entry& stored);
  [[gnu::noinline]] void receive_claimed(Call& call);
  /// Gives a message to a receive. Returns false if the size or type does not fit, which fails that receive
  /// and leaves the message for another.
  bool deliver(Call& call, Peer& from, const IncomingMessage& message);
  /// The rest of `deliver`, for a message that is too large, or not of the receive's type. Sets the receive's
  /// results, or fails it and returns false.
  [[gnu::noinline]] bool match_loosely(Call& receive, const IncomingMessage& message);
  [[gnu::noinline]] void clear_to_send(Call& receive, Peer& from, const Signature& envelope);
  [[gnu::noinline]] void refuse_message(Call& receive, const IncomingMessage& message);
  [[gnu::noinline]] void finish_probe(Call& probe, const IncomingMessage& message);

  // messenger_gpu.cpp
  [[gnu::noinline]] StagedMessage& stage(Call& call, const Signature& envelope);
  /// Returns true if the matched message must not be cleared before the receive's stream has reached it.
  bool holds_clearance(Call& receive, const Signature& envelope);
  /// Runs the stream's executor on one segment after another. Returns true if all have been moved.
  [[gnu::noinline]] bool advance_segments(Stream& stream);
  [[nodiscard]] bool awaits_gpu(const Stream& stream) const;
  /// Returns false if the call is a receive whose data has yet to reach the GPU.
  [[gnu::noinline]] bool finish_staging(Call& call);

  // messenger_failures.cpp
  [[nodiscard]] std::string describe(const Call& call) const;
  void fail(Call& call, Error cause);
  void fail_as_cancelled(Call& call);
  void withdraw(Call& send);
  /// Answers a `withdraw` frame. A message that has matched needs no answer, since its send just goes on.
  void drop_envelope(Peer& from, const Signature& envelope);
  [[nodiscard]] bool has_frames_in_transit_to_self() const;
  /// Fails the sends to this peer, and the receives that are matched with its messages.
  void fail_transfers(Peer& other, const Error& cause);
  /// Forgets those same calls without finishing them. They stay in `pending_`.
  static void clear_queues(Peer& other);
  /// Throws if the call has timed out.
  void check_deadline(Call& call, Clock::time_point now) const;
  /// Returns the error for an unmatched receive that has timed out or can never be matched.
  [[nodiscard]] std::optional<Error> receive_error(Call& receive, Clock::time_point now, bool alone);

  Ports& ports_;
  const CommunicatorInfo& group_;
  /// The size of the largest eager message, which is one chunk, and at least 16 KiB.
  std::size_t eager_bytes_;
  PendingCalls pending_;
  /// How many ticks are to pass before the calls' deadlines are checked again.
  std::size_t ticks_to_skip_ = 0;
  /// The peers that this rank has exchanged messages with, in the order of their first use.
  std::vector<std::unique_ptr<Peer>> peers_;
  std::vector<Peer*> peers_by_rank_;
  PostedReceives posted_;
  UnexpectedMessages unexpected_;
  /// The sends and the matched receives on GPU memory.
  std::map<Call*, StagedMessage> staged_;
  std::vector<std::pair<Call*, Signature>> held_clearances_;
};

}  // namespace troupe
