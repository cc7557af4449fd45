#include "transport/sockets/connect.hpp"

#include <fmt/format.h>

#include <asio/redirect_error.hpp>
#include <asio/use_awaitable.hpp>
#include <list>

#include "platform/os/system.hpp"

namespace troupe {
namespace {

using asio::use_awaitable;
using namespace std::chrono_literals;

// A connection that is reset as it opens says nothing of whether the listener is still there.
Async<asio::error_code> connect_past_resets(Socket& socket, Endpoint endpoint, Seconds patience) {
  constexpr int most_resets = 20;
  const SocketTimeout limit(socket, patience);
  asio::error_code error = asio::error::connection_reset;
  for (int resets = 0; error == asio::error::connection_reset && resets < most_resets; ++resets) {
    socket.close(error);
    socket.open(endpoint.protocol(), error);
    if (error == asio::error::no_descriptors) throw system_failure("open a socket", error.value());
    if (error) break;
    close_on_exec(socket.native_handle());
    co_await socket.async_connect(endpoint, asio::redirect_error(use_awaitable, error));
  }
  // Dialling an unused port of one's own host can pick that very port, and connect to itself.
  if (!error && ip_of(endpoint) && socket.local_endpoint() == endpoint)
    error = asio::error::connection_refused;
  co_return error;
}

// The attempts of one call of `connect`.
struct Race {
  explicit Race(asio::io_context& io) : news(io) {}

  /// Waits until an attempt has ended, or for that long.
  Async<> wait(Seconds limit) {
    asio::error_code woken;
    news.expires_at(deadline_after(limit));
    co_await news.async_wait(asio::redirect_error(use_awaitable, woken));
  }
  [[nodiscard]] bool decided() const { return winner != nullptr || fault; }

  asio::steady_timer news;
  std::list<Socket> sockets;
  std::vector<std::string> failures;
  bool all_refused = true;
  Socket* winner = nullptr;
  std::exception_ptr fault;
};

Async<> run_in(std::shared_ptr<Race> race, Socket& socket, Endpoint endpoint, Seconds patience) {
  if (race->decided()) co_return;
  const asio::error_code error = co_await connect_past_resets(socket, endpoint, patience);
  if (!error) {
    if (!race->decided()) race->winner = &socket;
    co_return;
  }
  if (error != asio::error::connection_refused && error != asio::error::connection_reset)
    race->all_refused = false;
  const bool silent = error == asio::error::operation_aborted;
  race->failures.push_back(fmt::format("{}: {}", describe(endpoint), silent ? "no answer" : error.message()));
  asio::error_code already_closed;
  socket.close(already_closed);
}

}  // namespace

Async<Socket> connect(asio::io_context& io, std::vector<Endpoint> endpoints, Seconds patience) {
  // The earlier addresses are the likelier to suit, so each gets a head start.
  constexpr Seconds head_start = 100ms;
  // An address that never answers must not hold back the news that the others have refused.
  constexpr Seconds patience_before_last = 4s;
  const auto race = std::make_shared<Race>(io);
  for (const Endpoint& endpoint : endpoints) {
    const bool is_last = &endpoint == &endpoints.back();
    const Seconds limit = is_last ? patience : std::min(patience, patience_before_last);
    launch(io, run_in(race, race->sockets.emplace_back(io), endpoint, limit),
           [race](const std::exception_ptr& thrown) {
             if (thrown) race->fault = thrown;
             race->news.cancel();
           });
    if (!is_last) co_await race->wait(head_start);
    if (race->decided()) break;
  }
  while (!race->decided() && race->failures.size() < endpoints.size()) co_await race->wait(never);

  asio::error_code already_closed;
  for (Socket& socket : race->sockets) {
    if (&socket != race->winner) socket.close(already_closed);
  }
  if (race->winner != nullptr) {
    prepare_connection(*race->winner);
    co_return std::move(*race->winner);
  }
  if (race->fault) std::rethrow_exception(race->fault);
  const std::string failures = fmt::to_string(fmt::join(race->failures, "; "));
  if (race->all_refused) throw ConnectionRefused(failures);
  throw Error(ErrorCode::peer_silent, failures);
}

}  // namespace troupe
