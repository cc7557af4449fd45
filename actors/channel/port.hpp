// An owner's view of a channel: the credit that it has, and the frames that it has yet to read.
#pragma once

#include <optional>
#include <vector>

#include "actors/channel/channel_actor.hpp"
#include "actors/channel/store_policy.hpp"
#include "transport/buffer_exchange.hpp"

namespace troupe {

class Tracer;

class Port {
 public:
  /// Small payloads stay within the first `room` bytes of their buffers. With no room all stay in their
  /// slots, so that the owner can write one before it knows the size.
  Port(Loop& loop, ChannelActor& channel, int peer, std::uint32_t depth, std::size_t room)
      : loop_(loop), channel_(channel), peer_(peer), room_(room), depth_(depth), inbox_(depth) {}

  [[nodiscard]] int peer() const { return peer_; }
  /// Shows the tracer, unless it is null, each frame that goes or comes. `tag` is the channel's.
  void trace_to(Tracer* tracer, int tag) {
    tracer_ = tracer;
    tag_ = tag;
  }

  [[nodiscard]] bool can_put() const { return sent_ - freed_ < outbox_.geometry.send_depth; }
  [[nodiscard]] bool has_put() const { return sent_ > 0; }
  /// Where the next payload goes, if it has this size.
  [[nodiscard]] std::byte* slot(std::size_t bytes) const {
    return trades(bytes) ? outbox_.buffer_exchange->claim(slot_, bytes)
                         : outbox_.first_slot + slot_ * outbox_.stride;
  }
  /// Lets the next payload overwrite that of the front frame, as it is computed from it byte for byte.
  void reuse_front_buffer() {
    if (outbox_.buffer_exchange != nullptr && front()->header->exchanged != 0 &&
        !std::exchange(kept_front_, true))
      outbox_.buffer_exchange->keep(first_unread_);
  }
  /// After `slot`. Null unless there is a choice in how to store the payload.
  StorePolicy* store_policy(std::size_t bytes) {
    const bool open = bytes >= StorePolicy::min_bytes && trades(bytes) && !outbox_.buffer_exchange->is_warm();
    return open ? &store_policy_ : nullptr;
  }
  void put(FrameKind kind, const Signature& signature, std::size_t bytes = 0) {
    const bool exchanged = trades(bytes);
    if (exchanged) outbox_.buffer_exchange->send(slot_, bytes);
    const Put put{{.signature = signature,
                   .bytes = static_cast<std::uint32_t>(bytes),
                   .kind = kind,
                   .exchanged = exchanged}};
    use_slot(put.header);
    loop_.tell(channel_, put);
  }

  /// In place of writing the next payload to `slot`. False if the link takes no loans. `reclaim` must follow.
  bool lend(std::span<const std::byte> payload) {
    if (outbox_.borrower == nullptr) return false;
    borrower_ = outbox_.borrower;
    borrower_->lend(sent_, payload);
    return true;
  }
  void reclaim() {
    if (borrower_ != nullptr) std::exchange(borrower_, nullptr)->reclaim();
  }

  // Frames that lend the peer some of a window, which must stay as it is while `has_loans`.
  void put_loan(FrameKind kind, const Signature& signature, std::size_t bytes = 0);
  void put_from(LocalAddress payload, const Signature& signature, std::size_t bytes);
  [[nodiscard]] bool has_loans() const { return freed_ < loans_end_; }

  [[nodiscard]] bool is_open() const { return outbox_.first_slot != nullptr; }
  [[nodiscard]] WindowPath window_path() const { return outbox_.windows; }
  /// For a message that takes no slot.
  template <class Message>
  void tell(const Message& message) {
    loop_.tell(channel_, message);
  }

  /// The oldest unread frame, or null.
  [[nodiscard]] const Frame* front() const { return unread_ > 0 ? &inbox_[first_unread_] : nullptr; }
  void release() {
    reuse_front_buffer();
    kept_front_ = false;
    --unread_;
    first_unread_ = wrapped(first_unread_ + 1);
    loop_.tell(channel_, Release{});
  }

  void notify(const Notice& notice) { tell(Notify{notice}); }

  void on_message(const Opened& message) {
    outbox_ = message.outbox;
    if (room_ == 0) outbox_.buffer_exchange = nullptr;
    if (outbox_.buffer_exchange != nullptr) outbox_.buffer_exchange->limit_room(room_);
  }
  void on_message(const Credit& message) { freed_ = message.freed; }
  void on_message(const Arrived& message) {
    inbox_[wrapped(first_unread_ + unread_++)] = message.frame;
    freed_ = message.freed;
    if (tracer_ != nullptr) [[unlikely]]
      trace_arrival(*message.frame.header);
  }
  void on_message(const NoticeArrived& message);
  /// Throws if the peer went without a farewell.
  void on_message(const Lost& message);

  /// Throws a protocol error. `what` completes "rank 3 sent ...".
  [[noreturn]] void refuse(std::string_view what) const;

  [[nodiscard]] bool has_had_notice() const { return greeted_; }
  /// The peer has said goodbye, perhaps on another channel.
  void note_that_peer_left() { peer_has_left_ = true; }
  [[nodiscard]] bool peer_has_left() const { return peer_has_left_; }
  [[nodiscard]] bool ended() const { return end_.has_value(); }
  /// Why `waiter` waits here in vain, if it does.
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
  FrameHeader begin_loan(FrameKind kind, const Signature& signature, std::size_t bytes);

  [[nodiscard]] std::size_t wrapped(std::size_t index) const {
    return index >= depth_ ? index - depth_ : index;
  }

  [[nodiscard]] bool trades(std::size_t bytes) const {
    return bytes >= shm::BufferExchange::min_bytes && outbox_.buffer_exchange != nullptr;
  }

  Loop& loop_;
  ChannelActor& channel_;
  int peer_;
  int tag_ = 0;
  Tracer* tracer_ = nullptr;
  std::size_t room_;
  std::size_t depth_;
  Outbox outbox_;
  /// Null unless it has a loan.
  PayloadBorrower* borrower_ = nullptr;
  std::uint64_t sent_ = 0;
  std::uint64_t freed_ = 0;
  std::uint64_t loans_end_ = 0;
  std::size_t slot_ = 0;
  StorePolicy store_policy_;
  std::vector<Frame> inbox_;
  std::size_t first_unread_ = 0;
  std::size_t unread_ = 0;
  bool kept_front_ = false;

  bool greeted_ = false;
  bool said_goodbye_ = false;
  bool peer_has_left_ = false;
  std::optional<Fault> end_;
  Clock::time_point blame_from_;
};

}  // namespace troupe
