#include "transport/sim/socket_payloads.hpp"

namespace troupe::sim {

std::byte* SocketPayloads::allocate(std::uint64_t frame, std::size_t bytes) {
  auto& room = outgoing_[frame].room;
  if (!room || room->size() < bytes) room = std::make_shared<std::vector<std::byte>>(bytes);
  return room->data();
}

void SocketPayloads::lend(std::uint64_t frame, std::span<const std::byte> payload) {
  const auto loan = std::make_shared<Loan>(Loan{payload, allocate(frame, payload.size())});
  outgoing_[frame].loan = loan;
  loans_.push_back(loan);
}

void SocketPayloads::reclaim() {
  expected_.clear();
  for (const std::weak_ptr<Loan>& weak : std::exchange(loans_, {})) {
    if (const std::shared_ptr<Loan> loan = weak.lock()) loan->settle();
  }
}

void SocketPayloads::expect(std::uint64_t frames_seen, const FrameHeader& header, std::byte* place) {
  if (frames_seen == received_) expected_.emplace_back(header, place);
}

FramePacket SocketPayloads::send(const FrameHeader& header) {
  std::byte* const payload = allocate(header.sequence, header.bytes);
  const Outgoing frame = outgoing_.extract(header.sequence).mapped();
  return {header, {frame.room, payload}, frame.loan};
}

const std::byte* SocketPayloads::receive(const FramePacket& frame) {
  ++received_;
  held_.push_back(frame);
  if (frame.loan) frame.loan->settle();
  const FrameHeader& header = frame.header;
  const auto found = std::ranges::find_if(expected_, [&](const auto& each) {
    return each.first.signature == header.signature && each.first.turn == header.turn &&
           each.first.bytes == header.bytes;
  });
  if (found == expected_.end()) return frame.payload.get();
  std::byte* const place = found->second;
  expected_.erase(found);
  std::copy_n(frame.payload.get(), header.bytes, place);
  return place;
}

}  // namespace troupe::sim
