#include "transport/mmio/multiplexer.hpp"

#include <algorithm>

#include "messages/wire.hpp"

namespace troupe::mmio {
namespace {

constexpr std::size_t max_setup_bytes = 16U << 20;

}  // namespace

Multiplexer::Multiplexer(Region& region, const ControlBlock& control_block, PollTimer& poll_timer, int peer,
                         SetupHandler on_setup)
    : control_block_(control_block),
      poll_timer_(poll_timer),
      rings_(region, peer, control_block.token()),
      on_setup_(std::move(on_setup)) {}

Multiplexer::~Multiplexer() {
  for (const auto& [channel, link] : links_) link->detach();
}

void Multiplexer::send(std::uint64_t channel, const SetupMessage& message) {
  if (end_cause_) return;
  setups_.push_back({channel, encode(message)});
  transmit();
}

std::shared_ptr<Link> Multiplexer::open(std::uint64_t channel, Geometry geometry) {
  if (links_.contains(channel)) throw Error(ErrorCode::protocol, "a peer opened one channel twice");
  auto link = std::make_shared<MmioLink>(*this, channel, geometry);
  links_[channel] = link.get();
  return link;
}

void Multiplexer::schedule_send(std::uint64_t channel) {
  if (end_cause_) return;
  if (std::ranges::count(send_queue_, channel) == 0) send_queue_.push_back(channel);
  transmit();
}

void Multiplexer::hang_up(std::uint64_t channel) {
  links_.erase(channel);
  std::erase(send_queue_, channel);
  if (end_cause_) return;
  setups_.push_back({channel});
  transmit();
}

void Multiplexer::transmit() {
  try {
    if (!has_output() || !rings_.has_room()) return;
    control_block_.require_region();
    // Send at most one ring's worth, so that a fast peer cannot keep the loop from its other work.
    for (std::uint32_t turn = 0; turn < Layout::depth && has_output() && rings_.has_room(); ++turn)
      setups_.empty() ? send_stream() : send_setup();
    rings_.ring_doorbell();
    poll_timer_.note_traffic();
  } catch (const Error& error) {
    end(error);
  }
}

void Multiplexer::send_setup() {
  using enum Packet::Kind;
  Setup& next = setups_.front();
  const std::span<std::byte> room = rings_.send_buffer();
  const std::size_t count = next.text.copy(reinterpret_cast<char*>(room.data()), room.size(), next.sent);
  next.sent += count;
  const bool last = next.sent == next.text.size();
  rings_.send(next.text.empty() ? Packet::Kind::hang_up : last ? setup : setup_part, next.channel, count);
  if (last) setups_.pop_front();
}

void Multiplexer::send_stream() {
  const std::uint64_t channel = send_queue_.front();
  send_queue_.erase(send_queue_.begin());
  MmioLink& link = *links_.at(channel);
  if (link.has_output()) rings_.send(Packet::Kind::stream, channel, link.fill(rings_.send_buffer()));
  if (link.has_output()) {
    send_queue_.push_back(channel);
  } else if (link.closing()) {
    setups_.push_back({channel});
  }
}

void Multiplexer::poll() {
  try {
    for (std::uint32_t count = end_cause_ ? 0 : rings_.arrivals(); count > 0 && !end_cause_; --count) {
      poll_timer_.note_traffic();
      dispatch(rings_.receive());
    }
  } catch (...) {
    end(as_error(std::current_exception()));
  }
  transmit();
  if (needs_update_) update_links();
}

std::shared_ptr<MmioLink> Multiplexer::link_of(std::uint64_t channel) const {
  const auto found = links_.find(channel);
  return found == links_.end() ? nullptr : found->second->shared_from_this();
}

// A packet for an unknown channel is dropped. The peer sent it before learning that this end had hung up.
void Multiplexer::dispatch(const Packet& packet) {
  switch (packet.kind) {
    case Packet::Kind::stream:
      if (const auto link = link_of(packet.channel)) link->receive(packet.body);
      return;
    case Packet::Kind::hang_up:
      if (const auto link = link_of(packet.channel)) link->end({ErrorCode::peer_lost, "it hung up"});
      return;
    case Packet::Kind::setup_part:
    case Packet::Kind::setup:
      setup_so_far_.append(reinterpret_cast<const char*>(packet.body.data()), packet.body.size());
      if (setup_so_far_.size() > max_setup_bytes)
        throw Error(ErrorCode::protocol, "a setup message has no end");
      if (packet.kind == Packet::Kind::setup)
        on_setup_(packet.channel, decode_setup(std::exchange(setup_so_far_, {})));
      return;
  }
  throw Error(ErrorCode::protocol, "a packet is of no known kind");
}

void Multiplexer::schedule_update() {
  needs_update_ = true;
  poll_timer_.reset_backoff();
}

void Multiplexer::update_links() {
  needs_update_ = false;
  // An observer may open or end other links, so look up the next link again after each call.
  for (auto next = links_.begin(); next != links_.end();) {
    const std::uint64_t channel = next->first;
    const std::shared_ptr<MmioLink> link = next->second->shared_from_this();
    end_cause_ ? link->end(*end_cause_) : link->deliver_pending();
    next = links_.upper_bound(channel);
  }
}

void Multiplexer::end(const Error& cause) {
  if (end_cause_) return;
  try {
    control_block_.require_region();
    rings_.disconnect();
    end_cause_ = cause;
  } catch (const Error& taken) {
    end_cause_ = taken;  // Losing the region explains any other failure, so report that.
  }
  setups_.clear();
  send_queue_.clear();
  schedule_update();
}

}  // namespace troupe::mmio
