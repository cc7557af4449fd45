// An owner's view of a channel: the credit that it has, and the frames that it has yet to read.
#pragma once

#include <optional>
#include <vector>

#include "actors/channel.hpp"
#include "actors/store_policy.hpp"

namespace troupe {

class Port {
 public:
  /// Small payloads stay within the first `room` bytes of their slots.
  Port(Loop& loop, ChannelActor& channel, int peer, std::uint32_t depth, std::size_t room)
      : loop_(loop), channel_(channel), peer_(peer), room_(room), inbox_(depth) {}

  [[nodiscard]] int peer() const { return peer_; }

  [[nodiscard]] bool can_put() const { return sent_ - freed_ < outbox_.geometry.send_depth; }
  [[nodiscard]] bool has_put() const { return sent_ > 0; }
  /// Where the next payload goes, if it has this size.
  [[nodiscard]] std::byte* slot(std::size_t bytes) const {
    return outbox_.first_slot + slot_ * outbox_.stride + line_for(bytes) * FrameHeader::line_bytes;
  }
  /// Null unless a payload of this size has a choice.
  StorePolicy* store_policy(std::size_t bytes) { return roams(bytes) ? &store_policy_ : nullptr; }
  void put(FrameKind kind, const Signature& signature, std::size_t bytes = 0) {
    const std::size_t line = line_for(bytes);
    if (roams(bytes))
      next_lines_[slot_] = line + (bytes + FrameHeader::line_bytes - 1) / FrameHeader::line_bytes;
    use_slot();
    loop_.tell(channel_, Put{{.signature = signature,
                              .bytes = static_cast<std::uint32_t>(bytes),
                              .kind = kind,
                              .line = static_cast<std::uint16_t>(line)}});
  }

  // Frames that lend the peer some of a window, which must stay as it is while `has_loans`.
  void put_loan(FrameKind kind, const Signature& signature, std::size_t bytes = 0);
  void put_from(Near payload, const Signature& signature, std::size_t bytes);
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
    --unread_;
    first_unread_ = wrapped(first_unread_ + 1);
    loop_.tell(channel_, Release{});
  }

  void notify(const Notice& notice) { tell(Notify{notice}); }

  void hear(const Opened& message) {
    outbox_ = message.outbox;
    next_lines_.resize(outbox_.geometry.send_depth);
  }
  void hear(const Credit& message) { freed_ = message.freed; }
  void hear(const Arrived& message) {
    inbox_[wrapped(first_unread_ + unread_++)] = message.frame;
    freed_ = message.freed;
  }
  void hear(const Noticed& message);
  /// Throws if the peer went without a farewell.
  void hear(const Lost& message);

  /// Throws a protocol error. `what` completes "rank 3 sent ...".
  [[noreturn]] void refuse(std::string_view what) const;

  [[nodiscard]] bool greeted() const { return greeted_; }
  [[nodiscard]] bool ended() const { return end_.has_value(); }
  /// Why `waiter` waits here in vain, if it does.
  [[nodiscard]] std::optional<Error> dead_end(std::string_view waiter, Clock::time_point now) const;

 private:
  void use_slot() {
    ++sent_;
    slot_ = slot_ + 1 == outbox_.geometry.send_depth ? 0 : slot_ + 1;
  }
  FrameHeader begin_loan(FrameKind kind, const Signature& signature, std::size_t bytes);

  [[nodiscard]] std::size_t wrapped(std::size_t index) const {
    return index >= inbox_.size() ? index - inbox_.size() : index;
  }

  // Writing a line that is still in the reader's own cache is slow. So payloads move on through their slots,
  // and come back to a line only when the reader has had a whole ring's worth since.
  [[nodiscard]] bool roams(std::size_t bytes) const {
    return bytes >= StorePolicy::least_bytes && outbox_.shared;
  }
  [[nodiscard]] std::size_t line_for(std::size_t bytes) const {
    if (!roams(bytes)) return 0;
    return next_lines_[slot_] * FrameHeader::line_bytes + bytes <= room_ ? next_lines_[slot_] : 0;
  }

  Loop& loop_;
  ChannelActor& channel_;
  int peer_;
  std::size_t room_;
  Outbox outbox_;
  std::uint64_t sent_ = 0;
  std::uint64_t freed_ = 0;
  std::uint64_t loans_end_ = 0;
  std::size_t slot_ = 0;
  std::vector<std::size_t> next_lines_;
  StorePolicy store_policy_;
  std::vector<Frame> inbox_;
  std::size_t first_unread_ = 0;
  std::size_t unread_ = 0;

  bool greeted_ = false;
  bool said_goodbye_ = false;
  std::optional<Fault> end_;
  Clock::time_point blame_from_;
};

}  // namespace troupe
