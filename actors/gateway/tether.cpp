#include "actors/gateway/tether.hpp"

#include <fmt/core.h>

#include <cstring>

#include "transport/sockets/keys.hpp"

namespace troupe::gateway {
namespace {

constexpr Seconds linger{0.5};
constexpr std::size_t longest_blame = 2000;

}  // namespace

ActorRef<Tether> Tether::make(Stage& stage, User& user, const ChannelKey& key,
                              const std::shared_ptr<Link>& link) {
  ActorRef<Tether> tether = stage.loop.spawn<Tether>(stage, user);
  tether->channel_ = stage.loop.spawn<ChannelActor>(stage.loop, tether, key, ++stage.last_link);
  tether->port_ = std::make_unique<Port>(stage.loop, *tether->channel_, key.peer_rank,
                                         link->ledger().geometry().receive_depth, 0);
  tether->transport_ = link->transport();
  PostOffice::monitor(*tether, *tether->channel_, Loop::letter(*tether, Ended{key}));
  ++stage.links;
  // By mail, so that the user has its tether before it hears of it.
  Loop::mail(*tether->channel_, Linked{link});
  return tether;
}

void Tether::pulse(const std::string& blocked_by) {
  port_->notify(Pulse{blocked_by});
  // One pulse may be on its way.
  if (++silent_pulses_ > std::max(stage_.settings.peer_timeout.count(), 1.0) + 1)
    fault({ErrorCode::timeout, fmt::format("it was silent for {} s", silent_pulses_ - 1)});
}

void Tether::close() {
  if (std::exchange(user_, nullptr) != nullptr) stage_.loop.tell(*channel_, CloseChannel{Goodbye{}, linger});
}

void Tether::put(const Resume& resume) {
  std::memcpy(port_->slot(sizeof resume), &resume, sizeof resume);
  port_->put(FrameKind::envelope, {}, sizeof resume);
}

Resume Tether::take_resume() {
  const Frame& frame = *port_->front();
  Resume resume;
  if (frame.header->kind != FrameKind::envelope || frame.header->bytes != sizeof resume)
    port_->refuse("no greeting");
  std::memcpy(&resume, frame.payload, sizeof resume);
  port_->release();
  return resume;
}

void Tether::handle(const Noticed& message) {
  silent_pulses_ = 0;
  if (const auto* pulse = std::get_if<Pulse>(&message.notice))
    blocked_by_ = pulse->blocked_by.substr(0, longest_blame);
  if (std::holds_alternative<Goodbye>(message.notice)) fault({ErrorCode::closed, "it closed the link"});
}

void Tether::handle(const Ended& /*message*/) {
  --stage_.links;
  port_ = nullptr;
  channel_ = nullptr;
}

std::uint64_t new_incarnation() {
  std::uint64_t number = 0;
  std::memcpy(&number, random_digest().data(), sizeof number);
  return number | 1;
}

}  // namespace troupe::gateway
