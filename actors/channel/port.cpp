#include "actors/channel/port.hpp"

#include <fmt/core.h>

#include "actors/inspect/tracer.hpp"

namespace troupe {

void Port::trace_put(const FrameHeader& header) const { tracer_->frame_sent({peer_, tag_}, header); }
void Port::trace_arrival(const FrameHeader& header) const { tracer_->frame_arrived({peer_, tag_}, header); }

void Port::grow_inbox() {
  std::vector<Frame> larger(2 * inbox_.size());
  for (std::uint64_t frame = first_unread_; frame < first_unread_ + unread_; ++frame)
    larger[frame & (larger.size() - 1)] = inbox_[frame & inbox_mask_];
  inbox_ = std::move(larger);
  inbox_mask_ = inbox_.size() - 1;
}

FrameHeader Port::begin_window_frame(FrameKind kind, const Signature& signature, std::size_t bytes) {
  const FrameHeader header{
      .signature = signature, .bytes = static_cast<std::uint32_t>(bytes), .kind = kind, .urgent = 1};
  use_slot(header);
  window_frames_end_ = sent_;
  return header;
}

void Port::put_window_frame(FrameKind kind, const Signature& signature, std::size_t bytes) {
  tell(Put{begin_window_frame(kind, signature, bytes)});
}

void Port::put_from(LocalAddress payload, const Signature& signature, std::size_t bytes) {
  tell(PutFrom{begin_window_frame(FrameKind::chunk, signature, bytes), payload});
}

void Port::on_message(const NoticeArrived& message) {
  heard_from_peer_ = true;
  received_goodbye_ = received_goodbye_ || std::holds_alternative<Goodbye>(message.notice);
}

void Port::on_message(const Lost& message) {
  const Fault& cause = message.cause;
  if (message.was_open && !received_goodbye_) {
    const bool died = cause.code == ErrorCode::peer_lost;
    throw Error(cause.code,
                fmt::format(fmt::runtime(died ? "rank {} died, or ended without closing its communicator ({})"
                                              : "the channel to rank {} failed: {}"),
                            peer_, cause.what),
                {peer_});
  }
  outbox_ = {};
  end_ = cause;
  // An unreachable peer may have left because of a third rank's failure. Wait briefly before blaming the
  // peer, since news of that failure may be on its way.
  constexpr std::chrono::milliseconds grace{100};
  if (!received_goodbye_) report_end_at_ = Clock::now() + grace;
}

void Port::throw_protocol_error(std::string_view what) const {
  throw Error(ErrorCode::protocol, fmt::format("rank {} sent {}", peer_, what), {peer_});
}

std::optional<Error> Port::unreachable_error(std::string_view waiter, Clock::time_point now) const {
  if (!end_ || now < report_end_at_) return std::nullopt;
  if (received_goodbye_ || peer_has_left_ || end_->code == ErrorCode::closed) {
    return Error(ErrorCode::peer_lost, fmt::format("{} needs rank {}, which has left", waiter, peer_),
                 {peer_});
  }
  const bool fault_is_here = end_->code == ErrorCode::system;
  return Error(end_->code, fmt::format("{} cannot reach rank {}: {}", waiter, peer_, end_->what),
               fault_is_here ? std::vector<int>() : std::vector{peer_});
}

}  // namespace troupe
