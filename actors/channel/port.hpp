// A Port is the handle through which a rank or a gateway (the "owner") uses one channel, which is a
// connection to one peer. The port does no I/O. It sends requests to a ChannelActor, an object on the event
// loop that drives the link (shared memory, TCP or another transport). The owner passes that actor's replies
// to `on_message`. Use a port only from its owner's message handlers.
//
// Data travels in frames. Each frame occupies a slot, one of a fixed number of buffers, until the receiver
// releases it. A free slot is a credit to send. The port counts those credits, and queues the frames that
// have arrived. Notices are small control messages, which need no slot.
//
// To send a frame, check `can_put`, write the payload to `slot`, and call `put`. To receive one, read `front`
// and call `release`, which gives the peer a credit.
#pragma once

#include <bit>
#include <optional>
#include <vector>

#include "actors/channel/channel_actor.hpp"
#include "actors/channel/store_policy.hpp"
#include "transport/outbox.hpp"

namespace troupe {

class Tracer;

class Port {
 public:
  /// `channel` must stay alive while the port is used. `receive_slots` is the number of incoming slots.
  ///
  /// A shared-memory link has a BufferExchange (transport/buffer_exchange.hpp). It puts a large payload not
  /// in the slot, but in one of the buffers that the two ends pass back and forth, at an offset that may
  /// vary. `buffer_limit` bounds the memory that this touches: a payload stays within that many bytes of its
  /// buffer's start, if it fits. A rank passes about the size of its usual payload.
  ///
  /// The exchange needs a payload's size in order to place it. An owner that starts to write before it knows
  /// the size, as a gateway does, passes 0 to turn the exchange off.
  Port(Loop& loop, ChannelActor& channel, int peer, std::uint32_t receive_slots, std::size_t buffer_limit)
      : loop_(loop),
        channel_(channel),
        peer_(peer),
        buffer_limit_(buffer_limit),
        receive_slots_(receive_slots),
        inbox_(std::bit_ceil(receive_slots)),
        inbox_mask_(inbox_.size() - 1) {}

  [[nodiscard]] int peer() const { return peer_; }
  /// As given to `trace_to`.
  [[nodiscard]] int tag() const { return tag_; }
  /// Reports every frame that is sent or received to `tracer`, unless it is null. `tag` is the number that
  /// tells this channel from the others to the same peer.
  void trace_to(Tracer* tracer, int tag) {
    tracer_ = tracer;
    tag_ = tag;
  }

  /// Whether there is a credit. It is false until the channel has opened.
  [[nodiscard]] bool can_put() const { return sent_ - freed_ < outbox_.geometry.send_depth; }
  [[nodiscard]] std::size_t credits() const {
    return can_put() ? outbox_.geometry.send_depth - (sent_ - freed_) : 0;
  }
  [[nodiscard]] bool has_buffer_exchange() const { return outbox_.buffer_exchange != nullptr; }
  [[nodiscard]] bool has_sent_frames() const { return sent_ > 0; }
  [[nodiscard]] std::uint64_t frames_sent() const { return sent_; }
  [[nodiscard]] std::uint64_t frames_received() const { return first_unread_ + unread_; }
  /// Claims the memory for the next frame's payload, and returns it. It requires `can_put`. Pass the same
  /// size to `put`, because with an exchange the size decides where the payload lies.
  [[nodiscard]] std::byte* slot(std::size_t bytes) const {
    if (uses_exchange(bytes)) return outbox_.buffer_exchange->claim(slot_, bytes);
    if (outbox_.first_slot == nullptr) return outbox_.allocator->allocate(sent_, bytes);
    return outbox_.first_slot + slot_ * outbox_.stride;
  }
  /// Hands the `front` frame's buffer to the exchange early, which `release` would otherwise do. The next
  /// `slot` can then return that same memory, which is in the cache. The reply would overwrite the frame
  /// while it is being read, so compute each output byte only from the input byte at the same offset. It does
  /// nothing unless the frame came through the exchange.
  void reuse_front_buffer() {
    if (outbox_.buffer_exchange != nullptr && front()->header->exchanged != 0 &&
        !std::exchange(kept_front_, true))
      outbox_.buffer_exchange->keep(first_unread_ % receive_slots_);
  }
  /// Call it after `slot`. Returns the policy that picks ordinary or non-temporal stores for this payload, or
  /// null if ordinary stores are always best.
  StorePolicy* store_policy(std::size_t bytes) {
    const bool has_choice =
        bytes >= StorePolicy::min_bytes && uses_exchange(bytes) && !outbox_.buffer_exchange->is_warm();
    return has_choice ? &store_policy_ : nullptr;
  }
  /// Sends a frame whose payload of `bytes` bytes is in `slot(bytes)`. `signature` identifies the call that
  /// the frame belongs to. It requires `can_put`.
  void put(FrameKind kind, const Signature& signature, std::size_t bytes = 0, std::uint8_t turn = 0) {
    const bool exchanged = uses_exchange(bytes);
    if (exchanged) outbox_.buffer_exchange->attach_to_slot(slot_, bytes);
    const Put put{{.signature = signature,
                   .bytes = static_cast<std::uint32_t>(bytes),
                   .kind = kind,
                   .exchanged = exchanged,
                   .turn = turn}};
    use_slot(put.header);
    loop_.tell(channel_, put);
  }

