// Unix and TCP stream sockets under one type.
#pragma once

#include <utility>  // Asio 1.22 uses std::exchange without it

#include <asio/awaitable.hpp>
#include <asio/basic_socket_acceptor.hpp>
#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/steady_timer.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <troupe/error.hpp>
#include <troupe/options.hpp>
#include <vector>

namespace troupe {

using Socket = asio::generic::stream_protocol::socket;
using Endpoint = asio::generic::stream_protocol::endpoint;
using Listener = asio::basic_socket_acceptor<asio::generic::stream_protocol>;
template <class T = void>
using Async = asio::awaitable<T>;

Endpoint local_endpoint(const std::string& name);
/// Empty for a Unix socket. An IPv4 address that came through an IPv6 socket is given as IPv4.
std::optional<asio::ip::tcp::endpoint> ip_of(const Endpoint& endpoint);
std::string describe(const Endpoint& endpoint);
/// Whether the other end is in this network namespace.
bool is_nearby(const Socket& socket);

Listener listen(asio::io_context& io, const Endpoint& endpoint);
/// On every address, of both families where the kernel has both.
Listener listen_wide(asio::io_context& io, std::uint16_t port);

using OnShortage = std::function<void(const Error&)>;

/// Runs `serve` on each connection until the listener is closed. What it throws ends that connection alone.
/// `on_shortage` hears when a connection is left waiting for lack of a descriptor.
void serve_connections(Listener& listener, std::function<Async<>(Socket)> serve, OnShortage on_shortage);

/// Logs why a peer's connection was dropped: as a warning if it was refused or is of another release, or if
/// this process lacks a resource.
void log_dropped(const std::exception_ptr& thrown);

/// The first of the endpoints that answers. Throws with what became of each: peer_lost if all refused, else
/// peer_silent.
Async<Socket> connect(asio::io_context& io, std::vector<Endpoint> endpoints);

Async<> pause(asio::io_context& io, Seconds time);

/// Starts a coroutine, and spares its callers compiling `co_spawn`. `done` gets what it threw, or null.
void launch(asio::io_context& io, Async<> work, std::function<void(std::exception_ptr)> done);

/// Closes a socket if it is still alive itself after the limit, which fails whatever waits on that socket.
class TimeLimit {
 public:
  TimeLimit(Socket& socket, Seconds limit);

 private:
  std::shared_ptr<asio::steady_timer> timer_;
};

}  // namespace troupe
