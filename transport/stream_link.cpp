#include "transport/stream_link.hpp"

#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "messages/wire.hpp"

namespace troupe {
namespace {

// Each slot has room for the header just before the payload, so that a frame can be written as one piece.
constexpr std::size_t header_room = 64;
constexpr std::uint32_t max_notice_bytes = 1U << 20;

std::size_t stride_of(const Geometry& geometry) { return header_room + geometry.slot_bytes; }

}  // namespace

StreamLink::StreamLink(Geometry geometry)
    : Link(geometry),
      slots_(map_private((geometry.send_depth + geometry.receive_depth) * stride_of(geometry))),
      loans_(geometry.send_depth),
      read_target_(std::as_writable_bytes(std::span(&header_, 1))) {}

std::byte* StreamLink::slot(std::size_t index) const {
  return slots_.get() + index * stride_of(flow_control_.geometry()) + header_room;
}

Outbox StreamLink::outbox() {
  return {.first_slot = slots_ ? slot(0) : nullptr,
          .stride = stride_of(flow_control_.geometry()),
          .geometry = flow_control_.geometry(),
          .borrower = this};
}

void StreamLink::put(const FrameHeader& header) {
  FrameHeader numbered = header;
  std::byte* const frame = slot(flow_control_.send(numbered)) - sizeof numbered;
  std::memcpy(frame, &numbered, sizeof numbered);
  credit_reported_ = numbered.freed;
  queue_frame(flow_control_.sent() - 1);
  if (numbered.bytes > batch_bytes) write();
}

void StreamLink::notify(const Notice& notice) { queue_control(FrameKind::notice, encode(notice)); }

void StreamLink::queue_frame(std::uint64_t number) {
  FrameHeader header;
  const std::byte* const frame = slot(number % flow_control_.geometry().send_depth) - sizeof header;
  std::memcpy(&header, frame, sizeof header);
  const Loan& loan = loans_[number % loans_.size()];
  const bool lent = loan.frame == number && !loan.payload.empty();
  outgoing_.push_back({{frame, sizeof header + (lent ? 0 : header.bytes)}, {}});
  if (lent) outgoing_.push_back({.frame = loan.payload, .owned = {}, .own_slot = frame + sizeof header});
}

void StreamLink::lend(std::uint64_t frame, std::span<const std::byte> payload) {
  loans_[frame % loans_.size()] = {frame, payload};
}

void StreamLink::reclaim() {
  for (std::size_t index = 0; index < loans_.size(); ++index) {
    const auto [frame, payload] = std::exchange(loans_[index], {});
    if (!payload.empty() && frame >= flow_control_.freed())
      std::memcpy(slot(index), payload.data(), payload.size());
  }
  for (Outgoing& piece : outgoing_) {
    if (piece.own_slot != nullptr) piece.frame = {piece.own_slot, piece.frame.size()};
  }
}

void StreamLink::queue_control(FrameKind kind, const std::string& body) {
  credit_reported_ = flow_control_.released();

  const FrameHeader header{{}, 0, credit_reported_, static_cast<std::uint32_t>(body.size()), kind};
  outgoing_.push_back({{}, std::string(reinterpret_cast<const char*>(&header), sizeof header) + body});
}

void StreamLink::return_credit(std::uint32_t min_owed) {
  if (flow_control_.released() - credit_reported_ >= min_owed) queue_control(FrameKind::credit, "");
}

// Credit usually rides on a frame that goes the other way. It is sent alone when half the slots are owed, or
// before the loop sleeps (see `arm`).
void StreamLink::flush() {
  return_credit(std::max(flow_control_.geometry().receive_depth / 2, 1U));
  write();
}

void StreamLink::arm() {
  return_credit(1);
  write();
}

void StreamLink::on_written(std::size_t bytes) {
  written_ += bytes;
  auto unfinished = outgoing_.begin();
  for (; unfinished != outgoing_.end() && written_ >= unfinished->whole().size(); ++unfinished)
    written_ -= unfinished->whole().size();
  outgoing_.erase(outgoing_.begin(), unfinished);
}

void StreamLink::consume(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::size_t count = std::min(bytes.size(), read_target_.size());
    std::memcpy(read_target_.data(), bytes.data(), count);
    bytes = bytes.subspan(count);
    on_received(count);
  }
}

void StreamLink::on_received(std::size_t bytes) {
  read_target_ = read_target_.subspan(bytes);
  if (read_target_.empty() && !in_body_) begin_body();
  if (read_target_.empty()) finish_body();
}

bool StreamLink::takes_no_slot() const {
  return header_.kind == FrameKind::notice || header_.kind == FrameKind::credit;
}

void StreamLink::begin_body() {
  in_body_ = true;
  if (!takes_no_slot()) {
    flow_control_.check(header_);
    // When the inbox is empty, start again at its first slot, which is the most likely to be in the cache.
    if (flow_control_.next_sequence_in() == flow_control_.released()) inbox_slot_ = 0;
    read_target_ = {slot(flow_control_.geometry().send_depth + inbox_slot_), header_.bytes};
    return;
  }
  if (header_.bytes > max_notice_bytes) {
    throw Error(ErrorCode::protocol, fmt::format("a notice claims {} bytes", header_.bytes));
  }
  notice_.resize(header_.bytes);
  read_target_ = std::as_writable_bytes(std::span(notice_));
}

void StreamLink::await_header() {
  in_body_ = false;
  read_target_ = std::as_writable_bytes(std::span(&header_, 1));
}

void StreamLink::finish_body() {
  await_header();
  if (takes_no_slot()) return finish_control();
  const std::byte* const payload = slot(flow_control_.geometry().send_depth + inbox_slot_);
  inbox_slot_ = (inbox_slot_ + 1) % flow_control_.geometry().receive_depth;
  observer_->on_frame({flow_control_.receive(header_), payload});
}

void StreamLink::finish_control() {
  if (flow_control_.update_freed(header_.freed)) observer_->on_credit();
  if (header_.kind == FrameKind::notice) observer_->on_notice(decode_notice(notice_));
}

}  // namespace troupe
