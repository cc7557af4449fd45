// The messenger's sends, and the frames that it exchanges with its peers.
#include "actors/rank/messages/messenger.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <ranges>
#include <utility>

#include "platform/kernels/strided_layout.hpp"

namespace troupe {
namespace {

void read_payload(const Call& send, std::byte* payload) {
  const CallBuffer& from = send.input;
  if (from.layout != nullptr) return from.layout->pack(from.data, 0, {payload, from.bytes});
  if (from.bytes > 0) std::memcpy(payload, from.data, from.bytes);
}

// A message in an `eager_batch` frame is its envelope and its payload, padded so that the next is aligned.
std::size_t batched_bytes(std::size_t payload) {
  return sizeof(Signature) + (payload + alignof(Signature) - 1) / alignof(Signature) * alignof(Signature);
}

}  // namespace

Chunking Messenger::chunking_of(const Call& call, const Signature& envelope) const {
  // Use the small chunks of a plan that talks to every rank, since any number of peers may be sending at
  // once.
  const std::size_t element = size_of(envelope.type);
  Chunking chunking = make_chunking({.peers = group_.size()}, Pattern::all_gather,
                                    {envelope.count, element, element}, group_);
  if (!group_.networked()) {
    // In shared memory, the receiver is idle while the first chunk is written, and the sender while the last
    // is read. Two chunks for each slot make that a small share of the time.
    const std::size_t share =
        std::bit_ceil(envelope.count / (2 * std::size_t{group_.message_geometry().send_depth}));
    chunking.chunk = std::min(chunking.chunk, std::max(share, pipeline_bytes / element));
  }
  // A truncated message keeps the whole message's chunk size, by which a send from a GPU has been staged.
  chunking.block = chunking.total = kept_count(call, envelope);
  chunking.turns = std::max<std::size_t>((chunking.block + chunking.chunk - 1) / chunking.chunk, 1);
  return chunking;
}

Messenger::Messenger(Ports& ports, const CommunicatorInfo& group)
    : ports_(ports),
      group_(group),
      eager_bytes_(std::clamp<std::size_t>(static_cast<std::size_t>(group.platform.chunk_bytes), 16U << 10,
                                           group.message_geometry().slot_bytes)),
      peers_by_rank_(group.size()) {}

Messenger::Peer::Peer(Ports& ports, int rank)
    : port(ports.at(Lane::message, rank)),
      outgoing(ports, input, peer(rank)),
      incoming(ports, peer(rank), output) {}

Messenger::Peer& Messenger::add_peer(int rank) {
  return *(peers_by_rank_[rank] = peers_.emplace_back(std::make_unique<Peer>(ports_, rank)).get());
}

void Messenger::send(Call& call) {
  pending_.add(call);
  Peer& to = peer_state(call.peer);
  if (!call.gpu && to.queued_sends.empty() && to.port.can_put() && is_eager(call, to.buffered))
    return send_eagerly(to, call);
  if (to.queued_sends.size() + to.announced.size() >= group_.max_waiting_sends) [[unlikely]]
    return refuse_send(call);
  if (call.gpu) stage(call, call.signature).post_copies();
  to.queued_sends.push_back(&call);
  if (to.port.can_put()) write(to);
}

void Messenger::refuse_send(Call& call) {
  fail(call, {ErrorCode::limit, fmt::format("send: {} sends to rank {} are already waiting to be received",
                                            group_.max_waiting_sends, call.peer)});
}

void Messenger::on_port_update(Port& port) {
  Peer& other = peer_state(port.peer());
  read(other);
  if (has_to_write(other)) write(other);
}

void Messenger::read(Peer& from) {
  while (const Frame* const frame = from.port.front()) {
    const FrameHeader& header = *frame->header;
    if (header.kind != FrameKind::eager) {
      if (!read_other(from, *frame)) return;
      continue;
    }
    accept(from, {from.port.peer(), header.signature, true, frame->payload}, header.bytes);
    from.port.release();
  }
}

bool Messenger::read_other(Peer& from, const Frame& frame) {
  const FrameHeader& header = *frame.header;
  if (header.kind == FrameKind::chunk) {
    if (from.incoming.calls.empty()) from.port.throw_protocol_error("data that no receive had cleared");
    if (advance(from.incoming) || from.port.front() != &frame) return true;
    if (!awaits_gpu(from.incoming)) from.port.throw_protocol_error("data out of turn");
    return false;
  }
  if (header.kind == FrameKind::eager_batch) {
    read_batch(from, {frame.payload, header.bytes});
  } else if (header.kind == FrameKind::fragment) {
    accept_fragment(from, header.signature, {frame.payload, header.bytes});
  } else if (header.kind == FrameKind::refund) {
    from.buffered -= std::min<std::size_t>(header.signature.count, from.buffered);
  } else if (header.kind == FrameKind::clear) {
    const auto cleared = from.announced.extract(header.signature.call);
    if (!cleared || header.signature.count > cleared.mapped()->count)
      from.port.throw_protocol_error("a clearance for no message");
    cleared.mapped()->count = header.signature.count;
    cleared.mapped()->is_withdrawing = false;
    from.outgoing.calls.emplace_back(cleared.mapped(), cleared.mapped()->signature);
  } else if (header.kind == FrameKind::envelope) {
    accept(from, {from.port.peer(), header.signature, false, nullptr}, header.bytes);
  } else if (header.kind == FrameKind::withdraw) {
    drop_envelope(from, header.signature);
  } else if (header.kind == FrameKind::withdrawn) {
    const auto dropped = from.announced.extract(header.signature.call);
    if (!dropped) from.port.throw_protocol_error("a withdrawal of no message");
    fail_as_cancelled(*dropped.mapped());
  } else {
    from.port.throw_protocol_error("a malformed message");
  }
  from.port.release();
  return true;
}

void Messenger::read_batch(Peer& from, std::span<const std::byte> batch) {
  while (!batch.empty()) {
    // The envelope is copied before it is checked, since the peer can still change shared memory.
    Signature envelope;
    if (batch.size() >= sizeof envelope) std::memcpy(&envelope, batch.data(), sizeof envelope);
    const std::size_t bytes = std::min(bytes_of(envelope), batch.size());
    if (batched_bytes(bytes) > batch.size()) from.port.throw_protocol_error("a malformed message");
    accept(from, {from.port.peer(), envelope, true, batch.data() + sizeof envelope}, bytes);
    batch = batch.subspan(batched_bytes(bytes));
  }
}

bool Messenger::has_to_write(const Peer& to) {
  return !to.queued_sends.empty() || !to.outgoing.calls.empty() || !to.incoming.calls.empty() ||
         !to.control_frames.empty() || to.to_refund >= min_refund;
}

void Messenger::write(Peer& to) {
  Port& port = to.port;
  for (; port.can_put() && !to.control_frames.empty(); to.control_frames.pop_front()) {
    port.put(to.control_frames.front().first, to.control_frames.front().second);
  }
  if (port.can_put() && to.to_refund >= min_refund) {
    port.put(FrameKind::refund, {.count = std::exchange(to.to_refund, 0)});
  }
  while (port.can_put() && !to.queued_sends.empty() && can_leave(*to.queued_sends.front())) {
    if (send_batch(to)) continue;
    Call& call = *to.queued_sends.front();
    to.queued_sends.pop_front();
    is_eager(call, to.buffered) ? send_eagerly(to, call) : announce(to, call);
  }
  while (!to.outgoing.calls.empty() && advance(to.outgoing)) continue;
  // Begin a receive before its data comes, so that the link can put even the first chunk straight into place.
  if (!to.incoming.calls.empty() && port.front() == nullptr) advance(to.incoming);
}

void Messenger::send_eagerly(Peer& to, Call& call) {
  const std::size_t bytes = call.input.bytes;
  call.signature.call = ++to.sent_count;
  to.buffered += cost_of(bytes);
  if (bytes < BufferExchange::min_bytes) {
    read_payload(call, to.port.slot(bytes));
    to.port.put(FrameKind::eager, call.signature, bytes);
  } else {
    put_fragments(to, call);
  }
  finish(call);
}

void Messenger::put_fragments(Peer& to, const Call& call) {
  const CallBuffer& from = call.input;
  Port& port = to.port;
  // If other sends are waiting, the receiver has enough to read already. Only shared memory gains anything.
  const bool pipelines = to.queued_sends.empty() && port.has_buffer_exchange();
  const std::size_t fragments =
      pipelines ? std::clamp<std::size_t>(from.bytes / pipeline_bytes, 1, port.credits()) : 1;
  constexpr std::size_t line = 64;
  const std::size_t step = fragments == 1 ? from.bytes : (from.bytes / fragments / line + 1) * line;
  for (std::size_t sent = 0; sent < from.bytes; sent += step) {
    const std::size_t bytes = std::min(step, from.bytes - sent);
    std::byte* const slot = port.slot(bytes);
    if (from.layout != nullptr) {
      from.layout->pack(from.data, sent, {slot, bytes});
    } else if (StorePolicy* const policy = port.store_policy(bytes)) {
      policy->write(bytes, [&](bool streaming) {
        kernels::copy(from.data + sent, std::array{kernels::Sink{slot, false, streaming}}, bytes);
      });
    } else {
      std::memcpy(slot, from.data + sent, bytes);
    }
    port.put(fragments == 1 ? FrameKind::eager : FrameKind::fragment, call.signature, bytes);
  }
}

bool Messenger::send_batch(Peer& to) {
  std::size_t sends = 0;
  std::size_t bytes = 0;
  std::size_t buffered = to.buffered;
  for (Call* const call : to.queued_sends) {
    if (!can_leave(*call) || !is_eager(*call, buffered) ||
        bytes + batched_bytes(call->input.bytes) > pipeline_bytes)
      break;
    buffered += cost_of(call->input.bytes);
    bytes += batched_bytes(call->input.bytes);
    ++sends;
  }
  if (sends < 2) return false;

  std::byte* place = to.port.slot(bytes);
  for (Call* const call : to.queued_sends | std::views::take(sends)) {
    const std::size_t size = batched_bytes(call->input.bytes);
    call->signature.call = ++to.sent_count;
    // The padding is cleared, so that the frame carries nothing from the slot's earlier use.
    std::memset(place + size - alignof(Signature), 0, alignof(Signature));
    std::memcpy(place, &call->signature, sizeof(Signature));
    read_payload(*call, place + sizeof(Signature));
    place += size;
  }
  to.buffered = buffered;
  to.port.put(FrameKind::eager_batch, to.queued_sends.front()->signature, bytes);
  for (; sends > 0; --sends) {
    Call& call = *to.queued_sends.front();
    to.queued_sends.pop_front();
    finish(call);
  }
  return true;
}

void Messenger::announce(Peer& to, Call& call) {
  call.signature.call = ++to.sent_count;
  to.announced.emplace(call.signature.call, &call);
  to.port.put(FrameKind::envelope, call.signature);
}

bool Messenger::advance(Stream& stream) {
  const auto [call, envelope] = stream.calls.front();
  if (!std::exchange(stream.begun, true)) {
    const std::size_t element = size_of(envelope.type);
    const Chunking chunking = chunking_of(*call, envelope);
    const bool large = static_cast<double>(chunking.total * element) >= group_.platform.streaming_bytes;
    stream.program = {
        .plan = &stream.plan, .chunking = chunking, .element_bytes = element, .streaming = large};
    if (!call->gpu) stream.executor.begin(*call, stream.program, envelope);
  }
  if (!(call->gpu ? advance_segments(stream) : stream.executor.advance())) return false;
  stream.begun = false;
  stream.calls.pop_front();
  if (call->signature.kind == CallKind::send) peer_state(call->peer).port.reclaim();
  finish(*call);
  return true;
}

}  // namespace troupe
