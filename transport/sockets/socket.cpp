#include "transport/sockets/socket.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <asio/co_spawn.hpp>
#include <asio/ip/v6_only.hpp>
#include <asio/local/stream_protocol.hpp>
#include <asio/redirect_error.hpp>
#include <asio/use_awaitable.hpp>
#include <cstring>

#include "platform/log.hpp"
#include "platform/system.hpp"

namespace troupe {
namespace {

using asio::use_awaitable;
using namespace std::chrono_literals;

template <class AnySocket>
void close_on_exec(AnySocket& socket) {
  checked(fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC), "mark a socket close-on-exec");
}

void prepare(Socket& socket) {
  close_on_exec(socket);
  if (ip_of(socket.local_endpoint())) socket.set_option(asio::ip::tcp::no_delay(true));
}

Async<> serve_one(Socket socket, std::function<Async<>(Socket)> serve) {
  prepare(socket);
  co_await serve(std::move(socket));
}

Async<> accept_all(Listener& listener, std::function<Async<>(Socket)> serve, OnShortage on_shortage) {
  auto& io = static_cast<asio::io_context&>(asio::query(listener.get_executor(), asio::execution::context));
  while (listener.is_open()) {
    asio::error_code error;
    Socket socket(io);
    co_await listener.async_accept(socket, asio::redirect_error(use_awaitable, error));
    if (error == asio::error::operation_aborted) break;
    if (error) {
      const Error cause = system_failure("accept a peer", error.value());
      warn_once(cause.what());
      if (error.value() == EMFILE || error.value() == ENFILE) on_shortage(cause);
      co_await pause(io, 100ms);
      continue;
    }
    launch(io, serve_one(std::move(socket), serve), log_dropped);
  }
}

// A connection that is reset as it opens says nothing of whether the listener is still there.
Async<asio::error_code> connect_past_resets(Socket& socket, Endpoint endpoint, Seconds patience) {
  constexpr int most_resets = 20;
  const TimeLimit limit(socket, patience);
  asio::error_code error = asio::error::connection_reset;
  for (int resets = 0; error == asio::error::connection_reset && resets < most_resets; ++resets) {
    socket.close(error);
    socket.open(endpoint.protocol(), error);
    if (error == asio::error::no_descriptors) throw system_failure("open a socket", error.value());
    if (error) break;
    close_on_exec(socket);
    co_await socket.async_connect(endpoint, asio::redirect_error(use_awaitable, error));
  }
  // Dialling an unused port of one's own host can pick that very port, and connect to itself.
  if (!error && ip_of(endpoint) && socket.local_endpoint() == endpoint)
    error = asio::error::connection_refused;
  co_return error;
}

}  // namespace

Endpoint local_endpoint(const std::string& name) {
  return asio::local::stream_protocol::endpoint('\0' + name);
}

std::optional<asio::ip::tcp::endpoint> ip_of(const Endpoint& endpoint) {
  if (endpoint.protocol().family() == AF_UNIX) return std::nullopt;
  asio::ip::tcp::endpoint ip;
  std::memcpy(ip.data(), endpoint.data(), std::min(endpoint.size(), ip.capacity()));
  if (ip.address().is_v6() && ip.address().to_v6().is_v4_mapped()) {
    ip.address(asio::ip::make_address_v4(asio::ip::v4_mapped, ip.address().to_v6()));
  }
  return ip;
}

std::string describe(const Endpoint& endpoint) {
  const auto ip = ip_of(endpoint);
  return ip ? fmt::format("{} port {}", ip->address().to_string(), ip->port()) : "the local socket";
}

bool is_nearby(const Socket& socket) {
  const auto remote = ip_of(socket.remote_endpoint());
  const auto local = ip_of(socket.local_endpoint());
  return !remote || !local || remote->address().is_loopback() || remote->address() == local->address();
}

Listener listen(asio::io_context& io, const Endpoint& endpoint) {
  try {
    Listener listener(io, endpoint.protocol());
    close_on_exec(listener);
    listener.set_option(Listener::reuse_address(true));
    if (endpoint.protocol().family() == AF_INET6) listener.set_option(asio::ip::v6_only(false));
    listener.bind(endpoint);
    listener.listen();
    return listener;
  } catch (const std::system_error& error) {
    throw system_failure("listen on " + describe(endpoint), error.code().value());
  }
}

Listener listen_wide(asio::io_context& io, std::uint16_t port) {
  using asio::ip::tcp;
  const bool has_v6 = static_cast<bool>(Descriptor(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  return listen(io, tcp::endpoint(has_v6 ? tcp::v6() : tcp::v4(), port));
}

void serve_connections(Listener& listener, std::function<Async<>(Socket)> serve, OnShortage on_shortage) {
  asio::co_spawn(listener.get_executor(), accept_all(listener, std::move(serve), std::move(on_shortage)),
                 [](const std::exception_ptr&) {});
}

void log_dropped(const std::exception_ptr& thrown) {
  if (!thrown) return;
  bool notable = false;
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    notable = error.code() == ErrorCode::access_denied || error.code() == ErrorCode::mismatch ||
              error.code() == ErrorCode::system;
  } catch (...) {
    notable = false;  // the other end hung up
  }
  const std::string text = fmt::format("dropped a connection: {}", as_error(thrown).what());
  notable ? warn_once(text) : log(LogLevel::info, text);
}

Async<Socket> connect(asio::io_context& io, std::vector<Endpoint> endpoints) {
  std::vector<std::string> outcomes;
  ErrorCode code = ErrorCode::peer_lost;
  for (const Endpoint& endpoint : endpoints) {
    Socket socket(io);
    // An address that swallows packets must not keep the next from being tried.
    const Seconds patience = &endpoint == &endpoints.back() ? never : 4s;
    const asio::error_code error = co_await connect_past_resets(socket, endpoint, patience);
    if (!error) {
      prepare(socket);
      co_return std::move(socket);
    }
    if (error != asio::error::connection_refused && error != asio::error::connection_reset)
      code = ErrorCode::peer_silent;
    const bool silent = error == asio::error::operation_aborted;
    outcomes.push_back(fmt::format("{}: {}", describe(endpoint), silent ? "no answer" : error.message()));
  }
  throw Error(code, fmt::to_string(fmt::join(outcomes, "; ")));
}

Async<> pause(asio::io_context& io, Seconds time) {
  asio::steady_timer timer(io, deadline_after(time));
  co_await timer.async_wait(use_awaitable);
}

void launch(asio::io_context& io, Async<> work, std::function<void(std::exception_ptr)> done) {
  asio::co_spawn(io, std::move(work), std::move(done));
}

TimeLimit::TimeLimit(Socket& socket, Seconds limit)
    : timer_(std::make_shared<asio::steady_timer>(socket.get_executor(), deadline_after(limit))) {
  timer_->async_wait([&socket, alive = std::weak_ptr(timer_)](asio::error_code error) {
    if (!error && !alive.expired()) socket.close(error);
  });
}

}  // namespace troupe
