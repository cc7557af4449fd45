#include "transport/tcp/reconnector.hpp"

#include <fmt/core.h>

#include "fsm/reconnect_table.hpp"
#include "messages/stopwatch.hpp"
#include "platform/os/log.hpp"
#include "transport/sockets/setup_messages.hpp"

namespace troupe {

using namespace std::chrono_literals;

struct Reconnector::LinkState {
  using Event = fsm::Reconnect::Event;
  using Action = fsm::Reconnect::Action;

  Action fire(Event event) { return machine.fire(event, *this); }
  void fail(Event event, const Error& cause) {
    if (fire(event) == Action::end_link) link.lock()->end(cause);
  }
  void resume(Socket socket, StreamPosition peer_position) {
    link.lock()->resume(std::move(socket), peer_position);
    fire(Event::restored);
  }
  [[nodiscard]] bool needs_connection() const {
    return machine.state() == fsm::Reconnect::State::reconnecting;
  }

  // What the machine asks of its owner.
  [[nodiscard]] bool holds(fsm::Reconnect::Guard /*lower_rank*/) const { return is_lower_rank; }
  [[nodiscard]] std::string name() const { return fmt::format("the TCP link to rank {}", peer); }
  static void trace(const fsm::Row<fsm::Reconnect>& /*row*/) {}

