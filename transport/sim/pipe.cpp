#include "transport/sim/pipe.hpp"

#include <utility>

namespace troupe::sim {

std::pair<std::shared_ptr<Pipe>, std::shared_ptr<Pipe>> Pipe::connect(Process& one, Process& other) {
  auto one_end = std::make_shared<Pipe>(one, other);
  auto other_end = std::make_shared<Pipe>(other, one);
  one_end->other_end_ = other_end;
  other_end->other_end_ = one_end;
  one.pipes_.push_back(one_end);
  other.pipes_.push_back(other_end);
  if (other.dead()) other_end->hang_up(false);
  if (one.dead()) one_end->hang_up(false);
  return {one_end, other_end};
}

void Pipe::read_with(Reader reader) {
  reader_ = std::move(reader);
  if (reader_ && !incoming_.empty()) read_at(incoming_.front().due);
}

void Pipe::send(Packet packet) {
  if (!hung_up_ && local.simulator.filter(local, remote) == PacketFilter::rejected) return reject();
  enqueue(std::move(packet));
}

void Pipe::reject() {
  hang_up(true);
  rejected_ = true;
  incoming_ = {{Simulator::time_after(local.simulator.latency()), HangUp{true}}};
  // A read may be waiting for the partition to heal, but the reset must be delivered before then.
  reading_ = false;
  read_at(incoming_.front().due);
}

void Pipe::enqueue(Packet packet) {
  const std::shared_ptr<Pipe> other = other_end_.lock();
  if (hung_up_ || !other) return;
  last_due_ = std::max(last_due_, Simulator::time_after(local.simulator.latency()));
  other->incoming_.push_back({last_due_, std::move(packet)});
  other->read_at(last_due_);
}

void Pipe::hang_up(bool lossy) {
  if (const std::shared_ptr<Pipe> other = other_end_.lock(); other && lossy && !hung_up_)
    other->incoming_.resize(local.simulator.rng.below(other->incoming_.size() + 1));
  enqueue(HangUp{lossy});
  hung_up_ = true;
}

void Pipe::reset() {
  hang_up(true);
  if (const std::shared_ptr<Pipe> other = other_end_.lock()) other->hang_up(true);
}

void Pipe::end_readers() {
  if (const Reader reader = std::exchange(reader_, nullptr)) reader(HangUp{});
}

// After a reset, a real link reconnects. A live peer then replies that it has dropped the link. A firewall
// refuses the connection, just as a dead peer's host does.
Error Pipe::cause_of(HangUp hang_up) const {
  const bool peer_is_alive = hang_up.lossy && !remote.dead() && !rejected_;
  return peer_is_alive ? Error(ErrorCode::closed, "it is no longer in this communicator")
                       : Error(ErrorCode::peer_lost, "its connection closed");
}

void Pipe::read_at(Clock::time_point time) {
  if (std::exchange(reading_, true)) return;
  local.simulator.schedule(std::max(time, Clock::now()), &local, [weak = weak_from_this()] {
    if (const std::shared_ptr<Pipe> self = weak.lock()) self->read();
  });
}

void Pipe::read() {
  if (!rejected_ && local.simulator.is_partitioned(remote, local)) {
    local.simulator.when_healed([weak = weak_from_this()] {
      if (const std::shared_ptr<Pipe> self = weak.lock()) {
        self->reading_ = false;
        self->read_at(Clock::now());
      }
    });
    return;
  }
  while (reader_ && !incoming_.empty() && incoming_.front().due <= Clock::now()) {
    Packet packet = std::move(incoming_.front().packet);
    incoming_.pop_front();
    // Call a copy, because the reader may replace itself.
    const Reader reader = reader_;
    reader(std::move(packet));
  }
  reading_ = false;
  if (reader_ && !incoming_.empty()) read_at(incoming_.front().due);
}

}  // namespace troupe::sim
