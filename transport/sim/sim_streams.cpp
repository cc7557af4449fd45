#include "transport/sim/sim_streams.hpp"

namespace troupe::sim {
namespace {

std::vector<std::byte> wire_bytes(troupe::Packet& packet, std::size_t body_bytes) {
  std::vector<std::byte> bytes(sizeof packet.header + body_bytes);
  const auto body = std::ranges::copy(std::as_bytes(std::span(&packet.header, 1)), bytes.begin()).out;
  std::copy_n(packet.body(), body_bytes, body);
  return bytes;
}

}  // namespace

// The socket.

void SimSocketStream::on_bytes(std::span<const std::byte> bytes) {
  guarded([&] {
    copy_received(bytes);
    if (handler_ != nullptr) handler_->on_progress();
  });
}

void SimSocketStream::on_hang_up() {
  guarded([this] { handler_->on_lost(*this, asio::error::eof); });
}

// A pipe does not count bytes. The connection only asks whether any are left, since it has no second socket.
std::size_t SimSocketStream::undelivered_bytes() {
  const bool is_stuck = pipe_.local.simulator.is_partitioned(pipe_.local, pipe_.remote);
  return is_stuck || pipe_.time_to_drain() > Seconds::zero() ? 1 : 0;
}

void SimSocketStream::write() {
  while (!queue_.empty()) {
    troupe::Packet& packet = *queue_.front().packet;
    StreamBytes sent{wire_bytes(packet, packet.header.bytes())};
    on_written(sent.bytes.size());
    pipe_.send(std::move(sent));
  }
}

// The queue pair.

SimQueuePairStream::SimQueuePairStream(std::shared_ptr<SimQueuePair> pair, int side,
                                       std::shared_ptr<const SimDevice> device,
                                       std::shared_ptr<const RegionTable> regions, Rng& rng,
                                       RdmaBug planted_bug)
    : PacketStream(Medium::rdma, pair->number),
      pair_(std::move(pair)),
      side_(side),
      device_(std::move(device)),
      regions_(std::move(regions)),
      rng_(rng),
      planted_bug_(planted_bug),
      min_direct_bytes_(rng.pick({1, 1, 2048})) {}

void SimQueuePairStream::on_started() {
  pair_->attach(side_, device_, [this, weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    poll();
    // An acknowledgement may have made room.
    guarded([this] {
      write();
      handler_->on_progress();
    });
  });
}

void SimQueuePairStream::close() {
  PacketStream::close();
  pair_->halt(side_);
}

void SimQueuePairStream::poll() {
  const auto self = shared_from_this();
  guarded([this] {
    while (const auto segment = pair_->take_segment(side_)) copy_received(*segment);
    if (handler_ != nullptr && pair_->is_halted(side_))
      handler_->on_lost(*this, std::make_error_code(std::errc::io_error));
  });
}

bool SimQueuePairStream::plan_direct_write(troupe::Packet& packet) const {
  return packet.header.bytes() >= min_direct_bytes_ &&
         regions_->plan_direct_write(packet, device_->name, device_->name);
}

bool SimQueuePairStream::writes_directly(troupe::Packet& packet) const {
  PacketHeader& header = packet.header;
  if (planted_bug_ == RdmaBug::no_write_order && packet.source && packet.is_ordered &&
      header.written_by == 0 && plan_direct_write(packet))
    header.written_by = number();
  return is_direct(header) ||
         (planted_bug_ == RdmaBug::direct_resends && header.written_by != 0 && plan_direct_write(packet));
}

void SimQueuePairStream::write() {
  while (!queue_.empty() && pair_->has_room(side_)) {
    troupe::Packet& packet = *queue_.front().packet;
    SimQueuePair::WorkRequest request;
    if (written_ == 0 && writes_directly(packet)) {
      request = {{packet.body(), packet.header.bytes()},
                 packet.source,
                 packet.direct.local_key,
                 packet.direct.remote};
    }
    request.segment = wire_bytes(packet, body_bytes(packet.header));
    request.segment.erase(request.segment.begin(),
                          request.segment.begin() + static_cast<std::ptrdiff_t>(written_));
    // Some packets take several segments, so that a queue pair can break in the middle of one.
    if (rng_.chance(0.1)) request.segment.resize((request.segment.size() + 1) / 2);
    on_written(request.segment.size());
    pair_->post(side_, std::move(request));
  }
}

}  // namespace troupe::sim