  /// Has the link send the next payload straight from ordinary memory, so that it need not be copied to
  /// `slot`. Call `put` next, and `reclaim` before the memory changes. Returns false, and does nothing, if
  /// the link cannot do this.
  bool lend(std::span<const std::byte> payload) {
    if (outbox_.borrower == nullptr) return false;
    borrower_ = outbox_.borrower;
    borrower_->lend(sent_, payload);
    return true;
  }
  /// Lets the link receive the next frame that is like `header` straight into `place`, if it can (see
  /// PayloadBorrower::expect). Call `reclaim` if the frame is no longer awaited.
  void expect(const FrameHeader& header, std::byte* place) {
    if (outbox_.borrower == nullptr) return;
    borrower_ = outbox_.borrower;
    borrower_->expect(frames_received(), header, place);
  }
  /// Ends the link's use of all memory that was given to `lend` and `expect`, so that it can be reused.
  void reclaim() {
    if (borrower_ != nullptr) std::exchange(borrower_, nullptr)->reclaim();
  }

  // The next two functions send data that stays in one of this rank's windows (memory that peers or an RDMA
  // device can access directly). The data must not change until `has_window_frames` is false.

  /// Like `put`, for a frame that only tells the peer about such data, for example where to read it. `bytes`
  /// is the size of that description, in `slot`, and not of the data.
  void put_window_frame(FrameKind kind, const Signature& signature, std::size_t bytes = 0);
  /// Like `put`, but the RDMA device reads the `bytes` of payload from the window, and not from `slot`.
  void put_from(LocalAddress payload, const Signature& signature, std::size_t bytes);
  /// Whether the peer has yet to release a frame that was sent by either function.
  [[nodiscard]] bool has_window_frames() const { return freed_ < window_frames_end_; }

  /// Whether the channel is connected and has slots to send in.
  [[nodiscard]] bool is_open() const { return outbox_.geometry.send_depth > 0; }
  /// How this link can reach the peer's windows, if at all.
  [[nodiscard]] WindowPath window_path() const { return outbox_.windows; }
  /// Passes any other request in messages/channel.hpp to the channel actor, such as one to start an RDMA
  /// copy.
  template <class Message>
  void tell(const Message& message) {
    loop_.tell(channel_, message);
  }

  /// The oldest frame that has not been released, or null. It stays valid until `release`.
  [[nodiscard]] const Frame* front() const {
    return unread_ > 0 ? &inbox_[first_unread_ & inbox_mask_] : nullptr;
  }
  /// Like `front`, for the unreleased frame that has `skipped` others before it.
  [[nodiscard]] const Frame* peek(std::size_t skipped) const {
    return skipped < unread_ ? &inbox_[(first_unread_ + skipped) & inbox_mask_] : nullptr;
  }
  void release() {
    reuse_front_buffer();
    kept_front_ = false;
    --unread_;
    ++first_unread_;
    loop_.tell(channel_, Release{});
  }

  /// Sends a notice to the peer.
  void notify(const Notice& notice) { tell(Notify{notice}); }

