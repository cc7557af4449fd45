#include "transport/verbs/send_queue.hpp"

#include <endian.h>

#include <algorithm>

namespace troupe::verbs {
namespace {

ibv_sge part_of(const LocalBuffer& piece, std::size_t offset, std::size_t bytes) {
  return {reinterpret_cast<std::uintptr_t>(piece.data) + offset, static_cast<std::uint32_t>(bytes),
          piece.key};
}

}  // namespace

SendQueue::SendQueue(QueuePair& pair)
    : pair_(pair), in_flight_(pair.send_depth()), chain_(pair.send_depth()) {}

void SendQueue::add_frame(const LocalBuffer& header, const LocalBuffer& payload, RemoteAddress remote) {
  Work work{
      .opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .remote = remote, .pieces = {part_of(header, 0, header.bytes)}};
  if (header.bytes + payload.bytes > pair_.largest_message()) {
    add_copy(RemoteCopy::Direction::write, payload, {remote.address + header.bytes, remote.key}, false);
  } else if (payload.data != header.data + header.bytes) {
    work.pieces[1] = part_of(payload, 0, payload.bytes);
    work.window = payload.window;
  } else {
    work.pieces[0] = part_of(header, 0, header.bytes + payload.bytes);
  }
  backlog_.push_back(std::move(work));
}

void SendQueue::add_credit(std::uint32_t released) {
  backlog_.push_back({.opcode = IBV_WR_SEND_WITH_IMM, .immediate = released});
}

void SendQueue::add_copy(RemoteCopy::Direction direction, const LocalBuffer& local, RemoteAddress remote,
                         bool reported) {
  if (local.bytes == 0 && !reported) return;
  if (local.bytes == 0) add_probe();  // an empty copy must still be reported in order
  for (std::size_t offset = 0; offset < local.bytes; offset += pair_.largest_message()) {
    const std::size_t bytes = std::min<std::size_t>(local.bytes - offset, pair_.largest_message());
    backlog_.push_back(
        {.opcode = direction == RemoteCopy::Direction::read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
         .remote = {remote.address + offset, remote.key},
         .pieces = {part_of(local, offset, bytes)},
         .window = local.window});
  }
  backlog_.back().reported = reported;
}

void SendQueue::add_probe() { backlog_.push_back({.remote = pair_.peer_inbox(), .signalled = true}); }

ibv_send_wr SendQueue::request_for(Work& work) {
  ibv_send_wr request{};
  request.wr_id = ++posted_;
  request.opcode = work.opcode;
  request.imm_data = htobe32(work.immediate);
  request.wr.rdma = {work.remote.address, work.remote.key};
  request.sg_list = work.pieces.data();
  // An empty piece is left out, since some devices take a length of 0 to mean 2 GiB.
  request.num_sge = (work.pieces[0].length > 0 ? 1 : 0) + (work.pieces[1].length > 0 ? 1 : 0);

  const bool read = work.opcode == IBV_WR_RDMA_READ;
  const std::uint32_t bytes = work.pieces[0].length + work.pieces[1].length;
  if (read) {
    last_read_ = posted_;
  } else if (last_read_ > completed_) {
    // Without a fence, this request could overtake the read, and change or send bytes that the read has yet
    // to move.
    request.send_flags = IBV_SEND_FENCE;
  } else if (bytes > 0 && bytes <= pair_.inline_bytes()) {
    request.send_flags = IBV_SEND_INLINE;
  }
  // Places in the queue are freed only by a completion, so a full queue must hold at least one signalled
  // request.
  const bool overdue = posted_ - last_signalled_ >= in_flight_.size() / 2;
  if (overdue || read || work.signalled || work.reported || work.window) {
    request.send_flags |= IBV_SEND_SIGNALED;
    last_signalled_ = posted_;
  }
  return request;
}

void SendQueue::post() {
  std::size_t count = 0;
  for (; backlog_start_ < backlog_.size() && posted_ - completed_ < in_flight_.size(); ++count) {
    Work& work = in_flight_[posted_ % in_flight_.size()] = std::move(backlog_[backlog_start_++]);
    chain_[count] = request_for(work);
    if (count > 0) chain_[count - 1].next = &chain_[count];
  }
  if (count == 0) return;
  if (backlog_start_ * 2 >= backlog_.size())
    backlog_.erase(backlog_.begin(), backlog_.begin() + std::exchange(backlog_start_, 0));
  pair_.post(chain_[0]);
}

void SendQueue::complete(std::uint64_t number) {
  for (; completed_ < number; ++completed_) {
    Work& work = in_flight_[completed_ % in_flight_.size()];
    if (work.reported) ++reported_copies_;
    work.window.reset();
  }
}

void SendQueue::abandon() {
  backlog_.clear();
  backlog_start_ = 0;
  for (Work& work : in_flight_) work.window.reset();
  completed_ = posted_;
}

}  // namespace troupe::verbs
