#include "transport/rendezvous/root_finder.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <asio/redirect_error.hpp>
#include <asio/use_awaitable.hpp>

#include "platform/os/system.hpp"
#include "transport/sockets/connect.hpp"
#include "transport/sockets/handshake.hpp"

namespace troupe {
namespace {

using asio::ip::tcp;
using namespace std::chrono_literals;

void add_endpoints(std::vector<Endpoint>& endpoints, const std::vector<asio::ip::address>& addresses,
                   std::uint16_t port) {
  for (const asio::ip::address& address : addresses) endpoints.emplace_back(tcp::endpoint(address, port));
}

}  // namespace

RootFinder::RootFinder(asio::io_context& io, const JoinRequest& join_request, const Settings& settings,
                       JobSecret secret)
    : io_(io),
      join_request_(join_request),
      root_(join_request.placement.root),
      settings_(settings),
      secret_(std::move(secret)) {}

Async<Stream> RootFinder::find() {
  start(try_main_address());
  if (!root_.spare_ports.empty()) start(try_alternatives());
  while (!finished()) {
    give_up_on_guessed_host();
    asio::error_code woken;
    wake_timer_.expires_at(deadline_after(Stopwatch::interval));
    co_await wake_timer_.async_wait(asio::redirect_error(asio::use_awaitable, woken));
  }
  if (failure_) std::rethrow_exception(failure_);
  last_failure_.clear();
  co_return std::move(*found_);
}

std::string RootFinder::describe_wait() const {
  return fmt::format("the root at {} does not answer{}{}", describe(root_),
                     last_failure_.empty() ? "" : " (" + last_failure_ + ")",
                     host_exists_ || root_.remedy.empty() ? "" : "; " + root_.remedy);
}

// A host name that the user gave may come into being later, as a Kubernetes pod's does, so it is tried until
// the timeout. A name that Troupe guessed will not appear later, so it is given up early. `remedy` is set
// only for a guessed name.
void RootFinder::give_up_on_guessed_host() {
  // If one of the alternative hosts exists, rank 0 may just be slow to start there.
  const Seconds time_for_a_guess = other_host_exists_ ? 60s : 10s;
  if (host_exists_ || root_.remedy.empty() || stopwatch_.elapsed() < time_for_a_guess) return;
  throw Error(ErrorCode::invalid_argument, describe_wait());
}

void RootFinder::start(Async<> work) {
  launch(io_, std::move(work), [this](const std::exception_ptr& thrown) {
    if (!finished()) failure_ = thrown;
    wake_timer_.cancel();
  });
}

Async<> RootFinder::try_main_address() {
  for (Seconds delay = 1ms; !finished(); delay = std::min<Seconds>(delay * 2, 200ms)) {
    std::vector<Endpoint> endpoints;
    if (!root_.local_name.empty()) endpoints.push_back(local_endpoint(root_.local_name));
    for (const std::string& host : root_.hosts) {
      const std::vector<asio::ip::address> addresses = co_await resolve(host);
      if (addresses.empty()) last_failure_ = fmt::format("cannot resolve \"{}\"", host);
      add_endpoints(endpoints, addresses, root_.port);
    }
    if (!endpoints.empty()) last_failure_ = co_await attempt(std::move(endpoints), true);
    if (finished()) break;
    co_await pause(io_, delay);
  }
}

// This tries a few hosts at a time, so that a large job does not swamp the name server while rank 0 starts.
Async<> RootFinder::try_alternatives() {
  constexpr std::size_t hosts_per_round = 8;
  std::vector<std::uint16_t> ports = root_.spare_ports;
  ports.push_back(root_.port);
  for (std::size_t next = 0;;) {
    co_await pause(io_, 500ms);
    if (finished()) break;
    std::vector<std::string> hosts = root_.hosts;
    for (std::size_t i = 0; i < std::min(hosts_per_round, root_.other_hosts.size()); ++i)
      hosts.push_back(root_.other_hosts[next++ % root_.other_hosts.size()]);
    for (const std::string& host : hosts) {
      const std::vector<asio::ip::address> addresses = co_await resolve(host);
      for (const std::uint16_t port : ports) {
        const bool is_main = port == root_.port && std::ranges::count(root_.hosts, host) > 0;
        if (is_main || addresses.empty() || !alternatives_in_progress_.emplace(host, port).second) continue;
        std::vector<Endpoint> endpoints;
        add_endpoints(endpoints, addresses, port);
        start(try_alternative(host, port, std::move(endpoints)));
      }
    }
  }
}

Async<> RootFinder::try_alternative(std::string host, std::uint16_t port, std::vector<Endpoint> endpoints) {
  co_await attempt(std::move(endpoints), false);
  alternatives_in_progress_.erase({host, port});
}

// Returns no addresses if the name does not resolve.
Async<std::vector<asio::ip::address>> RootFinder::resolve(std::string host) {
  std::vector<asio::ip::address> addresses;
  asio::error_code error;
  // Asio's resolver starts a thread, which a numeric address does not need.
  if (const auto address = asio::ip::make_address(host, error); !error) {
    addresses.push_back(address);
    co_return addresses;
  }
  tcp::resolver resolver(io_);
  const auto found = co_await resolver.async_resolve(host, "0", tcp::resolver::numeric_service,
                                                     asio::redirect_error(asio::use_awaitable, error));
  for (const auto& entry : found) addresses.push_back(entry.endpoint().address());
  co_return addresses;
}

Async<std::string> RootFinder::attempt(std::vector<Endpoint> endpoints, bool is_main) {
  bool over_loopback = false;
  try {
    // Deriving the key can take a while, and a busy root drops connections that stay silent.
    const Digest key = derive_key(secret_.text, join_request_.key);
    Stream stream(co_await connect(io_, endpoints, name_lookup_interval));
    const auto remote = ip_of(stream.socket().remote_endpoint());
    over_loopback = remote && remote->address().is_loopback();
    if (is_main) {
      host_exists_ = true;
      last_failure_ = "something listens there, but says nothing";
    }
    co_await authenticate(stream, key, is_main);
    if (!finished()) found_ = std::move(stream);
    co_return "";
  } catch (const std::system_error& error) {
    co_return error.what();
  } catch (const WrongKey& error) {
    const bool may_be_another_jobs = !is_main && error.claim.job == 0;
    if (may_be_another_jobs || (is_main && over_loopback && try_other_secret())) co_return error.what();
    throw Error(error.code(), fmt::format("{}. {}", error.what(), secret_sharing_advice(secret_)));
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    const bool is_refused = dynamic_cast<const ConnectionRefused*>(&error) != nullptr;
    if (is_refused) (is_main ? host_exists_ : other_host_exists_) = true;
    if (is_refused && join_request_.refusal_is_final) {
      throw Error(code,
                  fmt::format("rank {} cannot reach rank 0, which has died, has given up, or is not at that "
                              "address ({})",
                              join_request_.placement.rank, error.what()),
                  {0});
    }
    // An invitation's root was listening before the invitation was made. If its Unix socket is the only way
    // to reach it and that fails, the root has ended.
    if (code == ErrorCode::peer_lost && !join_request_.key.empty() && root_.hosts.empty()) {
      last_failure_ = error.what();
      throw Error(code, describe_wait());
    }
    // If another program has the port, the root will take a spare one, so keep trying.
    const bool port_is_taken = !root_.spare_ports.empty() &&
                               (code == ErrorCode::protocol || (code == ErrorCode::mismatch && !is_main));
    if (code != ErrorCode::peer_lost && code != ErrorCode::peer_silent && !port_is_taken) throw;
    co_return error.what();
  }
}

Async<> RootFinder::authenticate(Stream& stream, Digest key, bool is_main) {
  Socket& socket = stream.socket();
  // Without a secret, only the check of the peer's user shows whose root this is, and that check works only
  // on this host.
  if (has_switched_secret_ && secret_.text.empty() && !is_same_host(socket))
    throw Error(ErrorCode::peer_lost, "the root on this host is no longer there");
  const SocketTimeout timeout(socket, settings_.peer_timeout);
  const HandshakeClaim ours{job_digest(root_), geteuid(),
                            secret_.path.empty() ? -1 : join_request_.placement.rank};
  const HandshakeClaim theirs = co_await handshake_as_dialler(stream, key, settings_.encryption, ours);
  if (!is_main && theirs.job != ours.job) throw Error(ErrorCode::peer_lost, "another job meets there");
  if (secret_.text.empty() && join_request_.key.empty()) require_same_user(socket);
}

// A rank on rank 0's host may know the root as 127.0.0.1 while rank 0 knows it by a host name, or the other
// way round. Only one of the two has then taken the default secret, so this rank tries the other choice once.
bool RootFinder::try_other_secret() {
  if (!settings_.uses_default_secret || !join_request_.key.empty() ||
      std::exchange(has_switched_secret_, true))
    return false;
  const std::optional<JobSecret> other =
      secret_.text.empty() ? find_default_secret() : JobSecret{"", secret_.path};
  if (other) secret_ = *other;
  return other.has_value();
}

}  // namespace troupe
