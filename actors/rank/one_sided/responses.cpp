// Serves the peers' one-sided calls that arrive as frames. The program on this rank takes no part in that.
#include <cstring>
#include <troupe/window.hpp>

#include "actors/rank/one_sided/one_sided.hpp"

namespace troupe {

void OneSided::serve_request(Peer& from, const Frame& frame) {
  const FrameHeader& header = *frame.header;
  const bool fetches = header.kind == FrameKind::fetch;
  std::uint64_t bytes = header.bytes;
  if (fetches && bytes != sizeof bytes) from.port.throw_protocol_error("a malformed get");
  if (fetches) std::memcpy(&bytes, frame.payload, sizeof bytes);
  if (from.responses.size() >= max_in_flight)
    from.port.throw_protocol_error("more calls at once than it may");

  WindowRegistry::WindowRef window = windows_.find(header.signature.window_id());
  const std::uint64_t offset = header.signature.window_offset();
  if (window && !is_in_bounds(offset, bytes, window->bytes()))
    from.port.throw_protocol_error("a call outside the window");
  if (window && !fetches) std::memcpy(window->data() + offset, frame.payload, bytes);
  if (header.kind == FrameKind::store) return;
  if (window && fetches) {
    from.responses.push_back({FrameKind::fetched, std::move(window), offset, bytes});
  } else {
    from.responses.push_back({window ? FrameKind::stored : FrameKind::refused});
  }
}

void OneSided::on_signal(Peer& from, const Signature& signal) {
  if (signal.signal_number() < 0 || signal.signal_number() >= Channel::most_signals)
    from.port.throw_protocol_error("a signal that does not exist");
  if (!windows_.find(signal.window_id())) return;
  Signals& signals = from.signals[{signal.window_id(), signal.signal_number()}];
  if (signals.waits.empty()) {
    ++signals.unclaimed;
    return;
  }
  Call& wait = *signals.waits.front();
  signals.waits.pop_front();
  finish(wait);
}

void OneSided::send_responses(Peer& to) {
  while (!to.responses.empty() && to.port.can_put()) {
    Response& next = to.responses.front();
    const std::size_t bytes = std::min<std::uint64_t>(next.bytes, to.slot_bytes);
    if (bytes > 0) std::memcpy(to.port.slot(bytes), next.window->data() + next.offset, bytes);
    to.port.put(next.kind, {}, bytes);
    next.offset += bytes;
    next.bytes -= bytes;
    if (next.bytes == 0) to.responses.pop_front();
  }
}

}  // namespace troupe
