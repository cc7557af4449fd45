#include "transport/stream_link.hpp"

#include <fmt/core.h>

#include <cstring>

#include "messages/wire.hpp"

namespace troupe {
namespace {

// A header lies just before its payload, so that a frame is one piece to write.
constexpr std::size_t header_room = 64;
constexpr std::uint32_t longest_notice = 1U << 20;

std::size_t stride_of(const Geometry& geometry) { return header_room + geometry.slot_bytes; }

}  // namespace

StreamLink::StreamLink(Geometry geometry)
    : Link(geometry),
      slots_(map_private((geometry.send_depth + geometry.receive_depth) * stride_of(geometry))),
      wanted_(std::as_writable_bytes(std::span(&header_, 1))) {}

std::byte* StreamLink::slot(std::size_t index) const {
  return slots_.get() + index * stride_of(ledger_.geometry()) + header_room;
}

std::byte* StreamLink::next_inbox_slot() const {
  return slot(ledger_.geometry().send_depth + ledger_.next_slot_in());
}

Outbox StreamLink::outbox() {
  return {slots_ ? slot(0) : nullptr, stride_of(ledger_.geometry()), ledger_.geometry()};
}

void StreamLink::put(const FrameHeader& header) {
  FrameHeader numbered = header;
  std::byte* const frame = slot(ledger_.send(numbered)) - sizeof numbered;
  std::memcpy(frame, &numbered, sizeof numbered);
  credit_told_ = numbered.freed;
  outgoing_.push_back({{frame, sizeof numbered + numbered.bytes}, {}});
  if (numbered.bytes > batch_bytes) write();
}

void StreamLink::notify(const Notice& notice) { queue_control(FrameKind::notice, encode(notice)); }

void StreamLink::queue_control(FrameKind kind, const std::string& body) {
  credit_told_ = ledger_.released();
  const FrameHeader header{{}, 0, credit_told_, static_cast<std::uint32_t>(body.size()), kind};
  outgoing_.push_back({{}, std::string(reinterpret_cast<const char*>(&header), sizeof header) + body});
}

void StreamLink::return_credit(std::uint32_t least) {
  if (ledger_.released() - credit_told_ >= least) queue_control(FrameKind::credit, "");
}

// Credit usually rides on a frame going the other way. It goes alone when much is owed, or before a sleep.
void StreamLink::flush() {
  return_credit(std::max(ledger_.geometry().receive_depth / 2, 1U));
  write();
}

void StreamLink::arm() {
  return_credit(1);
  write();
}

void StreamLink::wrote(std::size_t bytes) {
  written_ += bytes;
  auto unfinished = outgoing_.begin();
  for (; unfinished != outgoing_.end() && written_ >= unfinished->whole().size(); ++unfinished)
    written_ -= unfinished->whole().size();
  outgoing_.erase(outgoing_.begin(), unfinished);
}

void StreamLink::take(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::size_t count = std::min(bytes.size(), wanted_.size());
    std::memcpy(wanted_.data(), bytes.data(), count);
    bytes = bytes.subspan(count);
    took(count);
  }
}

void StreamLink::took(std::size_t bytes) {
  wanted_ = wanted_.subspan(bytes);
  if (wanted_.empty() && !in_body_) begin_body();
  if (wanted_.empty()) finish_body();
}

bool StreamLink::takes_no_slot() const {
  return header_.kind == FrameKind::notice || header_.kind == FrameKind::credit;
}

void StreamLink::begin_body() {
  in_body_ = true;
  if (!takes_no_slot()) {
    ledger_.check(header_);
    wanted_ = {next_inbox_slot(), header_.bytes};
    return;
  }
  if (header_.bytes > longest_notice) {
    throw Error(ErrorCode::protocol, fmt::format("a notice claims {} bytes", header_.bytes));
  }
  notice_.resize(header_.bytes);
  wanted_ = std::as_writable_bytes(std::span(notice_));
}

void StreamLink::finish_body() {
  in_body_ = false;
  wanted_ = std::as_writable_bytes(std::span(&header_, 1));
  if (takes_no_slot()) {
    if (ledger_.learn_freed(header_.freed)) observer_->on_credit();
    if (header_.kind == FrameKind::notice) observer_->on_notice(decode_notice(notice_));
  } else {
    const std::byte* const payload = next_inbox_slot();
    observer_->on_frame({ledger_.receive(header_), payload});
  }
}

}  // namespace troupe