  // Valid in every state but `ended`, because a link reports its own destruction.
  std::weak_ptr<SocketLink> link;
  ChannelKey key;
  int peer;
  bool is_lower_rank;
  asio::steady_timer timer;
  Stopwatch outage{};
  // The lower rank numbers its requests. This is the last number that it sent, or the higher rank accepted.
  std::uint64_t attempt = 0;
  fsm::ReconnectMachine machine{};
};

Reconnector::Reconnector(asio::io_context& io, int rank, Seconds timeout, ConnectFunction connect_to_rank)
    : io_(io), rank_(rank), timeout_(timeout), connect_to_rank_(std::move(connect_to_rank)) {}

void Reconnector::add_link(const std::shared_ptr<SocketLink>& link, const ChannelKey& key, int peer) {
  std::erase_if(links_, [](const auto& entry) { return entry.second.expired(); });
  const auto state =
      std::make_shared<LinkState>(LinkState{link, key, peer, rank_ < peer, asio::steady_timer(io_)});
  if (!links_.emplace(key, state).second) return;
  link->enable_reconnection([this, state](const Error& cause) { on_lost(state, cause); },
                            [state] { state->fire(LinkState::Event::link_ended); });
}

void Reconnector::on_lost(const std::shared_ptr<LinkState>& state, const Error& cause) {
  const LinkState::Action action = state->fire(LinkState::Event::lost);
  state->outage = {};
  check_timeout(state,
                Error(ErrorCode::peer_silent,
                      fmt::format("{}, and it could not be reached again in {} s, the TROUPE_PEER_TIMEOUT",
                                  cause.what(), timeout_.count())));
  if (action != LinkState::Action::start_dialling) return;
  launch(io_, dial_loop(state, cause), [state](const std::exception_ptr& thrown) {
    if (thrown) state->fail(LinkState::Event::dial_failed, as_error(thrown));
  });
}

// A Stopwatch must be read regularly, so this polls instead of setting one timer for the whole timeout.
void Reconnector::check_timeout(const std::shared_ptr<LinkState>& state, const Error& timeout_error) {
  if (state->outage.elapsed() >= timeout_) return state->fail(LinkState::Event::timeout, timeout_error);
  state->timer.expires_at(deadline_after(Stopwatch::interval));
  state->timer.async_wait([this, weak = std::weak_ptr(state), timeout_error](asio::error_code error) {
    const auto alive = weak.lock();
    if (!error && alive && alive->needs_connection()) check_timeout(alive, timeout_error);
  });
}

// Sends requests, with exponential backoff, for as long as the link needs a connection. Throws if the peer
// will never provide one. `cause` is why the connection was lost.
Async<> Reconnector::dial_loop(std::shared_ptr<LinkState> state, Error cause) {
  for (Seconds delay = 100us; state->needs_connection(); delay = std::min<Seconds>(2 * delay, 100ms)) {
    bool peer_has_link = true;
    try {
      peer_has_link = co_await send_request(state);
    } catch (const std::system_error& error) {
      log(LogLevel::info, fmt::format("rank {} dials rank {} again: {}", rank_, state->peer, error.what()));
    } catch (const Error& error) {
      if (error.code() == ErrorCode::system) throw;
      // Only silence is worth a retry. A failed handshake counts as a refusal, because it means that another
      // process has taken over a dead rank's port.
      if (error.code() != ErrorCode::peer_silent) {
        throw Error(
            ErrorCode::peer_lost,
            fmt::format("{}, and a new connection was refused; a firewall can also do that", cause.what()));
      }
    }
    if (state->needs_connection() && !peer_has_link) {
      if (state->link.lock()->position().notices == 0)
        throw Error(ErrorCode::closed, "it is no longer in this communicator");
      throw Error(ErrorCode::peer_silent,
                  fmt::format("{}, and it has given the connection up", cause.what()));
    }
    if (state->needs_connection()) co_await pause(io_, delay);
  }
  state->fire(LinkState::Event::dial_stopped);
}

// Dials once, and resumes the link if the peer accepts. Returns false if the peer replies that its end of the
// link is gone.
Async<bool> Reconnector::send_request(std::shared_ptr<LinkState> state) {
  Socket socket = co_await connect_to_rank_(state->peer);
  const SocketTimeout limit(socket, timeout_);
  if (!state->needs_connection()) co_return true;
  if (state->is_lower_rank) ++state->attempt;
  write_message_now(socket, make_message(*state));
  SetupMessage reply = co_await read_message(socket);
  if (!state->is_lower_rank || std::holds_alternative<ChannelReply>(reply))
    co_return expect<ChannelReply>(reply).verdict != ChannelVerdict::gone;
  if (state->needs_connection()) {
    state->resume(std::move(socket), expect<ReconnectMessage>(reply).position);
    log(LogLevel::info, fmt::format("rank {} has reopened a connection to rank {}", rank_, state->peer));
  }
  co_return true;
}

ReconnectMessage Reconnector::make_message(const LinkState& state) const {
  const std::shared_ptr<SocketLink> link = state.link.lock();
  return {{state.key, link->flow_control().geometry(), rank_}, state.attempt, link->position()};
}

void Reconnector::on_request(Socket socket, const ReconnectMessage& message) {
  using Event = LinkState::Event;
  using Action = LinkState::Action;
  const auto found = links_.find(message.request.key.mirrored());
  const auto state = found == links_.end() ? nullptr : found->second.lock();
  if (!state || state->peer != message.request.job_rank)
    return write_message_now(socket, ChannelReply{ChannelVerdict::gone});

  // The higher rank's request carries the number of the connection that it lost, so it is stale once the
  // lower rank has dialled again. The lower rank's request is stale unless its number is new.
  const bool is_current =
      state->is_lower_rank ? message.attempt == state->attempt : message.attempt > state->attempt;
  Action action = state->fire(is_current ? Event::request : Event::stale_request);
  if (action == Action::reset) {
    state->link.lock()->cut({ErrorCode::peer_lost, "its connection was reset"});
    action = state->fire(Event::request);
  }
  if (action != Action::accept) {
    const auto verdict = action == Action::decline ? ChannelVerdict::crossed : ChannelVerdict::gone;
    return write_message_now(socket, ChannelReply{verdict});
  }
  state->attempt = message.attempt;
  write_message_now(socket, make_message(*state));
  state->resume(std::move(socket), message.position);
}

}  // namespace troupe
