#include "transport/sockets/connect.hpp"

#include <fmt/format.h>
#include <net/if.h>

#include <array>
#include <asio/redirect_error.hpp>
#include <asio/use_awaitable.hpp>
#include <cstring>
#include <list>

#include "platform/os/system.hpp"
#include "transport/sockets/interfaces.hpp"

namespace troupe {
namespace {

using asio::use_awaitable;
using namespace std::chrono_literals;

asio::error_code bind_to_interface(Socket& socket, const Path& path) {
  if (path.interface.empty()) return {};
  const auto length = static_cast<socklen_t>(path.interface.size());
  if (setsockopt(socket.native_handle(), SOL_SOCKET, SO_BINDTODEVICE, path.interface.data(), length) == 0)
    return {};
  // Before Linux 5.7 this needs a privilege. The routing table then decides, which gives the same interface
  // unless several are on one subnet.
  return errno == EPERM ? asio::error_code() : asio::error_code(errno, asio::system_category());
}

// The index of the interface by which an accepted IPv4 connection came in, or 0 if the kernel does not say.
unsigned arrival_interface(Socket& socket) {
  const int on = 1;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(in_pktinfo))> options{};
  socklen_t length = options.size();
  if (setsockopt(socket.native_handle(), IPPROTO_IP, IP_PKTINFO, &on, sizeof on) != 0 ||
      getsockopt(socket.native_handle(), IPPROTO_IP, IP_PKTOPTIONS, options.data(), &length) != 0)
    return 0;
  in_pktinfo arrival{};
  std::memcpy(&arrival, options.data() + CMSG_LEN(0), sizeof arrival);
  return arrival.ipi_ifindex;
}

asio::error_code bind_to_path(Socket& socket, const Endpoint& remote, const Path& path) {
  const auto remote_ip = ip_of(remote);
  if (!remote_ip) return {};
  asio::error_code error = bind_to_interface(socket, path);
  const auto local = parse_ip_address(path.local_ip);
  if (error || !local || local->is_v4() != (remote.protocol().family() == AF_INET)) return error;
  // This leaves the choice of a port to `connect`, which can use one port for many destinations.
  const int on = 1;
  setsockopt(socket.native_handle(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on);
  socket.bind(asio::ip::tcp::endpoint(*local, 0), error);
  return error;
}

// A reset during connection set-up does not show whether the listener still exists, so try again.
Async<asio::error_code> connect_past_resets(Socket& socket, Endpoint endpoint, Seconds timeout,
                                            const Path& from) {
  constexpr int max_resets = 20;
  const SocketTimeout limit(socket, timeout);
  asio::error_code error = asio::error::connection_reset;
  for (int resets = 0; error == asio::error::connection_reset && resets < max_resets; ++resets) {
    socket.close(error);
    socket.open(endpoint.protocol(), error);
    if (error == asio::error::no_descriptors) throw system_failure("open a socket", error.value());
    if (error) break;
    close_on_exec(socket.native_handle());
    error = bind_to_path(socket, endpoint, from);
    if (error) break;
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
  /// A copy, because the attempts that lose can outlive the call.
  Path from;
  std::list<Socket> sockets;
  std::vector<std::string> failures;
  bool all_refused = true;
  Socket* winner = nullptr;
  std::exception_ptr fault;
};

Async<> attempt_connection(std::shared_ptr<Race> race, Socket& socket, Endpoint endpoint, Seconds timeout) {
  if (race->decided()) co_return;
  const asio::error_code error = co_await connect_past_resets(socket, endpoint, timeout, race->from);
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

// By default Linux answers ARP for any of its addresses on every interface. A peer may therefore send to this
// path's address through another interface on the subnet, and a bound socket would not get those packets.
bool answer_by_path(Socket& socket, const Path& path) {
  if (path.interface.empty()) return true;
  asio::error_code already_reset;
  const auto local = ip_of(socket.local_endpoint(already_reset));
  const bool uses_arp = local && local->address().is_v4();
  if (uses_arp && arrival_interface(socket) != if_nametoindex(path.interface.c_str())) return false;
  // If this fails, the routing table decides, which is slower at worst.
  std::ignore = bind_to_interface(socket, path);
  return true;
}

Async<Socket> connect(asio::io_context& io, std::vector<Endpoint> endpoints, Seconds timeout,
                      const Path* from) {
  // Earlier addresses are more likely to work, so each gets a head start over the next.
  constexpr Seconds head_start = 100ms;
  // All but the last address get a short timeout, so that one that never answers does not delay the report
  // that the others have refused.
  constexpr Seconds max_timeout_before_last = 4s;
  const auto race = std::make_shared<Race>(io);
  if (from != nullptr) race->from = *from;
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
  // With the interface down, the attempt may have followed a default route to something other than the peer.
  const std::string& interface = race->from.interface;
  if (!interface.empty() && !is_interface_up(interface))
    throw Error(ErrorCode::peer_silent, fmt::format("{} ({} is down)", failures, interface));
  if (race->all_refused) throw ConnectionRefused(failures);
  throw Error(ErrorCode::peer_silent, failures);
}

}  // namespace troupe
