#include "transport/mmio/trunk.hpp"

#include <algorithm>

#include "messages/wire.hpp"

namespace troupe::mmio {
namespace {

constexpr std::size_t longest_setup = 16U << 20;

}  // namespace

Trunk::Trunk(Region& region, const Desk& desk, Pulse& pulse, int peer, SetupHandler on_setup)
    : desk_(desk), pulse_(pulse), wire_(region, peer, desk.token()), on_setup_(std::move(on_setup)) {}

Trunk::~Trunk() {
  for (const auto& [channel, link] : links_) link->lose_trunk();
}

void Trunk::send(std::uint64_t channel, const SetupMessage& message) {
  if (ending_) return;
  setups_.push_back({channel, encode(message)});
  transmit();
}

std::shared_ptr<Link> Trunk::open(std::uint64_t channel, Geometry geometry) {
  if (links_.contains(channel)) throw Error(ErrorCode::protocol, "a peer opened one channel twice");
  auto link = std::make_shared<MmioLink>(*this, channel, geometry);
  links_[channel] = link.get();
  return link;
}

void Trunk::carry(std::uint64_t channel) {
  if (ending_) return;
  if (std::ranges::count(speakers_, channel) == 0) speakers_.push_back(channel);
  transmit();
}

void Trunk::hang_up(std::uint64_t channel) {
  links_.erase(channel);
  std::erase(speakers_, channel);
  if (ending_) return;
  setups_.push_back({channel});
  transmit();
}

void Trunk::transmit() {
  try {
    if (!has_output() || !wire_.has_room()) return;
    desk_.require_region();
    // At most one lap, so that a fast peer can't keep the loop from its other work.
    for (std::uint32_t turn = 0; turn < Layout::depth && has_output() && wire_.has_room(); ++turn)
      setups_.empty() ? send_stream() : send_setup();
    wire_.ring();
    pulse_.note_traffic();
  } catch (const Error& error) {
    end(error);
  }
}

void Trunk::send_setup() {
  using enum Packet::Kind;
  Setup& next = setups_.front();
  const std::span<std::byte> room = wire_.draft();
  const std::size_t count = next.text.copy(reinterpret_cast<char*>(room.data()), room.size(), next.sent);
  next.sent += count;
  const bool last = next.sent == next.text.size();
  wire_.send(next.text.empty() ? Packet::Kind::hang_up : last ? setup : setup_part, next.channel, count);
  if (last) setups_.pop_front();
}

void Trunk::send_stream() {
  const std::uint64_t channel = speakers_.front();
  speakers_.erase(speakers_.begin());
  MmioLink& link = *links_.at(channel);
  if (link.has_output()) wire_.send(Packet::Kind::stream, channel, link.fill(wire_.draft()));
  if (link.has_output()) {
    speakers_.push_back(channel);
  } else if (link.closing()) {
    setups_.push_back({channel});
  }
}

void Trunk::poll() {
  try {
    for (std::uint32_t count = ending_ ? 0 : wire_.arrivals(); count > 0 && !ending_; --count) {
      pulse_.note_traffic();
      dispatch(wire_.receive());
    }
  } catch (...) {
    end(as_error(std::current_exception()));
  }
  transmit();
  if (untended_) tend();
}

std::shared_ptr<MmioLink> Trunk::link_of(std::uint64_t channel) const {
  const auto found = links_.find(channel);
  return found == links_.end() ? nullptr : found->second->shared_from_this();
}

// A packet for a channel that is not here was sent before the peer heard that this end had hung up.
void Trunk::dispatch(const Packet& packet) {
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
      if (setup_so_far_.size() > longest_setup)
        throw Error(ErrorCode::protocol, "a setup message has no end");
      if (packet.kind == Packet::Kind::setup)
        on_setup_(packet.channel, decode_setup(std::exchange(setup_so_far_, {})));
      return;
  }
  throw Error(ErrorCode::protocol, "a packet is of no known kind");
}

void Trunk::tend_soon() {
  untended_ = true;
  pulse_.hurry();
}

void Trunk::tend() {
  untended_ = false;
  // An observer may open and end other links.
  for (auto next = links_.begin(); next != links_.end();) {
    const std::uint64_t channel = next->first;
    const std::shared_ptr<MmioLink> link = next->second->shared_from_this();
    ending_ ? link->end(*ending_) : link->catch_up();
    next = links_.upper_bound(channel);
  }
}

void Trunk::end(const Error& cause) {
  if (ending_) return;
  try {
    desk_.require_region();
    wire_.cut();
    ending_ = cause;
  } catch (const Error& taken) {
    ending_ = taken;  // which explains whatever else went wrong
  }
  setups_.clear();
  speakers_.clear();
  tend_soon();
}

}  // namespace troupe::mmio
