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
bool is_same_host(const Socket& socket);
/// Empty if `host` is a name that has to be looked up, which "localhost" is not.
std::optional<asio::ip::address> parse_ip_address(const std::string& host);

Listener listen(asio::io_context& io, const Endpoint& endpoint);
/// On every address, of both families where the kernel has both.
Listener listen_on_all_addresses(asio::io_context& io, std::uint16_t port);

void close_on_exec(int socket);
/// Sets the options that every connection has, at both ends.
void prepare_connection(Socket& socket);

Async<> pause(asio::io_context& io, Seconds time);

/// Starts a coroutine, and spares its callers compiling `co_spawn`. `done` gets what it threw, or null.
void launch(asio::io_context& io, Async<> work, std::function<void(std::exception_ptr)> done);

/// Closes a socket if it is still alive itself after the limit, which fails whatever waits on that socket.
class SocketTimeout {
 public:
  SocketTimeout(Socket& socket, Seconds limit);

 private:
  std::shared_ptr<asio::steady_timer> timer_;
};

}  // namespace troupe
