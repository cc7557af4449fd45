#include "actors/gateway/peers/peer_link.hpp"

#include <fmt/core.h>

#include <cstring>

namespace troupe::gateway {
namespace {

constexpr Seconds linger{0.5};
constexpr std::size_t max_blocked_by_bytes = 2000;
constexpr std::size_t notes_per_notice = 64;

}  // namespace

ActorRef<PeerLink> PeerLink::make(GatewayContext& context, Handler& handler, const ChannelKey& key,
                                  const std::shared_ptr<Link>& link) {
  ActorRef<PeerLink> peer_link = context.loop.spawn<PeerLink>(context, handler);
  peer_link->channel_ = context.loop.spawn<ChannelActor>(context.loop, peer_link, key, ++context.last_link);
  peer_link->port_ = std::make_unique<Port>(context.loop, *peer_link->channel_, key.peer_rank,
                                            link->flow_control().geometry().receive_depth, 0);
  peer_link->transport_ = link->transport();
  CafRuntime::monitor(*peer_link, *peer_link->channel_, Loop::bind_message(*peer_link, Ended{key}));
  ++context.links;
  // Post this instead of delivering it at once, so that the caller has stored the PeerLink before its first
  // event.
  Loop::mail(*peer_link->channel_, Linked{link});
  return peer_link;
}

void PeerLink::heartbeat(const Heartbeat& status) {
  port_->notify(status);
  // Allow for one heartbeat that is still in transit.
  if (++missed_heartbeats_ > std::max(context_.settings.peer_timeout.count(), 1.0) + 1)
    on_fault({ErrorCode::timeout, fmt::format("it was silent for {} s", missed_heartbeats_ - 1)});
}

void PeerLink::close() {
  if (std::exchange(handler_, nullptr) != nullptr)
    context_.loop.tell(*channel_, CloseChannel{Goodbye{}, linger});
}

void PeerLink::send(std::span<const FlushNote> notes) {
  for (std::span rest = notes; !rest.empty() && handler_ != nullptr;) {
    const std::span part = rest.first(std::min(rest.size(), notes_per_notice));
    port_->notify(FlushNotes{{part.begin(), part.end()}});
    rest = rest.subspan(part.size());
  }
}

void PeerLink::send_handshake(const Resume& resume) {
  std::memcpy(port_->slot(sizeof resume), &resume, sizeof resume);
  port_->put(FrameKind::envelope, {}, sizeof resume);
}

Resume PeerLink::take_handshake() {
  const Frame& frame = *port_->front();
  Resume resume;
  if (frame.header->kind != FrameKind::envelope || frame.header->bytes != sizeof resume)
    port_->throw_protocol_error("no greeting");
  std::memcpy(&resume, frame.payload, sizeof resume);
  port_->release();
  return resume;
}

void PeerLink::handle(const NoticeArrived& message) {
  missed_heartbeats_ = 0;
  if (const auto* heartbeat = std::get_if<Heartbeat>(&message.notice))
    last_heartbeat_ = {heartbeat->blocked_by.substr(0, max_blocked_by_bytes), heartbeat->active,
                       heartbeat->replacement_ms};
  if (const auto* list = std::get_if<FlushNotes>(&message.notice); list != nullptr && handler_ != nullptr) {
    for (const FlushNote& note : list->notes) handler_->on_flush_note(note);
  }
  if (std::holds_alternative<Goodbye>(message.notice)) on_fault({ErrorCode::closed, "it closed the link"});
}

void PeerLink::handle(const Ended& /*message*/) {
  --context_.links;
  port_ = nullptr;
  channel_ = nullptr;
}

}  // namespace troupe::gateway
