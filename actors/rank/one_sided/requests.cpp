// Sends a rank's own one-sided calls, and finishes them when their responses arrive.
#include <fmt/core.h>

#include <cstring>

#include "actors/rank/one_sided/one_sided.hpp"

namespace troupe {
namespace {

bool is_put(const Call& call) { return call.signature.kind == CallKind::put; }
const CallBuffer& buffer_of(const Call& call) { return is_put(call) ? call.input : call.output; }

}  // namespace

void OneSided::write(Peer& to) {
  while (!to.queued.empty() && issue(to, *to.queued.front())) to.queued.pop_front();
}

// Returns false if the call must stay in the queue for now.
bool OneSided::issue(Peer& to, Call& call) {
  const Signature& request = call.signature;
  if (!to.port.is_open()) return false;
  // Expose this rank's part of the window first. The peer responds by exposing its own part.
  if (windows_.access(to.port, windows_.find(request.window_id())) == WindowRegistry::Access::pending)
    return false;
  if (request.kind == CallKind::signal) {
    // A signal may tell the peer to reuse its window, so it must not overtake this rank's gets.
    const bool reading = !to.in_flight.empty() && (to.method == Method::read || to.method == Method::fetch);
    if (reading || !to.port.can_put()) return false;
    to.port.put(FrameKind::signal, request);
  } else if (buffer_of(call).bytes > 0) {
    return transfer(to, call);
  }
  finish(call);
  return true;
}

bool OneSided::transfer(Peer& to, Call& call) {
  const Signature& request = call.signature;
  const CallBuffer& buffer = buffer_of(call);
  // If there is no direct path, or the peer has revoked its window, the call goes by frames. The peer's rank
  // then serves it, or answers that the window is gone.
  const WindowExposed* theirs = to.stored == 0 ? windows_.peer_window(to.port, request.window_id()) : nullptr;
  if (theirs != nullptr && !is_in_bounds(request.window_offset(), buffer.bytes, theirs->bytes))
    to.port.throw_protocol_error("a window of the wrong size");
  if (theirs != nullptr && theirs->mapped && to.in_flight.empty() && copy_mapped(call, *theirs->mapped)) {
    finish(call);
    return true;
  }

  const WindowRegistry::WindowRef mine =
      theirs != nullptr && !theirs->mapped ? windows_.containing(buffer) : nullptr;
  const WindowRegistry::Access access =
      mine ? windows_.access(to.port, mine) : WindowRegistry::Access::staged;
  const bool direct = access == WindowRegistry::Access::direct;
  const Method method =
      is_put(call) ? (direct ? Method::write : Method::store) : (direct ? Method::read : Method::fetch);
  const bool has_room = to.in_flight.empty() || (method == to.method && to.in_flight.size() < max_in_flight);
  if (access == WindowRegistry::Access::pending || !has_room) return false;

  if (direct) {
    to.port.tell(RemoteCopy{is_put(call) ? RemoteCopy::Direction::write : RemoteCopy::Direction::read,
                            {mine->id(), buffer.data},
                            {theirs->region, request.window_offset()},
                            buffer.bytes,
                            true});
  } else if (is_put(call)) {
    if (!store(to, call)) return false;
  } else {
    if (!to.port.can_put()) return false;
    const std::uint64_t bytes = buffer.bytes;
    std::memcpy(to.port.slot(sizeof bytes), &bytes, sizeof bytes);
    to.port.put(FrameKind::fetch, request, sizeof bytes);
  }
  to.method = method;
  to.in_flight.push_back(&call);
  return true;
}

// Returns false if the peer revoked the window before or during the copy.
bool OneSided::copy_mapped(const Call& call, const WindowMemory& theirs) {
  if (!theirs.in_service()) return false;
  const CallBuffer& buffer = buffer_of(call);
  std::byte* const remote = theirs.data() + call.signature.window_offset();
  std::memcpy(is_put(call) ? remote : buffer.data, is_put(call) ? buffer.data : remote, buffer.bytes);
  return theirs.in_service();
}

// Sends as much of a put as credit allows. Returns true when all of it has been sent.
bool OneSided::store(Peer& to, const Call& call) {
  while (to.port.can_put()) {
    const std::size_t bytes = std::min(call.input.bytes - to.stored, to.slot_bytes);
    Signature part = call.signature;
    part.count += to.stored;
    std::memcpy(to.port.slot(bytes), call.input.data + to.stored, bytes);
    // The count wraps to 0 with the last part, ready for the next put.
    to.stored = (to.stored + bytes) % call.input.bytes;
    to.port.put(to.stored == 0 ? FrameKind::last_store : FrameKind::store, part, bytes);
    if (to.stored == 0) return true;
  }
  return false;
}

void OneSided::on_response(Peer& from, const Frame& frame) {
  const FrameKind kind = frame.header->kind;
  const bool awaited =
      (from.method == Method::store && (kind == FrameKind::stored || kind == FrameKind::refused)) ||
      (from.method == Method::fetch && (kind == FrameKind::fetched || kind == FrameKind::refused));
  if (from.in_flight.empty() || !awaited) from.port.throw_protocol_error("an answer to no call");
  const Call& call = *from.in_flight.front();
  if (kind == FrameKind::refused) {
    finish_oldest(from, Error(ErrorCode::peer_lost,
                              fmt::format("{} on rank {}: rank {} has freed the window",
                                          name_of(call.signature.kind), ports_.rank(), call.peer),
                              {call.peer}));
    return;
  }
  if (kind == FrameKind::fetched) {
    if (frame.header->bytes > call.output.bytes - from.fetched)
      from.port.throw_protocol_error("more than a get asked for");
    std::memcpy(call.output.data + from.fetched, frame.payload, frame.header->bytes);
    from.fetched += frame.header->bytes;
    if (from.fetched < call.output.bytes) return;
  }
  finish_oldest(from);
}

}  // namespace troupe
