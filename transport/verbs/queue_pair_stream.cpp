#include "transport/verbs/queue_pair_stream.hpp"

#include <endian.h>

#include <cstring>

namespace troupe::verbs {
namespace {

// A smaller body is cheaper to copy twice than to write with a work request of its own.
constexpr std::size_t min_direct_bytes = 2048;
// The device sends in order, so a small call waits behind all that it has been given. This limit keeps that
// wait to about 40 us at 400 Gbit/s.
constexpr std::size_t max_undelivered_bytes = 2U << 20;
// The ids of receives are below this.
constexpr std::uint64_t send_id = QueuePair::segments;

}  // namespace

QueuePairStream::QueuePairStream(std::uint16_t number, std::shared_ptr<QueuePair> pair,
                                 std::string peer_device, std::shared_ptr<const RegionTable> regions)
    : PacketStream(Medium::rdma, number),
      regions_(std::move(regions)),
      peer_device_(std::move(peer_device)),
      pair_(std::move(pair)) {}

template <class Body>
void QueuePairStream::on_device(Body body) {
  try {
    if (failure_.empty()) body();
  } catch (const Error& error) {
    failure_ = error.what();
    // The completions of the posted receives then wake the loop.
    pair_->flush();
  }
}

// An event costs an interrupt and a system call. So while the loop polls, one is asked for only before it
// sleeps.
void QueuePairStream::on_started() {
  pair_->on_event = [this, weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self || handler_ == nullptr) return;
    if (!handler_->polls_rdma()) arm();
    poll();
  };
  arm();
}

void QueuePairStream::arm() {
  on_device([this] { pair_->request_event(); });
}

void QueuePairStream::close() {
  PacketStream::close();
  pair_->halt();
}

int QueuePairStream::count_stalled_ticks() {
  const bool has_progressed = std::exchange(completed_at_last_tick_, completed_) != completed_;
  return stalled_ticks_ = has_progressed || completed_ == posted_ ? 0 : stalled_ticks_ + 1;
}

// Writing.

bool QueuePairStream::is_idle() const {
  return queue_.empty() && has_credit() && has_free_buffer() && undelivered_bytes_ < max_undelivered_bytes;
}

bool QueuePairStream::plan_direct_write(Packet& packet) const {
  return packet.header.bytes() >= min_direct_bytes &&
         regions_->plan_direct_write(packet, pair_->endpoint().device, peer_device_);
}

void QueuePairStream::write() {
  while (!queue_.empty() && has_credit() && has_free_buffer()) {
    add_segment(fill_segment());
    ++data_sent_;
  }
  if (data_read_ - read_reported_ >= window / 2 && has_free_buffer()) add_segment(0);
  if (ibv_send_wr* const chain = std::exchange(chain_first_, nullptr))
    on_device([&] { pair_->post(*chain); });
}

std::size_t QueuePairStream::fill_segment() {
  std::byte* const buffer = pair_->send_buffer(posted_ % QueuePair::segments);
  std::size_t filled = 0;
  std::size_t skip = written_;
  const auto add = [&](std::span<const std::byte> piece) {
    const std::size_t skipped = std::min(skip, piece.size());
    const std::size_t count = std::min(piece.size() - skipped, QueuePair::segment_bytes - filled);
    std::copy_n(piece.data() + skipped, count, buffer + filled);
    skip -= skipped;
    filled += count;
  };
  for (const Outgoing& next : queue_) {
    Packet& packet = *next.packet;
    const bool starts_write = is_direct(packet.header) && skip == 0;
    if (starts_write) add_write(packet);
    add(std::as_bytes(std::span(&packet.header, 1)));
    add({packet.body(), body_bytes(packet.header)});
    if (starts_write || filled == QueuePair::segment_bytes) break;
  }
  on_written(filled);
  return filled;
}

// The write asks for no completion. That of the segment which follows it covers both.
void QueuePairStream::add_write(Packet& packet) {
  Send& send = sends_[posted_ % QueuePair::segments];
  send.source = packet.source;
  send.bytes = packet.header.bytes();
  send.pieces[0] = {reinterpret_cast<std::uintptr_t>(packet.body()), packet.header.frame.bytes,
                    packet.direct.local_key};
  ibv_send_wr& request = send.requests[0] = {};
  request.wr_id = send_id;
  request.opcode = IBV_WR_RDMA_WRITE;
  request.sg_list = send.pieces.data();
  request.num_sge = 1;
  request.wr.rdma = {packet.direct.remote.address, packet.direct.remote.key};
  append(request);
}

