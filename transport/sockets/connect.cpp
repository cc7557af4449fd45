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

// A reset during connection set-up does not show whether the listener still exists, so try again.
Async<asio::error_code> connect_past_resets(Socket& socket, Endpoint endpoint, Seconds timeout) {
  constexpr int max_resets = 20;
  const SocketTimeout limit(socket, timeout);
  asio::error_code error = asio::error::connection_reset;
  for (int resets = 0; error == asio::error::connection_reset && resets < max_resets; ++resets) {
    socket.close(error);
    socket.open(endpoint.protocol(), error);
    if (error == asio::error::no_descriptors) throw system_failure("open a socket", error.value());
    if (error) break;
    close_on_exec(socket.native_handle());
    co_await socket.async_connect(endpoint, asio::redirect_error(use_awaitable, error));
  }
  // When nothing listens on a local port, the kernel can pick that same port as the source, and the socket
  // then connects to itself.
  if (!error && ip_of(endpoint) && socket.local_endpoint() == endpoint)
    error = asio::error::connection_refused;
  co_return error;
}

// The state that the parallel attempts of one `connect` call share.
struct Race {
  explicit Race(asio::io_context& io) : attempt_ended(io) {}

  /// Waits until an attempt has ended or `limit` has passed.
  Async<> wait(Seconds limit) {
    asio::error_code woken;
    attempt_ended.expires_at(deadline_after(limit));
    co_await attempt_ended.async_wait(asio::redirect_error(use_awaitable, woken));
  }
  [[nodiscard]] bool decided() const { return winner != nullptr || fault; }

  asio::steady_timer attempt_ended;
  std::list<Socket> sockets;
  std::vector<std::string> failures;
  bool all_refused = true;
  Socket* winner = nullptr;
  std::exception_ptr fault;
};

Async<> attempt_connection(std::shared_ptr<Race> race, Socket& socket, Endpoint endpoint, Seconds timeout) {
  if (race->decided()) co_return;
  const asio::error_code error = co_await connect_past_resets(socket, endpoint, timeout);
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

Async<Socket> connect(asio::io_context& io, std::vector<Endpoint> endpoints, Seconds timeout) {
  // Earlier addresses are more likely to work, so each gets a head start over the next.
  constexpr Seconds head_start = 100ms;
  // All but the last address get a short timeout, so that one that never answers does not delay the report
  // that the others have refused.
  constexpr Seconds max_timeout_before_last = 4s;
  const auto race = std::make_shared<Race>(io);
  for (const Endpoint& endpoint : endpoints) {
    const bool is_last = &endpoint == &endpoints.back();
    const Seconds limit = is_last ? timeout : std::min(timeout, max_timeout_before_last);
    launch(io, attempt_connection(race, race->sockets.emplace_back(io), endpoint, limit),
           [race](const std::exception_ptr& thrown) {
             if (thrown) race->fault = thrown;
             race->attempt_ended.cancel();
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
