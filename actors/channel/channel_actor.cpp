#include "actors/channel/channel_actor.hpp"

#include <fmt/core.h>

#include <utility>

#include "platform/os/window_memory.hpp"

namespace troupe {

ChannelActor::ChannelActor(Loop& loop, ActorRef<ChannelOwner> owner, const ChannelKey& key, std::uint64_t id)
    : loop_(loop), owner_(std::move(owner)), key_(key), id_(id) {}

ChannelActor::~ChannelActor() {
  if (link_) loop_.forget(*link_);
}

std::string ChannelActor::name() const {
  return fmt::format("channel {} (rank {} to rank {}, tag {})", id_, key_.local_rank, key_.peer_rank,
                     key_.local_tag);
}

void ChannelActor::handle(const Linked& message) {
  if (machine_.fire(Event::linked, *this) != Action::start) return;
  link_ = message.link;
  loop_.watch(*link_);
  log(LogLevel::info, fmt::format("{} uses {}", name(), link_->transport()));
  link_->start(*this);
  transmit(Greeting{});
  for (const Notice& notice : std::exchange(queued_notices_, {})) transmit(notice);
  loop_.tell(*owner_, Opened{peer_end(), link_->outbox()});
}

void ChannelActor::handle(const Notify& message) {
  const Action action = machine_.fire(Event::notify, *this);
  if (action == Action::queue_notice) queued_notices_.push_back(message.notice);
  if (action == Action::transmit) transmit(message.notice);
}

void ChannelActor::handle(const PutFrom& message) {
  if (machine_.fire(Event::put, *this) != Action::transmit) return;
  link_->put_from(message.header, message.payload);
  loop_.flush_soon(*link_);
}

void ChannelActor::handle(const RemoteCopy& message) {
  if (machine_.fire(Event::window, *this) != Action::transmit) return;
  link_->copy(message);
  loop_.flush_soon(*link_);
}

void ChannelActor::handle(const Expose& message) {
  if (machine_.fire(Event::window, *this) != Action::transmit) return;
  try {
    link_->expose(message.window);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::system) throw;
    warn_unless_repeated(
        fmt::format("copying through buffers instead of letting a peer reach a window: {}", error.what()));
    link_->notify(WindowExposed{message.window->id(), message.window->bytes(), false});
  }
  loop_.flush_soon(*link_);
}

void ChannelActor::handle(const Withdraw& message) {
  if (machine_.fire(Event::window, *this) == Action::transmit) link_->withdraw(message.window);
}

void ChannelActor::handle(const RevokeAccess& /*message*/) {
  if (machine_.fire(Event::revoke_access, *this) != Action::revoke) return;
  link_->revoke_access();
  loop_.flush_soon(*link_);
}

void ChannelActor::handle(const CloseChannel& message) {
  const Action action = machine_.fire(Event::close, *this);
  if (action == Action::stop) CafRuntime::quit(*this);
  if (action != Action::flush) return;
  transmit(message.last_notice);
  link_->close(message.linger);
}

void ChannelActor::transmit(const Notice& notice) {
  link_->notify(notice);
  loop_.flush_soon(*link_);
}

void ChannelActor::on_frame(Frame frame) {
  loop_.note_traffic();
  // A frame can also return credit. The owner learns of that from the same Arrived message.
  if (machine_.state() == fsm::Channel::State::full && link_->flow_control().credits() > 0) {
    machine_.fire(Event::credit, *this);
  }
  if (machine_.fire(Event::incoming, *this) != Action::deliver) return;
  loop_.tell(*owner_, Arrived{peer_end(), frame, link_->flow_control().freed()});
}

void ChannelActor::on_credit() {
  loop_.note_traffic();
  if (machine_.fire(Event::credit, *this) != Action::deliver) return;
  loop_.tell(*owner_, Credit{peer_end(), link_->flow_control().freed()});
}

void ChannelActor::on_copied(std::uint64_t count) {
  loop_.note_traffic();
  if (machine_.fire(Event::incoming, *this) != Action::deliver) return;
  loop_.tell(*owner_, Copied{peer_end(), count});
}

void ChannelActor::on_polling_resumed() {
  loop_.note_traffic();
  loop_.watch(*link_);
}

void ChannelActor::on_notice(Notice notice) {
  // A heartbeat does not count as traffic, because it is no reason for a waiting thread to keep spinning.
  if (!std::holds_alternative<Heartbeat>(notice)) loop_.note_traffic();
  heard_from_peer_ = true;
  if (machine_.fire(Event::incoming, *this) != Action::deliver) return;
  loop_.tell(*owner_, NoticeArrived{peer_end(), std::move(notice)});
}

void ChannelActor::on_end(const Error& cause) {
  loop_.note_traffic();
  const Action action = machine_.fire(Event::lost, *this);
  if (action == Action::report) loop_.tell(*owner_, Lost{peer_end(), heard_from_peer_, Fault::of(cause)});
  if (action == Action::stop) CafRuntime::quit(*this);
}

}  // namespace troupe
