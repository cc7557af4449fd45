#include "actors/rank/messages/messenger.hpp"

#include <fmt/core.h>

#include <utility>

namespace troupe {
namespace {

// Each eager message is charged this much on top of its payload, so that even empty ones use up the budget.
constexpr std::size_t bookkeeping_bytes = 128;

std::size_t bytes_of(const Signature& envelope) { return envelope.count * size_of(envelope.type); }
std::size_t cost_of(const Signature& envelope) { return bytes_of(envelope) + bookkeeping_bytes; }
bool accepts_source(const Call& receive, int source) { return receive.peer < 0 || receive.peer == source; }

std::string describe(const Call& call, int rank) {
  return fmt::format("{} with tag {} on rank {}", name_of(call.signature.kind), call.signature.tag(), rank);
}

}  // namespace

Messenger::Peer::Peer(Ports& ports, int rank)
    : port(ports.at(Lane::message, rank)),
      outgoing(ports, input, peer(rank)),
      incoming(ports, peer(rank), output) {}

Messenger::Peer& Messenger::peer_state(int rank) {
  return peers_.try_emplace(rank, ports_, rank).first->second;
}

void Messenger::finish(Call& call, std::optional<Error> error) {
  pending_.remove(call);
  call.error = std::move(error);
  ports_.finish(call);
}

void Messenger::send(Call& call) {
  pending_.add(call);
  Peer& to = peer_state(call.peer);
  if (to.queued_sends.size() + to.announced.size() >= max_envelopes) {
    finish(call,
           Error(ErrorCode::limit, fmt::format("send: {} sends to rank {} are already waiting to be received",
                                               max_envelopes, call.peer)));
    return;
  }
  to.queued_sends.push_back(&call);
  write(to);
}

void Messenger::receive(Call& call) {
  pending_.add(call);
  // Open a channel to the source, so that this rank notices if the source leaves.
  if (call.peer >= 0) peer_state(call.peer);
  const int tag = call.signature.tag();
  const auto [first, last] = unexpected_.equal_range(tag);
  const auto match =
      std::find_if(first, last, [&](const auto& entry) { return accepts_source(call, entry.second.source); });
  if (match == last) {
    posted_receives_.emplace(tag, &call);
    return;
  }
  const Message& message = match->second;
  Peer& from = peer_state(message.source);
  if (!deliver(call, from, message.envelope, message.eager, message.payload.data())) return;
  --from.unmatched;
  unexpected_.erase(match);
  write(from);
}

// Matches a receive with a message. Returns false if the message's size or type does not fit. That fails only
// the receive, and the message stays available.
bool Messenger::deliver(Call& call, Peer& from, const Signature& envelope, bool eager,
                        const std::byte* payload) {
  const int source = from.port.peer();
  const bool same_type = envelope.type == call.signature.type && envelope.label == call.signature.label;
  if (envelope.count > call.count || (!same_type && envelope.count > 0)) {
    finish(call, Error(ErrorCode::mismatch,
                       fmt::format("{} has room for {} of {}, but rank {} sent {} of {}",
                                   describe(call, ports_.rank()), call.count, describe_type(call.signature),
                                   source, envelope.count, describe_type(envelope)),
                       {source}));
    return false;
  }
  call.peer = source;
  call.count = envelope.count;
  if (eager) {
    std::copy_n(payload, bytes_of(envelope), call.output.data);
    from.to_refund += cost_of(envelope);
    finish(call);
  } else {
    from.incoming.calls.emplace_back(&call, envelope);
    from.to_clear.push_back(envelope);
  }
  return true;
}

void Messenger::on_port_update(Port& port) {
  Peer& other = peer_state(port.peer());
  read(other);
  write(other);
}

void Messenger::read(Peer& from) {
  while (const Frame* const frame = from.port.front()) {
    const FrameHeader& header = *frame->header;
    if (header.kind == FrameKind::chunk) {
      if (from.incoming.calls.empty()) from.port.throw_protocol_error("data that no receive had cleared");
      if (!advance(from.incoming) && from.port.front() == frame)
        from.port.throw_protocol_error("data out of turn");
      continue;
    }
    if (header.kind == FrameKind::refund) {
      from.budget += header.signature.count;
    } else if (header.kind == FrameKind::clear) {
      const auto cleared = from.announced.extract(header.signature.call);
      if (!cleared) from.port.throw_protocol_error("a clearance for no message");
      from.outgoing.calls.emplace_back(cleared.mapped(), cleared.mapped()->signature);
    } else {
      accept(from, *frame);
    }
    from.port.release();
  }
}

void Messenger::accept(Peer& from, const Frame& frame) {
  const Signature& envelope = frame.header->signature;
  const int source = from.port.peer();
  const bool eager = frame.header->kind == FrameKind::eager;
  const bool sized = eager ? envelope.count <= eager_bytes && frame.header->bytes == bytes_of(envelope)
                           : frame.header->kind == FrameKind::envelope && frame.header->bytes == 0;
  if (!sized || size_of(envelope.type) == 0 || envelope.kind != CallKind::send) {
    from.port.throw_protocol_error("a malformed message");
  }
  for (auto [waiting, last] = posted_receives_.equal_range(envelope.tag()); waiting != last;) {
    Call& call = *waiting->second;
    if (!accepts_source(call, source)) {
      ++waiting;
      continue;
    }
    waiting = posted_receives_.erase(waiting);
    if (deliver(call, from, envelope, eager, frame.payload)) return;
  }
  if (++from.unmatched > max_envelopes + eager_budget / bookkeeping_bytes)
    from.port.throw_protocol_error("more messages than it may");
  unexpected_.emplace(envelope.tag(),
                      Message{source, envelope, eager, {frame.payload, frame.payload + frame.header->bytes}});
}

void Messenger::write(Peer& to) {
  Port& port = to.port;
  for (; port.can_put() && !to.to_clear.empty(); to.to_clear.pop_front()) {
    port.put(FrameKind::clear, to.to_clear.front());
  }
  if (port.can_put() && to.to_refund >= eager_budget / 4) {
    port.put(FrameKind::refund, {.count = std::exchange(to.to_refund, 0)});
  }
  while (port.can_put() && !to.queued_sends.empty()) {
    Call& call = *to.queued_sends.front();
    to.queued_sends.pop_front();
    start_send(to, call);
  }
  while (!to.outgoing.calls.empty() && advance(to.outgoing)) continue;
  // Begin a receive before its data comes, so that the link can put even the first chunk straight into place.
  if (!to.incoming.calls.empty() && port.front() == nullptr) advance(to.incoming);
}

void Messenger::start_send(Peer& to, Call& call) {
  Signature& envelope = call.signature;
  envelope.call = ++to.sent_count;
  const std::size_t bytes = bytes_of(envelope);
  if (bytes > eager_bytes || cost_of(envelope) > to.budget) {
    to.announced.emplace(envelope.call, &call);
    to.port.put(FrameKind::envelope, envelope);
    return;
  }
  to.budget -= cost_of(envelope);
  std::copy_n(call.input.data, bytes, to.port.slot(bytes));
  to.port.put(FrameKind::eager, envelope, bytes);
  finish(call);
}

// Returns true if the stream's first call has finished.
bool Messenger::advance(Stream& stream) {
  const auto [call, envelope] = stream.calls.front();
  if (!std::exchange(stream.begun, true)) {
    // Use the small chunks of a plan that talks to every rank, since any number of peers may be sending at
    // once.
    const std::size_t element = size_of(envelope.type);
    const Chunking chunking = make_chunking({.peers = group_.size()}, Pattern::broadcast,
                                            {envelope.count, element, element}, group_);
    const bool large = static_cast<double>(bytes_of(envelope)) >= group_.platform.streaming_bytes;
    stream.program = {
        .plan = &stream.plan, .chunking = chunking, .element_bytes = element, .streaming = large};
    stream.executor.begin(*call, stream.program, envelope);
  }
  if (!stream.executor.advance()) return false;
  stream.begun = false;
  stream.calls.pop_front();
  if (call->signature.kind == CallKind::send) peer_state(call->peer).port.reclaim();
  finish(*call);
  return true;
}

void Messenger::cancel(const Call* call) {
  std::erase_if(posted_receives_, [&](const auto& waiting) {
    if (call != nullptr && call != waiting.second) return false;
    finish(*waiting.second,
           Error(ErrorCode::cancelled, describe(*waiting.second, ports_.rank()) + " was cancelled"));
    return true;
  });
}

void Messenger::tick(Clock::time_point now, bool alone) {
  for (auto& [rank, other] : peers_) {
    if (const auto error =
            other.port.unreachable_error(fmt::format("a message on rank {}", ports_.rank()), now)) {
      fail_transfers(other, *error);
    }
    for (Call* call : other.queued_sends) check_deadline(*call, now);
    for (const auto& [number, call] : other.announced) check_deadline(*call, now);
    for (const auto& [call, envelope] : other.outgoing.calls) check_deadline(*call, now);
    for (const auto& [call, envelope] : other.incoming.calls) check_deadline(*call, now);
  }
  alone = alone && std::ranges::all_of(ports_.created(Lane::message), [&](const auto& port) {
            return port->ended() || port->peer() == ports_.rank();
          });
  std::erase_if(posted_receives_, [&](const auto& waiting) {
    std::optional<Error> error = receive_error(*waiting.second, now, alone);
    if (!error) return false;
    finish(*waiting.second, std::move(error));
    return true;
  });
}

// A transfer that the peer may know of cannot be cancelled, so its timeout fails the whole communicator.
void Messenger::check_deadline(Call& call, Clock::time_point now) const {
  if (call.waited(now) < call.timeout) return;
  throw Error(ErrorCode::timeout,
              fmt::format("{} timed out after {} s, waiting for rank {}", describe(call, ports_.rank()),
                          call.timeout.count(), call.peer),
              {call.peer});
}

std::optional<Error> Messenger::receive_error(Call& receive, Clock::time_point now, bool alone) {
  const bool from_any = receive.peer < 0;
  if (receive.waited(now) >= receive.timeout) {
    return Error(
        ErrorCode::timeout,
        fmt::format("{} timed out after {} s with no message from {}", describe(receive, ports_.rank()),
                    receive.timeout.count(), from_any ? "any rank" : fmt::format("rank {}", receive.peer)),
        from_any ? std::vector<int>() : std::vector{receive.peer});
  }
  if (from_any && alone) {
    return Error(ErrorCode::peer_lost,
                 describe(receive, ports_.rank()) + " cannot finish: every other rank has left");
  }
  if (from_any || !peer_state(receive.peer).port.ended()) return std::nullopt;
  return peer_state(receive.peer).port.unreachable_error(describe(receive, ports_.rank()), now);
}

void Messenger::for_each_call(const CallVisitor& visit) const {
  for (const auto& [tag, call] : posted_receives_) visit(*call, call->peer);
  for (const auto& [rank, other] : peers_) {
    for (const Stream* stream : {&other.incoming, &other.outgoing}) {
      for (const auto& [call, envelope] : stream->calls) visit(*call, rank);
    }
    for (const auto& [number, call] : other.announced) visit(*call, rank);
    for (Call* call : other.queued_sends) visit(*call, rank);
  }
}

// Each queue is emptied before its calls are finished, so that it holds no finished call if copying the error
// throws.
void Messenger::fail_transfers(Peer& other, const Error& cause) {
  other.port.reclaim();
  for (Call* call : std::exchange(other.queued_sends, {})) finish(*call, cause);
  for (const auto& [number, call] : std::exchange(other.announced, {})) finish(*call, cause);
  for (Stream* stream : {&other.outgoing, &other.incoming}) {
    for (const auto& [call, envelope] : std::exchange(stream->calls, {})) finish(*call, cause);
    stream->begun = false;
  }
}

void Messenger::clear_queues(Peer& other) {
  other.port.reclaim();
  other.queued_sends.clear();
  other.announced.clear();
  for (Stream* stream : {&other.outgoing, &other.incoming}) {
    stream->calls.clear();
    stream->begun = false;
  }
}

void Messenger::fail_all(const std::function<void(Call&)>& fail_call) {
  for (auto& [rank, other] : peers_) clear_queues(other);
  posted_receives_.clear();
  while (!pending_.empty()) fail_call(pending_.pop());
}

}  // namespace troupe
