#include "transport/verbs/rdma_supervisor.hpp"

#include <fmt/core.h>

#include <asio/redirect_error.hpp>
#include <asio/use_awaitable.hpp>

#include "transport/connection/connection_link.hpp"
#include "transport/connection/path_monitor.hpp"
#include "transport/sockets/keys.hpp"
#include "transport/verbs/trial.hpp"

namespace troupe::verbs {
namespace {

using namespace std::chrono_literals;
using PairState = fsm::QueuePair::State;
using PairEvent = fsm::QueuePair::Event;
using PairAction = fsm::QueuePair::Action;

// This allows a device from two to four tries. A pair that fails by bad luck is tried again later.
constexpr Seconds trial_timeout = 1s;

// Heartbeats wait behind a stalled queue pair too, so it must be given up well within the peer timeout.
int max_stalled_ticks(Seconds peer_timeout) {
  return static_cast<int>(std::clamp<Seconds>(peer_timeout / 4, 500ms, 2s) / PathMonitor::tick_interval);
}

std::string port_down(const RdmaEndpoint& endpoint, int rank) {
  return fmt::format("port {} of rank {} is down, or has lost its address", port_name(endpoint), rank);
}

RegionTable::Register registrar_for(std::shared_ptr<Device> device) {
  struct Registered {
    std::shared_ptr<Device> device;
    MemoryRegistration registration;
  };
  return [device = std::move(device)](const Region& region) {
    const unsigned access =
        region.peer_writes ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_LOCAL_WRITE;
    const auto held =
        std::make_shared<Registered>(Registered{device, device->register_memory(region.memory, access)});
    return Region::Registration{held->registration->lkey, held->registration->rkey, held};
  };
}

}  // namespace

std::shared_ptr<RdmaSupervisor> RdmaSupervisor::of(asio::io_context& io, Connection& connection,
                                                   const std::shared_ptr<DeviceSet>& devices,
                                                   const Options& options) {
  if (connection.rdma_handler()) return std::static_pointer_cast<RdmaSupervisor>(connection.rdma_handler());
  const auto made = std::make_shared<RdmaSupervisor>(io, connection, devices, options);
  connection.set_rdma_handler(made);
  devices->observe(made);
  return made;
}

RdmaSupervisor::RdmaSupervisor(asio::io_context& io, Connection& connection,
                               std::shared_ptr<DeviceSet> devices, Options options)
    : io_(io),
      connection_(&connection),
      devices_(std::move(devices)),
      options_(std::move(options)),
      regions_(std::make_shared<RegionTable>(connection)),
      tie_breaker_(random_number()),
      log_(options_.rank, options_.peer, options_.warnings),
      searched_(io, deadline_after(never)),
      timer_(io) {}

bool RdmaSupervisor::holds(fsm::RdmaSession::Guard guard) const {
  return guard == fsm::RdmaSession::Guard::has_pairs ? connection_->uses_rdma() : options_.is_required;
}

std::string RdmaSupervisor::name() const {
  return fmt::format("RDMA from rank {} to rank {}", options_.rank, options_.peer);
}

bool RdmaSupervisor::leads() const {
  return peer_offer_ &&
         std::pair(options_.rank, tie_breaker_) < std::pair(peer_offer_->rank, peer_offer_->tie_breaker);
}

bool RdmaSupervisor::is_running() const { return own_offer_ && machine_.state() != State::ended; }

std::vector<PathStatus> RdmaSupervisor::status() const {
  std::vector<PathStatus> paths = log_.paths_not_up();
  for (const PairRef& pair : pairs_) {
    if (pair->is_in(PairState::up)) paths.push_back(log_.status_of(pair->ports, pair->stream->round_trip));
  }
  return paths;
}

// The session's life cycle.

void RdmaSupervisor::start() {
  if (!own_offer_ && machine_.state() == State::searching) send_offer();
}

Async<> RdmaSupervisor::await_search() {
  if (machine_.state() == State::searching) {
    asio::error_code woken;
    co_await searched_.async_wait(asio::redirect_error(asio::use_awaitable, woken));
  }
  if (machine_.state() == State::ended) throw ChannelEnded({ErrorCode::peer_lost, "its connection closed"});
}

void RdmaSupervisor::require_available() const {
  if (machine_.state() == State::unavailable && failure_) throw Error(*failure_);
}

void RdmaSupervisor::insist() {
  if (machine_.state() != State::unavailable || !failure_) return;
  log_.on_unavailable(*failure_);
  planner_.retry_often();
  fire(Event::needed);
  guarded([this] { maintain(); });
}

void RdmaSupervisor::fire(Event event) {
  using Action = fsm::RdmaSession::Action;
  const Action action = machine_.fire(event, *this);
  if (action == Action::wake) searched_.cancel();
  if (action == Action::start_timeout) outage_time_ = {};
  if (action != Action::fail) return;
  connection_->end(
      {ErrorCode::peer_silent,
       fmt::format("RDMA to it has been down for {} s, the TROUPE_PEER_TIMEOUT, and TROUPE_TRANSPORT "
                   "leaves out tcp ({})",
                   options_.peer_timeout.count(), log_.last_loss())});
}

void RdmaSupervisor::guarded(const std::function<void()>& body) {
  if (!is_running()) return;
  const auto self = shared_from_this();
  try {
    body();
    // What a closed queue pair had not delivered is now waiting for another stream.
    if (connection_ != nullptr) connection_->on_progress();
  } catch (...) {
    if (connection_ != nullptr) connection_->end(as_error(std::current_exception()));
  }
}

void RdmaSupervisor::give_up(const Error& cause) {
  failure_ = cause;
  fire(Event::search_failed);
}

void RdmaSupervisor::on_abandoned() {
  for (const PairRef& pair : std::exchange(pairs_, {})) pair->machine.fire(PairEvent::close, *this);
  regions_->abandon();
  devices_in_use_.clear();
  connection_ = nullptr;
  fire(Event::abandoned);
}

// A message about an unknown queue pair is no error, because it may have crossed this end's PairClosed.
void RdmaSupervisor::on_message(const RdmaMessage& message) {
  if (regions_->on_message(message)) return;
  if (const auto* offered = std::get_if<PortsOffered>(&message)) {
    peer_offer_ = *offered;
    start();
    on_offers_changed();
  } else if (const auto* requested = std::get_if<PairRequested>(&message)) {
    on_request(*requested);
  } else if (const auto* failed = std::get_if<SearchFailed>(&message)) {
    give_up(failed->cause.error());
  } else if (const auto* accepted = std::get_if<PairAccepted>(&message)) {
    if (const PairRef pair = find(accepted->stream)) on_described(pair, accepted->info);
  } else if (const auto* confirmed = std::get_if<PairConfirmed>(&message)) {
    if (const PairRef pair = find(confirmed->stream)) on_passed(pair);
  } else if (const auto* closed = std::get_if<PairClosed>(&message)) {
    const PairRef pair = find(closed->stream);
    if (pair && !closed->cause.empty()) fail(pair, closed->cause, false);
    if (pair) close(pair);
  }
  maintain();
}

// Ports.

void RdmaSupervisor::send_offer() {
  const PortOffer offer = offer_ports(devices_->ports(), options_.settings, options_.place);
  if (std::exchange(own_offer_, offer) != offer)
    connection_->send(PortsOffered{offer, options_.rank, tie_breaker_});
}

void RdmaSupervisor::on_ports_changed() {
  // Closing a queue pair discards its unread packets, and a peer that has exited would not send them again.
  guarded([this] { connection_->rdma_poller().poll(); });
  guarded([this] {
    send_offer();
    on_offers_changed();
    std::erase_if(devices_in_use_, [this](const auto& entry) {
      const bool has_died = devices_->find(entry.first) != entry.second;
      if (has_died) regions_->drop_device(entry.first);
      return has_died;
    });
    maintain();
  });
}

void RdmaSupervisor::on_offers_changed() {
  if (!own_offer_ || !peer_offer_) return;
  const PortOffer& peer_offer = peer_offer_->offer;
  for (const PairRef& pair : all_pairs()) {
    if (!is_on_offer(pair->ports.own, *own_offer_)) {
      fail(pair, port_down(pair->ports.own, options_.rank));
    } else if (!is_on_offer(pair->ports.peer, peer_offer)) {
      fail(pair, port_down(pair->ports.peer, options_.peer));
    }
  }
  const std::vector<PortPair> ranked = rank_pairs(*own_offer_, peer_offer);
  const int share = std::max(std::min(peer_offer.share, own_offer_->share), 1);
  planner_.set_pairs(ranked, share);
  std::vector<PortPair> first_choice;
  for (const std::size_t index : choose_pairs(ranked, share)) first_choice.push_back(ranked[index]);
  log_.set_first_choice(first_choice);
}

void RdmaSupervisor::maintain() {
  if (!is_running()) return;
  Clock::time_point next = leads() ? follow_plan() : Clock::time_point::max();
  if (machine_.state() == State::outage && outage_time_.elapsed() >= options_.peer_timeout) {
    fire(Event::timeout);
  } else if (machine_.state() == State::outage) {
    next = std::min(next, deadline_after(Stopwatch::interval));
  }
  if (next == Clock::time_point::max()) return;
  timer_.expires_at(next);
  timer_.async_wait([this, weak = weak_from_this()](asio::error_code cancelled) {
    if (const auto self = weak.lock(); self && !cancelled) guarded([this] { maintain(); });
  });
}

Clock::time_point RdmaSupervisor::follow_plan() {
  const PairPlanner::Plan plan = planner_.plan(Clock::now());
  for (const PairRef& pair : all_pairs()) {
    if (std::ranges::none_of(plan.close, std::bind_front(has_same_endpoints, pair->ports))) continue;
    close(pair);
    connection_->send(PairClosed{pair->number, ""});
  }
  for (const PortPair& ports : plan.open) request(ports);
  // A request can fail at once, and the plan is then out of date.
  if (!plan.open.empty()) return follow_plan();
  if (machine_.state() == State::searching && planner_.has_given_up() && own_offer_ && peer_offer_) {
    give_up(log_.search_error(*own_offer_, peer_offer_->offer));
    connection_->send(SearchFailed{Fault::of(*failure_)});
  }
  return plan.next_try.value_or(Clock::time_point::max());
}

// Opening a queue pair.

RdmaSupervisor::PairRef RdmaSupervisor::find(std::uint16_t number) const {
  const auto found = std::ranges::find(pairs_, number, &Pair::number);
  return found == pairs_.end() ? nullptr : *found;
}

void RdmaSupervisor::request(const PortPair& ports) {
  do {
    ++last_number_;
  } while (last_number_ == 0 || find(last_number_));
  if (const PairRef pair = create(last_number_, ports))
    connection_->send(
        PairRequested{pair->number, ports.own, ports.peer, ports.mtu, pair->queue_pair->info()});
}

void RdmaSupervisor::on_request(const PairRequested& request) {
  if (!peer_offer_ || leads() || request.stream == 0 || find(request.stream))
    throw Error(ErrorCode::protocol, "a peer asks for a queue pair out of turn");
  if (const PairRef pair = create(request.stream, {request.follower, request.leader, 0, request.mtu}))
    on_described(pair, request.info);
}

RdmaSupervisor::PairRef RdmaSupervisor::create(std::uint16_t number, const PortPair& ports) {
  PairRef pair = pairs_.emplace_back(std::make_shared<Pair>(Pair{number, ports}));
  try {
    if (!own_offer_ || !is_on_offer(ports.own, *own_offer_))
      throw Error(ErrorCode::system, fmt::format("port {} is down", port_name(ports.own)));
    pair->queue_pair = std::make_shared<QueuePair>(devices_->find(ports.own.device), ports.own);
    return pair;
  } catch (const Error& error) {
    fail(pair, error.what());
    return nullptr;
  }
}

void RdmaSupervisor::on_described(const PairRef& pair, const QueuePairInfo& peer_info) {
  pair->machine.fire(PairEvent::described, *this);
  launch(io_, connect_and_test(pair, peer_info),
         [self = shared_from_this(), pair](const std::exception_ptr& thrown) {
           self->guarded([&] {
             if (thrown) self->fail(pair, as_error(thrown).what());
             self->maintain();
           });
         });
}

Async<> RdmaSupervisor::connect_and_test(PairRef pair, QueuePairInfo peer_info) {
  co_await connect_off_loop(io_, pair->queue_pair, pair->ports, peer_info, options_.settings);
  if (pair->is_in(PairState::closed)) co_return;
  if (pair->machine.fire(PairEvent::connected, *this) == PairAction::accept) {
    attach(*pair);
    co_return connection_->send(PairAccepted{pair->number, pair->queue_pair->info()});
  }
  const int mtu =
      co_await find_path_mtu(io_, pair->queue_pair, peer_info.trial_buffer, pair->ports.mtu, trial_timeout);
  if (pair->is_in(PairState::closed)) co_return;
  if (mtu == pair->ports.mtu) co_return on_passed(pair);
  // The MTU of a queue pair cannot be changed once it is connected.
  close(pair);
  connection_->send(PairClosed{pair->number, ""});
  if (const int next = planner_.on_smaller_mtu(pair->ports, mtu); next < pair->ports.mtu)
    PathLog::on_smaller_mtu(pair->ports, next);
}

void RdmaSupervisor::attach(Pair& pair) {
  const std::string& name = pair.ports.own.device;
  const std::shared_ptr<Device>& device = devices_in_use_[name] = devices_->find(name);
  regions_->use_device(name, {device.get(), registrar_for(device)});
  pair.stream =
      std::make_shared<QueuePairStream>(pair.number, pair.queue_pair, pair.ports.peer.device, regions_);
  pair.stream->is_standby = true;
  connection_->add_stream(pair.stream);
}

void RdmaSupervisor::on_passed(const PairRef& pair) {
  if (pair->machine.fire(PairEvent::passed, *this) == PairAction::confirm) {
    attach(*pair);
    planner_.on_up(pair->ports, Clock::now());
    connection_->send(PairConfirmed{pair->number});
  }
  pair->stream->is_standby = false;
  log_.on_up(pair->ports);
  fire(Event::pair_up);
}

// Losing a queue pair.

void RdmaSupervisor::on_stream_lost(const PacketStream& stream) {
  const PairRef pair = find(stream.number());
  const std::string failure = std::exchange(pair->stream, nullptr)->failure();
  fail(pair, cause_of_loss(*pair, failure));
  maintain();
}

// A port that goes down can fail its queue pairs before its event has been read.
std::string RdmaSupervisor::cause_of_loss(const Pair& pair, const std::string& failure) const {
  if (failure.empty()) return fmt::format("it has failed at rank {}", options_.peer);
  const std::shared_ptr<Device> device = devices_->find(pair.ports.own.device);
  ibv_port_attr port{};
  const bool is_active =
      device &&
      ibv_query_port(device->context(), static_cast<std::uint8_t>(pair.ports.own.port), &port) == 0 &&
      port.state == IBV_PORT_ACTIVE;
  return is_active ? failure : port_down(pair.ports.own, options_.rank);
}

void RdmaSupervisor::on_tick() {
  for (const PairRef& pair : all_pairs()) {
    if (const std::shared_ptr<QueuePairStream> stream = pair->stream) stream->poll();
    if (pair->is_in(PairState::up) &&
        pair->stream->count_stalled_ticks() >= max_stalled_ticks(options_.peer_timeout)) {
      fail(pair, "nothing on it is acknowledged");
      maintain();
    }
  }
}

void RdmaSupervisor::fail(const PairRef& pair, const std::string& cause, bool tells_peer) {
  const PairAction action = close(pair);
  if (action == PairAction::ignore) return;
  if (tells_peer) connection_->send(PairClosed{pair->number, cause});
  planner_.on_failed(pair->ports, Clock::now());
  // Only the leader warns, so that one failure gives one warning.
  action == PairAction::fail_over ? log_.on_broken(pair->ports, cause, leads(), Clock::now())
                                  : log_.on_trial_failed(pair->ports, cause);
}

PairAction RdmaSupervisor::close(const PairRef& pair) {
  const PairAction action = pair->machine.fire(PairEvent::close, *this);
  if (const auto stream = std::exchange(pair->stream, nullptr)) connection_->remove_stream(*stream);
  pair->queue_pair.reset();
  std::erase(pairs_, pair);
  if (action == PairAction::fail_over) fire(Event::pair_down);
  return action;
}

}  // namespace troupe::verbs
