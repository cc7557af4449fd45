#include "actors/gateway/peers/peer_link.hpp"

#include <fmt/core.h>

#include <cstring>

namespace troupe::gateway {
namespace {

constexpr Seconds linger{0.5};
constexpr std::size_t max_blame = 2000;
constexpr std::size_t notes_per_notice = 64;

}  // namespace

ActorRef<PeerLink> PeerLink::make(GatewayContext& context, User& user, const ChannelKey& key,
                                  const std::shared_ptr<Link>& link) {
  ActorRef<PeerLink> peer_link = context.loop.spawn<PeerLink>(context, user);
  peer_link->channel_ = context.loop.spawn<ChannelActor>(context.loop, peer_link, key, ++context.last_link);
  peer_link->port_ = std::make_unique<Port>(context.loop, *peer_link->channel_, key.peer_rank,
                                            link->flow_control().geometry().receive_depth, 0);
  peer_link->transport_ = link->transport();
  CafRuntime::monitor(*peer_link, *peer_link->channel_, Loop::bind_message(*peer_link, Ended{key}));
  ++context.links;
  // This goes by mail, so that the caller has stored the result before the link's first event arrives.
  Loop::mail(*peer_link->channel_, Linked{link});
  return peer_link;
}

void PeerLink::pulse(const Heartbeat& news) {
  port_->notify(news);
  // One pulse may be on its way.
  if (++silent_pulses_ > std::max(context_.settings.peer_timeout.count(), 1.0) + 1)
    on_fault({ErrorCode::timeout, fmt::format("it was silent for {} s", silent_pulses_ - 1)});
}

void PeerLink::close() {
  if (std::exchange(user_, nullptr) != nullptr)
    context_.loop.tell(*channel_, CloseChannel{Goodbye{}, linger});
}

void PeerLink::send(std::span<const FlushNote> notes) {
  for (std::span rest = notes; !rest.empty() && user_ != nullptr;) {
    const std::span part = rest.first(std::min(rest.size(), notes_per_notice));
    port_->notify(FlushNotes{{part.begin(), part.end()}});
    rest = rest.subspan(part.size());
  }
}

void PeerLink::put(const Resume& resume) {
  std::memcpy(port_->slot(sizeof resume), &resume, sizeof resume);
  port_->put(FrameKind::envelope, {}, sizeof resume);
}

Resume PeerLink::take_resume() {
  const Frame& frame = *port_->front();
  Resume resume;
  if (frame.header->kind != FrameKind::envelope || frame.header->bytes != sizeof resume)
    port_->refuse("no greeting");
  std::memcpy(&resume, frame.payload, sizeof resume);
  port_->release();
  return resume;
}

void PeerLink::handle(const NoticeArrived& message) {
  silent_pulses_ = 0;
  if (const auto* pulse = std::get_if<Heartbeat>(&message.notice))
    last_pulse_ = {pulse->blocked_by.substr(0, max_blame), pulse->active, pulse->replacement_ms};
  if (const auto* list = std::get_if<FlushNotes>(&message.notice); list != nullptr && user_ != nullptr) {
    for (const FlushNote& note : list->notes) user_->on_note(note);
  }
  if (std::holds_alternative<Goodbye>(message.notice)) on_fault({ErrorCode::closed, "it closed the link"});
}

void PeerLink::handle(const Ended& /*message*/) {
  --context_.links;
  port_ = nullptr;
  channel_ = nullptr;
}

}  // namespace troupe::gateway
