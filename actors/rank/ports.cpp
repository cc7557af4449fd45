#include "actors/rank/ports.hpp"

#include "actors/inspect/tracer.hpp"
#include "actors/rank/gpu/gpu_call.hpp"
#include "platform/os/log.hpp"

namespace troupe {

Ports::Ports(Loop& loop, ChannelManager& manager, std::uint64_t communicator, int rank,
             const CommunicatorInfo& group)
    : loop_(loop),
      manager_(manager),
      communicator_(communicator),
      rank_(rank),
      size_(group.size()),
      buffer_limit_(
          std::min(group.slot_bytes_for(size_), static_cast<std::size_t>(group.platform.chunk_bytes))),
      geometries_{Geometry{}, group.collective_geometry(), group.message_geometry(),
                  group.message_geometry()} {
  for (LanePorts& lane : lanes_) lane.by_peer.resize(size_);
}

Port& Ports::open(Lane lane, int peer) {
  const int tag = static_cast<int>(lane);
  ChannelActor& channel = manager_.acquire({communicator_, rank_, peer, tag, tag});
  LanePorts& ports = lanes_.at(tag);
  ports.created.push_back(
      std::make_unique<Port>(loop_, channel, peer, geometries_[tag].receive_depth, buffer_limit_));
  ports.created.back()->trace_to(tracer_, tag);
  if (const Port* const control = by_peer(Lane::control)[peer];
      control != nullptr && control->peer_has_left())
    ports.created.back()->mark_peer_left();
  return *(ports.by_peer[peer] = ports.created.back().get());
}

void Ports::notify_all(const Notice& notice) {
  for (const LanePorts& lane : lanes_) {
    for (const auto& port : lane.created) port->notify(notice);
  }
}

void Ports::notify_all(Lane lane, const Notice& notice) {
  for (const auto& port : created(lane)) port->notify(notice);
}

void Ports::on_goodbye(int peer) {
  for (const LanePorts& lane : lanes_) {
    if (Port* const port = lane.by_peer[peer]) port->mark_peer_left();
  }
}

void Ports::expect_communicator(std::uint64_t communicator) { manager_.expect(communicator); }

void Ports::end_on_gpu(Call& call) { std::exchange(call.gpu, nullptr)->end(); }

void Ports::trace_to(Tracer* tracer) {
  tracer_ = tracer;
  for (int tag = 0; tag < std::ssize(lanes_); ++tag) {
    for (const auto& port : lanes_.at(tag).created) port->trace_to(tracer, tag);
  }
}

// This must not throw: the call may be on no list at this point, so it would never be finished.
void Ports::trace(const Call& call, bool begins, bool overlaps) const noexcept {
  try {
    begins ? tracer_->call_begins(call, overlaps) : tracer_->call_ends(call);
  } catch (const std::exception& error) {
    log(LogLevel::warn, error.what());
  }
}

}  // namespace troupe
