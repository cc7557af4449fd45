#include "transport/sim/sim_queue_pair.hpp"

#include <algorithm>
#include <utility>

#include "platform/os/system.hpp"

namespace troupe::sim {

using namespace std::chrono_literals;

SimQueuePair::SimQueuePair(Process& one, Process& other, const RdmaFaults& faults, std::uint16_t its_number)
    : number(its_number),
      simulator_(one.simulator),
      faults_(faults),
      depth_(simulator_.rng.pick({1, 3, 64})),
      ends_{End{one}, End{other}} {}

void SimQueuePair::attach(int side, std::shared_ptr<const SimDevice> device, Callback on_event) {
  ends_.at(side).device = std::move(device);
  ends_.at(side).on_event = std::move(on_event);
}

void SimQueuePair::post(int side, WorkRequest request) {
  End& from = ends_.at(side);
  const bool has_write = !request.source.empty();
  const std::size_t bytes = request.source.size() + request.segment.size();
  if (has_write &&
      from.device->translate({reinterpret_cast<std::uintptr_t>(request.source.data()), request.local_key},
                             request.source.size()) == nullptr)
    simulator_.fail("process {} writes from memory that is not registered", from.process.id);
  ++from.unacknowledged;
  from.unacknowledged_bytes += bytes;
  if (from.is_halted) return;
  const Seconds latency = simulator_.latency();
  from.in_flight.push_back({std::move(request), deadline_after(latency), bytes, has_write});
  if (!std::exchange(from.is_transmitting, true)) later(latency, &SimQueuePair::transmit, from);
}

std::optional<std::vector<std::byte>> SimQueuePair::take_segment(int side) {
  auto& arrived = ends_.at(side).arrived;
  if (arrived.empty()) return std::nullopt;
  std::vector<std::byte> segment = std::move(arrived.front());
  arrived.pop_front();
  return segment;
}

void SimQueuePair::later(Seconds delay, void (SimQueuePair::*step)(End&), End& end) {
  simulator_.after(delay, [self = shared_from_this(), step, &end] { (*self.*step)(end); });
}

// Moving data.

void SimQueuePair::transmit(End& from) {
  const End& to = peer_of(from);
  const bool is_refused = to.process.dead() || (to.is_halted && faults_.planted_bug != RdmaBug::no_halt);
  if (is_refused || from.loses_data) {
    from.in_flight.clear();
    time_out(from);
  }
  if (from.in_flight.empty()) {
    from.is_transmitting = false;
    return;
  }
  if (simulator_.is_partitioned(from.process, to.process)) {
    time_out(from);
    return simulator_.when_healed([self = shared_from_this(), &from] { self->transmit(from); });
  }
  Transfer& next = from.in_flight.front();
  if (!from.is_broken && simulator_.rng.chance(faults_.break_chance / (next.has_write ? 1 : 8)))
    return later(inject_fault(from), &SimQueuePair::transmit, from);
  if (!next.request.source.empty()) {
    land_piece(from, next.request);
    return later(simulator_.wake_delay(), &SimQueuePair::transmit, from);
  }
  deliver_segment(from);
  from.is_transmitting = !from.in_flight.empty();
  if (from.is_transmitting) later(from.in_flight.front().due - Clock::now(), &SimQueuePair::transmit, from);
}

void SimQueuePair::land_piece(End& from, WorkRequest& request) {
  const End& to = peer_of(from);
  const std::size_t left = request.source.size();
  const std::size_t bytes = simulator_.rng.chance(0.5) ? left : 1 + simulator_.rng.below(left);
  simulator_.log("{} > {}: {} of {} bytes land through queue pair {}{}", from.process.id, to.process.id,
                 bytes, left, number, from.is_halted ? ", which the sender has given up" : "");
  std::byte* const target = to.device->translate(request.target, bytes);
  if (target == nullptr) {
    return simulator_.fail("process {} writes to memory that process {} has deregistered", from.process.id,
                           to.process.id);
  }
  std::ranges::copy(request.source.first(bytes), target);
  request.source = request.source.subspan(bytes);
  request.target.address += bytes;
}

void SimQueuePair::deliver_segment(End& from) {
  End& to = peer_of(from);
  const std::size_t bytes = from.in_flight.front().bytes;
  if (!to.is_halted) {
    to.arrived.push_back(std::move(from.in_flight.front().request.segment));
    raise_event(to);
  }
  from.in_flight.pop_front();
  if (to.is_halted || simulator_.is_partitioned(to.process, from.process)) time_out(from);
  if (from.is_broken) return;
  simulator_.after(simulator_.latency(), [self = shared_from_this(), &from, bytes] {
    --from.unacknowledged;
    from.unacknowledged_bytes -= bytes;
    self->raise_event(from);
  });
}

void SimQueuePair::raise_event(End& end) {
  if (std::exchange(end.is_event_pending, true)) return;
  end.process.after(simulator_.wake_delay(), [self = shared_from_this(), &end] {
    end.is_event_pending = false;
    if (end.on_event) end.on_event();
  });
}

// Breaking.

Seconds SimQueuePair::inject_fault(End& from) {
  enum Fault : std::uint8_t { loses_data, loses_acknowledgements, holds_data };
  static constexpr std::array names{"loses its data", "loses its acknowledgements", "holds its data up"};
  Rng& rng = simulator_.rng;
  End& to = peer_of(from);
  const Fault fault = rng.pick({loses_data, loses_acknowledgements, holds_data, holds_data});
  simulator_.log("FAULT: queue pair {} from process {} to process {} {}", number, from.process.id,
                 to.process.id, names.at(fault));
  from.loses_data = fault == loses_data;
  time_out(from);
  // Otherwise the receiver learns of the fault only from the sender, or when it has something to send.
  if (rng.chance(0.25)) time_out(to);
  return fault == holds_data ? rng.pick({3, 10, 100}) * (simulator_.latency() + simulator_.wake_delay()) : 0s;
}

void SimQueuePair::time_out(End& end) {
  if (std::exchange(end.is_broken, true)) return;
  later(simulator_.rng.chance(0.2) ? simulator_.rng.between(0s, 5ms) : simulator_.latency(),
        &SimQueuePair::fail, end);
}

void SimQueuePair::fail(End& end) {
  halt(end);
  raise_event(end);
}

void SimQueuePair::halt(int side) { halt(ends_.at(side)); }

// The requests that have already left the device stay on their way, with the data that it read for them.
void SimQueuePair::halt(End& end) {
  if (std::exchange(end.is_halted, true)) return;
  end.is_broken = true;
  simulator_.log("process {} halts queue pair {} to process {}", end.process.id, number,
                 peer_of(end).process.id);
  if (simulator_.rng.chance(0.3)) end.in_flight.resize(simulator_.rng.below(end.in_flight.size() + 1));
  for (Transfer& transfer : end.in_flight) {
    WorkRequest& request = transfer.request;
    const auto copy = std::make_shared<std::vector<std::byte>>(request.source.begin(), request.source.end());
    request.source = *copy;
    request.owner = copy;
  }
}

}  // namespace troupe::sim
