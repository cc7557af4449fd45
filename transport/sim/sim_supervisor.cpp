#include "transport/sim/sim_supervisor.hpp"

#include "transport/connection/path_monitor.hpp"

namespace troupe::sim {

using namespace std::chrono_literals;

SimSupervisor::SimSupervisor(RdmaHost& host, std::shared_ptr<Pipe> pipe, OnChannel on_channel)
    : host_(host),
      simulator_(host.process_.simulator),
      pipe_(std::move(pipe)),
      on_channel_(std::move(on_channel)),
      leads_(on_channel_ != nullptr),
      connection_(std::make_shared<Connection>(host.io_, host.pool_, 0, *this)),
      regions_(std::make_shared<RegionTable>(*connection_)),
      socket_(std::make_shared<SimSocketStream>(*pipe_)),
      replacements_left_(leads_ ? simulator_.rng.pick({0, 2, 8, 8}) : 0) {}

std::shared_ptr<SimSupervisor> SimSupervisor::start(RdmaHost& host, std::shared_ptr<Pipe> pipe,
                                                    OnChannel on_channel) {
  auto self = std::make_shared<SimSupervisor>(host, std::move(pipe), std::move(on_channel));
  host.connections_.push_back(self->connection_);
  self->connection_->set_rdma_handler(self);
  self->connection_->add_stream(self->socket_);
  self->pipe_->read_with([self](const Packet& packet) { self->on_packet(packet); });
  for (int left = self->leads_ ? self->simulator_.rng.between(1, 3) : 0; left > 0; --left) self->open_pair();
  return self;
}

void SimSupervisor::later(Seconds delay, void (SimSupervisor::*step)()) {
  pipe_->local.after(delay, [weak = weak_from_this(), step] {
    if (const auto self = weak.lock(); self && !self->connection_->has_ended()) (*self.*step)();
  });
}

// The connection and its socket.

void SimSupervisor::on_packet(const Packet& packet) {
  if (const auto* const sent = std::get_if<StreamBytes>(&packet)) return socket_->on_bytes(sent->bytes);
  if (const auto* const attached = std::get_if<PairAttached>(&packet))
    return on_pair_attached(attached->pair);
  hang_up_ = std::get<HangUp>(packet);
  socket_->on_hang_up();
}

void SimSupervisor::on_channel_opened(std::shared_ptr<ConnectionLink> link) {
  std::exchange(on_channel_, nullptr)(*this, std::move(link));
}

void SimSupervisor::on_activity() {
  if (!std::exchange(is_tick_scheduled_, true)) later(PathMonitor::tick_interval, &SimSupervisor::tick);
}

// The pings make up for acknowledgements that were lost with a queue pair.
void SimSupervisor::tick() {
  is_tick_scheduled_ = false;
  if (!connection_->take_activity()) return;
  connection_->ping();
  on_activity();
  connection_->on_progress();
}

void SimSupervisor::on_stream_lost(const PacketStream& /*socket*/, asio::error_code /*error*/) {
  connection_->end(pipe_->cause_of(hang_up_));
}

void SimSupervisor::on_ended(const Error& cause) {
  const auto self = shared_from_this();
  simulator_.log("{} > {}: a connection ends: {}", pipe_->remote.id, pipe_->local.id, cause.what());
  if (cause.code() != ErrorCode::peer_lost && cause.code() != ErrorCode::closed)
    simulator_.fail("a connection of process {} had no cause to fail: {}", pipe_->local.id, cause.what());
  pipe_->read_with(nullptr);
  pipe_->hang_up(false);
  if (on_channel_) on_channel_opened(nullptr);
}

// Queue pairs.

void SimSupervisor::open_pair() {
  const auto pair =
      std::make_shared<SimQueuePair>(pipe_->local, pipe_->remote, host_.faults_, ++last_number_);
  attach(pair).is_standby = true;
  pipe_->send(PairAttached{pair});
}

void SimSupervisor::on_pair_attached(const std::shared_ptr<SimQueuePair>& pair) {
  if (!leads_) {
    attach(pair);
    pipe_->send(PairAttached{pair});
  } else if (pairs_.contains(pair->number)) {
    pairs_.at(pair->number)->is_standby = false;
  }
  connection_->on_progress();
}

PacketStream& SimSupervisor::attach(const std::shared_ptr<SimQueuePair>& pair) {
  const std::shared_ptr<SimDevice>& device = host_.devices_[pair->number % host_.devices_.size()];
  const auto register_region = [device, &rng = simulator_.rng,
                                chance = host_.faults_.refusal_chance](const Region& region) {
    if (rng.chance(chance)) throw Error(ErrorCode::system, "the device cannot register more memory");
    const std::shared_ptr<const std::uint32_t> key = device->register_memory(region.memory);
    return Region::Registration{*key, *key, key};
  };
  regions_->use_device(device->name, {device.get(), register_region});
  const auto stream = pairs_[pair->number] = std::make_shared<SimQueuePairStream>(
      pair, leads_ ? 0 : 1, device, regions_, simulator_.rng, host_.faults_.planted_bug);
  connection_->add_stream(stream);
  return *stream;
}

// The peer is not always told. Safety must not depend on that message, which can come arbitrarily late.
void SimSupervisor::on_stream_lost(const PacketStream& queue_pair) {
  if (simulator_.rng.chance(0.5)) connection_->send(PairClosed{queue_pair.number(), "it has failed"});
  replace_pair(queue_pair.number());
}

void SimSupervisor::on_message(const RdmaMessage& message) {
  if (regions_->on_message(message)) return;
  const auto found = pairs_.find(std::get<PairClosed>(message).stream);
  if (found == pairs_.end()) return;
  connection_->remove_stream(*found->second);
  replace_pair(found->first);
}

void SimSupervisor::replace_pair(std::uint16_t number) {
  pairs_.erase(number);
  if (replacements_left_-- <= 0) return;
  later(simulator_.rng.chance(0.2) ? simulator_.rng.between(0s, 50ms) : simulator_.wake_delay(),
        &SimSupervisor::open_pair);
}

}  // namespace troupe::sim
