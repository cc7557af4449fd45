// How the messenger matches messages with receives and probes.
#include <fmt/core.h>

#include <cstring>

#include "actors/rank/messages/messenger.hpp"
#include "platform/kernels/strided_layout.hpp"

namespace troupe {
namespace {

bool has_same_type(const Call& receive, const Signature& envelope) {
  return envelope.type == receive.signature.type && envelope.label == receive.signature.label &&
         (receive.width == 1 || envelope.count % receive.width == 0);
}

// An empty message fits a buffer of any type.
bool fits(const Call& receive, const Signature& envelope) {
  return envelope.count <= receive.count && (has_same_type(receive, envelope) || envelope.count == 0);
}

// A program may know no more of a message's type than a probe has told it. So a matched message also goes
// into a buffer of its plain elements, or of bytes.
bool takes_untyped(const Call& receive, const Signature& envelope) {
  const Signature& wanted = receive.signature;
  const bool holds_bytes = wanted.type == DataType::byte || wanted.type == DataType::uint8;
  return wanted.claim() != 0 && wanted.label == TypeLabel::none && receive.width == 1 &&
         (holds_bytes || wanted.type == envelope.type);
}

void write_payload(const Call& receive, std::size_t offset, std::span<const std::byte> payload) {
  const CallBuffer& to = receive.output;
  if (to.layout != nullptr) return to.layout->unpack(to.data, offset, payload);
  if (!payload.empty()) std::memcpy(to.data + offset, payload.data(), payload.size());
}

// Only single fields of the signature are written, because the caller's thread may be reading others.
void note_match(Call& call, const IncomingMessage& message) {
  call.peer = message.source;
  call.count = message.envelope.count;
  call.signature.root_or_tag = message.envelope.tag();
}

}  // namespace

void Messenger::receive(Call& call) {
  pending_.add(call);
  // Open a channel to the source, so that this rank notices if the source leaves.
  if (call.peer >= 0) peer_state(call.peer);
  const bool takes_claimed = call.signature.claim() != 0 && call.signature.kind == CallKind::recv;
  if (takes_claimed) [[unlikely]]
    return receive_claimed(call);
  UnexpectedMessages::Entry* const stored = unexpected_.find(call);
  if (stored == nullptr) return posted_.add(call);
  match_stored(call, *stored);
}

void Messenger::receive_claimed(Call& call) {
  UnexpectedMessages::Entry* const stored = unexpected_.release(call.signature.claim());
  if (stored == nullptr)
    return fail(call, {ErrorCode::invalid_argument, "recv: the message is already received"});
  if (!match_stored(call, *stored)) offer(*stored);
}

void Messenger::release_claim(std::uint64_t claim) {
  if (UnexpectedMessages::Entry* const stored = unexpected_.release(claim)) offer(*stored);
}

void Messenger::offer(UnexpectedMessages::Entry& stored) {
  while (Call* const call = posted_.take(stored.source, stored.tag())) {
    if (match_stored(*call, stored)) return;
  }
}

bool Messenger::match_stored(Call& call, UnexpectedMessages::Entry& stored) {
  if (call.signature.kind != CallKind::recv) {
    const bool claims = call.signature.kind == CallKind::matched_probe;
    if (claims) unexpected_.claim(stored, call.signature.claim());
    finish_probe(call, stored.message());
    return claims;
  }
  Peer& from = peer_state(stored.source);
  if (!deliver(call, from, stored.message())) return false;
  --from.unmatched;
  unexpected_.remove(stored);
  if (has_to_write(from)) write(from);
  return true;
}

void Messenger::check_envelope(const Peer& from, const Signature& envelope, bool is_sized) {
  if (!is_sized || size_of(envelope.type) == 0 || envelope.kind != CallKind::send || envelope.tag() < 0)
    from.port.throw_protocol_error("a malformed message");
}

void Messenger::accept(Peer& from, const IncomingMessage& message, std::size_t payload_bytes) {
  const Signature& envelope = message.envelope;
  check_envelope(from, envelope,
                 message.eager ? envelope.count <= eager_bytes_ && payload_bytes == bytes_of(envelope)
                               : payload_bytes == 0);
  while (Call* const call = posted_.take(message.source, envelope.tag())) {
    if (call->signature.kind == CallKind::recv) [[likely]] {
      if (deliver(*call, from, message)) return;
    } else if (call->signature.kind == CallKind::probe) {
      finish_probe(*call, message);
    } else {
      match_stored(*call, store(from, message, payload_bytes));
      return;
    }
  }
  store(from, message, payload_bytes);
}

void Messenger::accept_fragment(Peer& from, const Signature& envelope, std::span<const std::byte> fragment) {
  Reassembly& partial = from.reassembly;
  const IncomingMessage message{from.port.peer(), partial.envelope, true, nullptr};
  if (partial.received == 0) partial.envelope = envelope;
  const std::size_t bytes = bytes_of(envelope);
  check_envelope(from, envelope,
                 envelope == partial.envelope && envelope.count <= eager_bytes_ && !fragment.empty() &&
                     partial.received + fragment.size() <= bytes);
  if (partial.received == 0) {
    Call* const call = posted_.find(message.source, envelope.tag());
    if (call != nullptr && call->signature.kind == CallKind::recv && fits(*call, envelope)) {
      posted_.remove(*call);
      note_match(*call, message);
      partial.receive = call;
    } else {
      partial.payload.clear();
    }
  }
  if (partial.receive != nullptr) {
    write_payload(*partial.receive, partial.received, fragment);
  } else {
    partial.payload.insert(partial.payload.end(), fragment.begin(), fragment.end());
  }
  partial.received += fragment.size();
  if (partial.received < bytes) return;
  partial.received = 0;
  if (partial.receive == nullptr)
    return accept(from, {message.source, envelope, true, partial.payload.data()}, bytes);
  from.to_refund += cost_of(bytes);
  finish(*std::exchange(partial.receive, nullptr));
}

UnexpectedMessages::Entry& Messenger::store(Peer& from, const IncomingMessage& message,
                                            std::size_t payload_bytes) {
  const std::size_t max_eager =
      eager_budget / bookkeeping_bytes + group_.small_message_buffer / bookkeeping_bytes;
  ++from.unmatched;
  if (from.unmatched > max_eager && from.unmatched - max_eager > group_.max_waiting_sends)
    from.port.throw_protocol_error("more messages than this rank's JoinOptions allow");
  return unexpected_.add(message, payload_bytes);
}

bool Messenger::deliver(Call& call, Peer& from, const IncomingMessage& message) {
  if (fits(call, message.envelope)) [[likely]] {
    note_match(call, message);
  } else if (!match_loosely(call, message)) {
    return false;
  }
  if (!message.eager) {
    clear_to_send(call, from, message.envelope);
    return true;
  }
  write_payload(call, 0, {message.payload, call.count * size_of(call.signature.type)});
  from.to_refund += cost_of(bytes_of(message.envelope));
  finish(call);
  return true;
}

bool Messenger::match_loosely(Call& receive, const IncomingMessage& message) {
  const Signature& envelope = message.envelope;
  const std::size_t room = kept_count(receive, envelope);
  if (!(has_same_type(receive, envelope) || takes_untyped(receive, envelope)) ||
      (envelope.count > room && !receive.truncate)) {
    refuse_message(receive, message);
    return false;
  }
  note_match(receive, message);
  receive.count = std::min(envelope.count, room) * size_of(envelope.type) / size_of(receive.signature.type);
  receive.truncated = envelope.count > room;
  return true;
}

void Messenger::clear_to_send(Call& receive, Peer& from, const Signature& envelope) {
  if (receive.gpu && holds_clearance(receive, envelope)) return;
  from.incoming.calls.emplace_back(&receive, envelope);
  from.control_frames.emplace_back(FrameKind::clear, envelope).second.count = kept_count(receive, envelope);
  receive.on_match();
}

void Messenger::refuse_message(Call& receive, const IncomingMessage& message) {
  fail(receive,
       {ErrorCode::mismatch,
        fmt::format("{} has room for {} of {}, but rank {} sent {} of {}", describe(receive),
                    receive.count / receive.width, describe_type(receive.signature), message.source,
                    message.envelope.count / message.envelope.width(), describe_type(message.envelope)),
        {message.source}});
}

void Messenger::finish_probe(Call& probe, const IncomingMessage& message) {
  note_match(probe, message);
  probe.signature.type = message.envelope.type;
  probe.width = message.envelope.width();
  finish(probe);
}

}  // namespace troupe
