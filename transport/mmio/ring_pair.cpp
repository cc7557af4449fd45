#include "transport/mmio/ring_pair.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "platform/hash/checksum.hpp"

namespace troupe::mmio {
namespace {

// A long run of slots is announced in parts, so that the reader can copy while the writer is still writing.
constexpr std::uint32_t max_batch = Layout::depth / 4;

// A packet's header. It is shorter than a FrameHeader, because each word costs the reader a round trip on the
// bus.
struct Head {
  std::uint32_t sequence;
  std::uint32_t freed;
  std::uint32_t bytes;
  Packet::Kind kind;
  std::uint64_t channel;
  /// A checksum that is seeded with the job's token. A process that was stopped in the middle of a copy
  /// finishes the copy when it resumes, even if another job has the region by then. The checksum keeps each
  /// job from accepting the other's data.
  std::uint64_t sum;
};

using HeadWords = std::array<std::uint64_t, sizeof(Head) / sizeof(std::uint64_t)>;
static_assert(sizeof(Head) <= RingLayout::head_bytes);

std::size_t words_for(std::size_t bytes) {
  return (bytes + sizeof(std::uint64_t) - 1) / sizeof(std::uint64_t);
}

std::uint64_t sum_of(std::uint64_t seed, const Head& head, std::span<const std::uint64_t> body) {
  const auto words = std::bit_cast<HeadWords>(head);
  return checksum(std::as_bytes(body),
                  checksum(std::as_bytes(std::span(words).first(words.size() - 1)), seed));
}

}  // namespace

RingPair::RingPair(Region& region, int peer, std::uint64_t token)
    : region_(region),
      slots_(region.layout().slot_bytes()),
      out_(region.layout().ring(region.rank(), peer)),
      in_(region.layout().ring(peer, region.rank())),
      token_(token),
      flow_control_({Layout::depth, Layout::depth, region.layout().slot_bytes()}),
      send_buffer_(words_for(region.layout().slot_bytes())),
      arrived_(send_buffer_.size()) {
  for (const std::size_t doorbell : {sent_doorbell, released_doorbell, disconnect_doorbell})
    region_.store(out_ + doorbell, 0);
}

bool RingPair::has_room() {
  // Incoming packets carry credit, so read the peer's doorbell only when the credit has run out.
  return flow_control_.credits() > 0 || flow_control_.update_freed(region_.load(in_ + released_doorbell));
}

void RingPair::send(Packet::Kind kind, std::uint64_t channel, std::size_t bytes) {
  FrameHeader numbers;
  const std::size_t slot = flow_control_.send(numbers);
  const auto body = std::span(send_buffer_).first(words_for(bytes));
  Head head{numbers.sequence, numbers.freed, static_cast<std::uint32_t>(bytes), kind, channel, 0};
  head.sum = sum_of(token_ + out_, head, body);
  region_.write(out_ + slots_.head(slot), std::bit_cast<HeadWords>(head));
  region_.write(out_ + slots_.payload(slot), body);
  if (flow_control_.next_sequence_out() - sent_announced_ >= max_batch) ring_doorbell();
}

void RingPair::ring_doorbell() {
  if (sent_announced_ == flow_control_.next_sequence_out()) return;
  sent_announced_ = flow_control_.next_sequence_out();
  region_.store(out_ + sent_doorbell, sent_announced_);
}

std::uint32_t RingPair::arrivals() const {
  const std::uint32_t count = region_.load(in_ + sent_doorbell) - flow_control_.next_sequence_in();
  if (count <= Layout::depth) return count;
  throw Error(ErrorCode::protocol, fmt::format("a doorbell in {} announces {} packets in a ring of {}",
                                               region_.path(), count, Layout::depth));
}

Packet RingPair::receive() {
  const std::size_t slot = flow_control_.next_slot_in();
  HeadWords words;
  region_.read(in_ + slots_.head(slot), words);
  const auto head = std::bit_cast<Head>(words);
  const FrameHeader numbers{{}, head.sequence, head.freed, head.bytes};
  flow_control_.check(numbers);
  const auto body = std::span(arrived_).first(words_for(head.bytes));
  region_.read(in_ + slots_.payload(slot), body);
  if (head.sum != sum_of(token_ + in_, head, body)) {
    throw Error(ErrorCode::protocol,
                fmt::format("a packet has the wrong checksum: something else writes to {}", region_.path()));
  }
  flow_control_.receive(numbers);
  flow_control_.release();
  // Report released slots in batches. A blocked writer has a whole ring outstanding, so a batch is sure to
  // fill.
  if (flow_control_.released() - released_announced_ >= max_batch) {
    released_announced_ = flow_control_.released();
    region_.store(out_ + released_doorbell, released_announced_);
  }
  return {head.kind, head.channel, std::as_bytes(body).first(head.bytes)};
}

}  // namespace troupe::mmio
