#include "actors/gateway/gateway.hpp"

#include <fmt/core.h>

#include "actors/gateway/status.hpp"

namespace troupe::gateway {
namespace {

constexpr Seconds tick_interval{0.05};
constexpr Seconds pulse_interval{1};
constexpr Seconds time_to_part{1};

}  // namespace

void Gateway::open(Config config) {
  const auto allows = [this](const Credentials& caller) {
    const Config& now = graph_.config();
    return caller.owner || now.allowed_users.contains(caller.user) ||
           std::ranges::any_of(caller.groups,
                               [&](std::uint32_t group) { return now.allowed_groups.contains(group); });
  };
  listeners_ = openers_.listeners(
      context_.loop.io(), config.name, config.socket, allows,
      [this](const std::shared_ptr<Connection>& connection) { context_.loop.tell(*this, Asked{connection}); });
  change({std::move(config)});
  Loop::mail(*this, Tick{});
}

void Gateway::shut() {
  part();
  context_.ready.clear();
  context_.loop.settle();
  listeners_ = nullptr;
  peers_ = nullptr;
}

bool Gateway::holds(fsm::Gateway::Guard guard) const {
  if (Clock::now() >= deadline_) return true;
  if (guard == fsm::Gateway::Guard::unlinked) return context_.links == 0;
  return graph_.empty() && std::ranges::none_of(clients_, &Client::has_promised);
}

bool Gateway::attend() {
  bool busy = false;
  for (const auto& client : clients_) {
    try {
      busy = client->gone() || client->attend() || busy;
    } catch (...) {
      client->dismiss(as_error(std::current_exception()));
      busy = true;
    }
  }
  std::erase_if(clients_, [](const auto& client) { return client->gone(); });
  for (const auto& receiver : receivers_) {
    if (const auto alive = receiver.lock()) busy = alive->attend() || busy;
  }
  return busy;
}

void Gateway::arm() {
  for (const auto& client : clients_) client->arm();
}

void Gateway::disarm() {
  for (const auto& client : clients_) client->disarm();
}

void Gateway::handle(const Asked& message) {
  const Request::Kind kind = message.connection->request.kind;
  const bool alters = kind <= Request::Kind::change;
  const Action action = machine_.fire(alters ? Event::attach : Event::query, *this);
  try {
    // A client that has just left must not stand in this one's way.
    attend();
    serve(message.connection, action);
    // Nor may a promise outlast the change that ends it.
    attend();
  } catch (...) {
    message.connection->conclude(Fault::of(as_error(std::current_exception())));
  }
}

void Gateway::serve(const std::shared_ptr<Connection>& connection, Action action) {
  const Request& request = connection->request;
  if (action == Action::refuse) throw Error(ErrorCode::closed, name() + " has stopped");
  switch (request.kind) {
    case Request::Kind::produce:
    case Request::Kind::consume: return attach(connection, action == Action::restrict);
    case Request::Kind::greet: return connection->conclude(Answer{});
    case Request::Kind::configuration: return connection->conclude(Answer{write_config(graph_.config())});
    case Request::Kind::status:
      return connection->conclude(Answer{describe_status(graph_, clients_, name_of(machine_.state()))});
    case Request::Kind::change:
      if (!connection->caller.owner)
        throw Error(ErrorCode::access_denied,
                    fmt::format("only root and its own user may change {}", name()));
      change(edit_config(graph_.config(), request.text));
      return connection->conclude(Answer{});
  }
  throw Error(ErrorCode::protocol, "the request is of no known kind");
}

void Gateway::attach(const std::shared_ptr<Connection>& connection, bool restricted) {
  const Request& request = connection->request;
  const auto queue = graph_.queues.find(request.text);
  if (queue == graph_.queues.end())
    throw Error(ErrorCode::invalid_argument, fmt::format("{} has no queue \"{}\"", name(), request.text));
  const bool produces = request.kind == Request::Kind::produce;
  if (produces && restricted && !also_consumes(connection->caller))
    throw Error(ErrorCode::closed, name() + " is stopping");
  clients_.push_back(
      (produces ? attach_producer : attach_consumer)(context_, ++last_client_, connection, queue->second));
}

void Gateway::change(const Edited& next) {
  graph_.check(next);
  const Config& config = next.config;
  if (peers_ && listening_address(config) != listening_address(graph_.config()))
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the address of {} itself cannot change while it runs", name()));
  if (!peers_ && (!config.channels.empty() || listening_address(config).port != 0)) {
    peers_ = openers_.peers(context_.loop.io(), config, context_.settings,
                            [this](const Offer& offer) { context_.loop.tell(*this, offer); });
  }
  graph_.apply(config);
}

void Gateway::handle(const Offer& offer) {
  const Action action = machine_.fire(Event::attach, *this);
  const ChannelKey key = offer.request.key.mirrored();
  const auto found =
      std::ranges::find(graph_.channels, key, [](const auto& named) { return named.second.key; });
  if (action == Action::refuse || found == graph_.channels.end() || found->second.fed ||
      offer.request.geometry != link_geometry) {
    offer.answer(Verdict::gone);
    return;
  }
  Channel& channel = found->second;
  try {
    if (!channel.receiver) {
      channel.receiver = std::make_shared<Receiver>(context_, channel.inbox.store->title);
      channel.receiver->source = channel.reader =
          Source::make(context_, "the link of " + channel.inbox.store->title, channel.receiver);
      channel.reader->route(channel.inbox.destination);
      channel.inbox.destination->set_routes({channel.reader.get()}, 1);
      std::erase_if(receivers_, [](const auto& receiver) { return receiver.expired(); });
      receivers_.push_back(channel.receiver);
    }
  } catch (const Error& error) {
    warn_once(error.what());
    return;
  }
  if (const std::shared_ptr<Link> link = offer.answer(Verdict::accepted)) channel.receiver->adopt(key, link);
}

void Gateway::handle(const Tick& /*message*/) {
  if (!closed())
    PostOffice::send_later(*this, Loop::letter(*this, Tick{}),
                           machine_.state() == State::serving ? tick_interval : tick_interval / 10);
  const Action action = machine_.fire(Event::tick, *this);
  if (action == Action::check) check(Clock::now());
  if (action == Action::part) part();
}

void Gateway::check(Clock::time_point now) {
  // Answers that came while this gateway was paused count.
  attend();
  for (const auto& client : clients_) client->tick(now);
  for (auto& [name, channel] : graph_.channels) {
    if (channel.sends())
      channel.sender->keep_linked(*peers_, graph_.config().peers.at(channel.key.peer_rank), now);
  }
  if (now - last_pulse_ >= pulse_interval) pulse(now - std::exchange(last_pulse_, now));
}

void Gateway::pulse(Seconds elapsed) {
  read_meters(graph_, clients_, elapsed);
  Inquiry inquiry;
  for (const auto& [name, channel] : graph_.channels) {
    if (PeerLink* const peer_link = channel.sender->peer_link()) peer_link->pulse("");
    if (PeerLink* const peer_link = channel.receiver ? channel.receiver->peer_link() : nullptr)
      peer_link->pulse(inquiry.culprit({channel.reader.get()}));
  }
}

// A process in another namespace has pid 0.
bool Gateway::also_consumes(const Credentials& caller) const {
  return caller.pid != 0 && std::ranges::any_of(clients_, [&](const auto& client) {
           return !client->produces() && client->caller().pid == caller.pid;
         });
}

void Gateway::handle(const Stop& /*message*/) {
  const Action action = machine_.fire(Event::stop, *this);
  if (action == Action::drain) drain();
  if (action == Action::part) part();
}

void Gateway::fault(const Error& cause) {
  if (!failure_) failure_ = cause;
  if (machine_.fire(Event::fault, *this) == Action::part) part();
}

void Gateway::drain() {
  context_.draining = true;
  deadline_ = deadline_after(graph_.config().drain_timeout);
  for (const auto& [name, queue] : graph_.queues) {
    queue.store->hurried = true;
    queue.store->publish();
  }
  for (const auto& client : clients_) {
    if (!client->gone() && !also_consumes(client->caller())) client->bar();
  }
}

void Gateway::part() {
  deadline_ = deadline_after(time_to_part);
  attend();
  for (const auto& client : std::exchange(clients_, {}))
    client->dismiss({ErrorCode::closed, name() + " has stopped"});
  std::ranges::move(graph_.close(), std::back_inserter(leftovers_));
}

}  // namespace troupe::gateway