void QueuePairStream::add_segment(std::size_t bytes) {
  const std::size_t index = posted_++ % QueuePair::segments;
  Send& send = sends_[index];
  send.bytes += bytes;
  undelivered_bytes_ += send.bytes;
  send.pieces[1] = {reinterpret_cast<std::uintptr_t>(pair_->send_buffer(index)),
                    static_cast<std::uint32_t>(bytes), pair_->local_key()};
  ibv_send_wr& request = send.requests[1] = {};
  request.wr_id = send_id;
  request.opcode = IBV_WR_SEND_WITH_IMM;
  request.imm_data = htobe32(read_reported_ = data_read_);
  request.sg_list = &send.pieces[1];
  // An empty piece is left out, since some devices take a length of 0 to mean 2 GiB.
  request.num_sge = bytes > 0 ? 1 : 0;
  request.send_flags = IBV_SEND_SIGNALED;
  if (bytes > 0 && bytes <= pair_->inline_bytes()) request.send_flags |= IBV_SEND_INLINE;
  append(request);
}

void QueuePairStream::append(ibv_send_wr& request) {
  (chain_first_ == nullptr ? chain_first_ : chain_last_->next) = &request;
  chain_last_ = &request;
}

// Reading.

void QueuePairStream::poll() {
  guarded([this] {
    std::array<ibv_wc, 16> room;
    std::span<const ibv_wc> batch;
    on_device([&] { batch = pair_->poll(room); });
    if (batch.empty() && failure_.empty()) return;
    const auto self = shared_from_this();
    // No event comes for completions that are left in the queue, so it must be emptied. A fast peer cannot
    // keep that up for long, because it gets credit for its frames only from the loop's other work.
    while (take(batch) && batch.size() == room.size()) {
      batch = {};
      on_device([&] { batch = pair_->poll(room); });
    }
    if (handler_ == nullptr) return;
    if (!failure_.empty()) return handler_->on_lost(*this, std::make_error_code(std::errc::io_error));
    write();
    handler_->on_progress();
  });
}

bool QueuePairStream::take(std::span<const ibv_wc> batch) {
  for (; !batch.empty() && handler_ != nullptr; batch = batch.subspan(1)) {
    const ibv_wc& completion = batch.front();
    if (completion.status != IBV_WC_SUCCESS) {
      fail_with_cause_in(batch);
      return false;
    }
    if (completion.wr_id != send_id) {
      on_segment(completion);
      continue;
    }
    Send& send = sends_[completed_++ % QueuePair::segments];
    undelivered_bytes_ -= std::exchange(send.bytes, 0);
    send.source.reset();
  }
  return handler_ != nullptr;
}

void QueuePairStream::on_segment(const ibv_wc& completion) {
  const std::uint32_t read_by_peer = be32toh(completion.imm_data);
  if (completion.opcode != IBV_WC_RECV || (completion.wc_flags & IBV_WC_WITH_IMM) == 0 ||
      read_by_peer - read_by_peer_ > data_sent_ - read_by_peer_)
    throw Error(ErrorCode::protocol, "an RDMA message is malformed");
  read_by_peer_ = read_by_peer;
  bytes_read_ += completion.byte_len;
  copy_received({pair_->receive_buffer(completion.wr_id), completion.byte_len});
  if (handler_ == nullptr) return;
  on_device([&] { pair_->post_receive(completion.wr_id); });
  if (completion.byte_len > 0) ++data_read_;
}

void QueuePairStream::fail_with_cause_in(std::span<const ibv_wc> batch) {
  on_device([&] {
    ibv_wc failed = batch.front();
    for (std::array<ibv_wc, 16> room; !batch.empty() && failed.status == IBV_WC_WR_FLUSH_ERR;
         batch = pair_->poll(room)) {
      for (const ibv_wc& each : batch) {
        if (failed.status == IBV_WC_WR_FLUSH_ERR && each.status != IBV_WC_SUCCESS) failed = each;
      }
    }
    failure_ = describe(failed);
  });
}

}  // namespace troupe::verbs