  void on_message(const Opened& message) {
    outbox_ = message.outbox;
    if (buffer_limit_ == 0) outbox_.buffer_exchange = nullptr;
    if (outbox_.buffer_exchange != nullptr) outbox_.buffer_exchange->limit_room(buffer_limit_);
  }
  void on_message(const Credit& message) { freed_ = message.freed; }
  void on_message(const Arrived& message) {
    if (unread_ > inbox_mask_) [[unlikely]]
      grow_inbox();
    inbox_[(first_unread_ + unread_++) & inbox_mask_] = message.frame;
    freed_ = message.freed;
    if (tracer_ != nullptr) [[unlikely]]
      trace_arrival(*message.frame.header);
  }
  /// Records only that the peer is up, and whether the notice is a Goodbye, which announces a normal close.
  /// The owner acts on the notice's content itself.
  void on_message(const NoticeArrived& message);
  /// Marks the port as `ended` if the peer sent Goodbye, or was never reached. That is an error only for a
  /// call that needs the peer (see `unreachable_error`). In any other case the peer or the link has failed,
  /// and this throws.
  void on_message(const Lost& message);

  /// Blames the peer for a bad frame or notice. `what` completes the sentence "rank 3 sent ...".
  [[noreturn]] void throw_protocol_error(std::string_view what) const;

  /// Whether any notice has come from the peer, which shows that the other end of the channel is up.
  [[nodiscard]] bool has_heard_from_peer() const { return heard_from_peer_; }
  /// Records that the peer has said goodbye, perhaps on another channel.
  void mark_peer_left() { peer_has_left_ = true; }
  [[nodiscard]] bool peer_has_left() const { return peer_has_left_; }
  /// Whether the link has closed, or could not be made.
  [[nodiscard]] bool ended() const { return end_.has_value(); }
  /// If the channel has ended, returns the error for a call that still needs it. `waiter` names that call in
  /// the error's text. If the peer was never reached, the error is held back for 100 ms: the peer may have
  /// left because a third rank failed, and news of that may be on its way.
  [[nodiscard]] std::optional<Error> unreachable_error(std::string_view waiter, Clock::time_point now) const;

 private:
  [[gnu::cold, gnu::noinline]] void trace_put(const FrameHeader& header) const;
  [[gnu::cold, gnu::noinline]] void trace_arrival(const FrameHeader& header) const;
  void use_slot(const FrameHeader& header) {
    if (tracer_ != nullptr) [[unlikely]]
      trace_put(header);
    ++sent_;
    slot_ = slot_ + 1 == outbox_.geometry.send_depth ? 0 : slot_ + 1;
  }
  FrameHeader begin_window_frame(FrameKind kind, const Signature& signature, std::size_t bytes);

  /// A link over TCP delivers as many frames as its window allows, which can be more than it has slots.
  [[gnu::noinline]] void grow_inbox();

  [[nodiscard]] bool uses_exchange(std::size_t bytes) const {
    return bytes >= BufferExchange::min_bytes && outbox_.buffer_exchange != nullptr;
  }

  Loop& loop_;
  ChannelActor& channel_;
  int peer_;
  int tag_ = 0;
  Tracer* tracer_ = nullptr;
  std::size_t buffer_limit_;
  std::size_t receive_slots_;
  Outbox outbox_;
  /// Null unless the link may be using memory that was given to `lend` or `expect`.
  PayloadBorrower* borrower_ = nullptr;
  /// The number of frames sent.
  std::uint64_t sent_ = 0;
  /// How many of the sent frames the peer has released.
  std::uint64_t freed_ = 0;
  /// The value of `sent_` just after the latest frame whose data stays in a window.
  std::uint64_t window_frames_end_ = 0;
  /// The index of the next outgoing slot.
  std::size_t slot_ = 0;
  StorePolicy store_policy_;
  /// A circular queue, whose size is a power of two. It holds `unread_` frames, of which the oldest has the
  /// number `first_unread_`.
  std::vector<Frame> inbox_;
  std::size_t inbox_mask_;
  std::uint64_t first_unread_ = 0;
  std::size_t unread_ = 0;
  /// `reuse_front_buffer` has already taken the front frame's buffer.
  bool kept_front_ = false;

  bool heard_from_peer_ = false;
  /// The peer sent Goodbye on this channel. `peer_has_left_` covers the other channels too.
  bool received_goodbye_ = false;
  bool peer_has_left_ = false;
  /// Why the channel ended, and the time from which `unreachable_error` reports that.
  std::optional<Fault> end_;
  Clock::time_point report_end_at_;
};

}  // namespace troupe
