#include "transport/rendezvous/joiner.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "messages/wire.hpp"
#include "platform/os/system.hpp"
#include "transport/rendezvous/root.hpp"
#include "transport/rendezvous/root_finder.hpp"
#include "transport/rendezvous/roster.hpp"
#include "transport/socket_network.hpp"
#include "transport/sockets/interfaces.hpp"
#include "transport/sockets/setup_messages.hpp"

namespace troupe {
namespace {

using asio::ip::tcp;
using namespace std::chrono_literals;

// One rank's side of the rendezvous. It talks to the root on an io_context of its own, so that it can block
// without running the event loop. The listeners that it opens for its peers belong to the event loop.
class Joiner {
 public:
  Joiner(asio::io_context& loop, JoinRequest join_request, const Settings& settings, JobSecret secret)
      : loop_(loop),
        join_request_(std::move(join_request)),
        settings_(settings),
        finder_(io_, join_request_, settings, std::move(secret)) {}

  // Returns nothing if the job shares an earlier one's network.
  std::optional<Membership> join() {
    std::exception_ptr failure;
    bool finished = false;
    launch(io_, talk_to_root(), [&](const std::exception_ptr& thrown) {
      failure = thrown;
      finished = true;
      io_.stop();
    });
    wait();
    // The root has the same deadline, so wait a little longer for it to say which ranks are missing.
    if (!finished && sent_hello_) io_.run_for(2s);
    if (failure) throw as_error(failure);
    if (!finished) {
      throw Error(
          ErrorCode::timeout,
          fmt::format("{} gave up joining after {:.4g} s: {}. Check that rank 0 runs and can be reached "
                      "there, or raise {}",
                      name(), timeout_.count(), finder_.describe_wait(), settings_.timeout_name()),
          ranks_to_blame());
    }
    if (!shares_network_) return std::move(membership_);
    join_request_.sharing->finish(std::move(membership_.roster));
    return std::nullopt;
  }

 private:
  Seconds time_left() { return timeout_ - stopwatch_.elapsed(); }

  void wait() {
    const Seconds interval = join_request_.check ? 10ms : Stopwatch::interval;
    while (!io_.stopped() && time_left() > 0s) {
      io_.run_until(deadline_after(std::min(interval, time_left())));
      try {
        if (!io_.stopped() && join_request_.check) join_request_.check();
      } catch (const Error& error) {
        // The other ranks should learn the real cause, and not only that this rank gave up.
        if (sent_hello_) tell_root(Fault::of(error));
        throw;
      }
    }
  }

  void tell_root(const SetupMessage& message) {
    try {
      write_message_now(root_, message);
    } catch (const std::system_error& error) {
      // The root has hung up. If it sent a reason first, the next read will find it.
      log(LogLevel::info, fmt::format("cannot answer the root: {}", error.what()));
    }
  }

  [[nodiscard]] std::string name() const {
    const int rank = join_request_.placement.rank;
    return rank < 0 ? "a new process" : fmt::format("rank {}", rank);
  }

  [[nodiscard]] std::vector<int> ranks_to_blame() const {
    return join_request_.key.empty() || join_request_.refusal_is_final ? std::vector{0} : std::vector<int>();
  }

  Async<> talk_to_root() {
    root_ = co_await find_root();
    try {
      sent_hello_ = true;
      co_await write_message(root_, encode(make_hello(join_request_, settings_, time_left())));
      const auto welcome = expect<Welcome>(co_await read_message(root_));
      if (welcome.rank < 0 || welcome.rank >= welcome.size)
        throw Error(ErrorCode::protocol, "the root gave out a rank beyond the job");
      if (join_request_.placement.rank < 0) {
        join_request_.placement.rank = welcome.rank;
        join_request_.placement.size = welcome.size;
      }
      membership_.rank = join_request_.placement.rank;
      membership_.key = derive_key(finder_.secret().text, join_request_.key + welcome.token);
      tell_root(address_or_fault(root_.socket(), welcome));
      membership_.roster = expect<Roster>(co_await read_message(root_));
    } catch (const std::system_error& error) {
      throw Error(ErrorCode::peer_lost,
                  fmt::format("the root at {} died or gave up while the job was joining ({})",
                              describe(join_request_.placement.root), error.code().message()),
                  ranks_to_blame());
    }
    if (std::ssize(membership_.roster.ranks) != join_request_.placement.size) {
      throw Error(ErrorCode::protocol, "the root sent a roster of the wrong size");
    }
  }

  Async<Stream> find_root() {
    asio::steady_timer reminder(io_, deadline_after(join_warning_delay));
    reminder.async_wait([this](asio::error_code error) {
      if (!error)
        log(LogLevel::warn, fmt::format("{} is still joining: {}", name(), finder_.describe_wait()));
    });
    co_return co_await finder_.find();
  }

  // If this rank cannot listen, it tells the root why, so that the other ranks need not wait for their
  // timeout.
  SetupMessage address_or_fault(const Socket& root, const Welcome& welcome) {
    try {
      PeerAddress address = welcome.shared.job.empty() ? open_listeners(root, welcome.spans_hosts)
                                                       : prepare_to_share(welcome.shared);
      // This is not in the Hello, because only the Welcome says whether the job leaves this host.
      address.transports_with_device =
          find_devices(transports_named(settings_.transports), settings_, welcome.spans_hosts);
      return address;
    } catch (const Error& error) {
      const int rank = join_request_.placement.rank;
      return Fault{error.code(), fmt::format("rank {} {}", rank, error.what()), {rank}};
    }
  }

  PeerAddress prepare_to_share(const SharedJob& shared) {
    if (join_request_.sharing == nullptr)
      throw Error(ErrorCode::protocol, "was told by the root to share a job, but had offered none");
    join_request_.sharing->prepare(shared);
    shares_network_ = true;
    return {};
  }

  // With only one transport allowed there is nothing to fall back to, so fail the join if it cannot work.
  void probe_only_transport() const {
    const std::vector<const Transport*> allowed = transports_named(settings_.transports);
    if (allowed.size() != 1 || allowed[0]->probe == nullptr) return;
    try {
      allowed[0]->probe(settings_);
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("may use {} only, but {}", allowed[0]->name, error.what()));
    }
  }

  PeerAddress open_listeners(const Socket& root, bool spans_hosts) {
    probe_only_transport();
    const auto local = ip_of(root.local_endpoint());
    const auto remote = ip_of(root.remote_endpoint());
    membership_.root_ips =
        remote ? std::vector{remote->address().to_string()} : std::vector<std::string>{"127.0.0.1", "::1"};

    PeerAddress address;
    address.transports = settings_.transports;
    membership_.presence = join_request_.presence ? join_request_.presence : std::make_shared<Presence>();
    address.presence = membership_.presence->name();
    if (allows_socket(settings_, SocketKind::local)) {
      address.local_name = "troupe-" + random_token();
      membership_.local_listener = listen(loop_, local_endpoint(address.local_name));
    }
    if (!allows_socket(settings_, SocketKind::ip)) return address;
    if (spans_hosts) {
      membership_.ip_listener = listen_on_all_addresses(loop_, 0);
      if (local && !is_same_host(root)) address.ips = with_other_family(local->address().to_string());
      describe_interfaces(address, settings_);
    } else {
      address.ips = {local && local->address().is_v6() ? "::1" : "127.0.0.1"};
      try {
        membership_.ip_listener = listen(loop_, tcp::endpoint(asio::ip::make_address(address.ips[0]), 0));
      } catch (const Error&) {
        if (!membership_.local_listener) throw;
        return address;  // a sandbox with no loopback can still share memory
      }
    }
    address.port = ip_of(membership_.ip_listener->local_endpoint()).value_or(tcp::endpoint()).port();
    return address;
  }

  asio::io_context& loop_;
  JoinRequest join_request_;
  const Settings& settings_;
  Seconds timeout_ = join_request_.timeout.value_or(settings_.timeout);
  Stopwatch stopwatch_;
  Membership membership_;
  bool sent_hello_ = false;
  bool shares_network_ = false;
  asio::io_context io_;
  Stream root_{Socket(io_)};
  RootFinder finder_;
};

std::optional<Membership> join_as_root(asio::io_context& loop, JoinRequest join_request,
                                       const Settings& settings, const JobSecret& secret) {
  Settings root_settings = settings;
  root_settings.timeout = join_request.timeout.value_or(settings.timeout);
  Root root(join_request.placement.root, secret, "", root_settings,
            join_request.members_before_grow > 0
                ? Growth{join_request.members_before_grow, join_request.placement.size}
                : Growth());
  join_request.placement.root = {root.address().local_name, {}, 0};
  std::thread server = start_thread("troupe-root", [&] { root.run(); });
  try {
    std::optional<Membership> membership = Joiner(loop, std::move(join_request), settings, secret).join();
    server.join();
    return membership;
  } catch (...) {
    root.abort(as_error(std::current_exception()));
    server.join();
    throw;
  }
}

Membership join_alone(const JoinRequest& join_request, const Settings& settings) {
  Membership membership;
  membership.roster = make_roster(std::array{make_hello(join_request, settings, {})});
  return membership;
}

std::optional<Membership> join(asio::io_context& io, JoinRequest join_request, const Settings& settings) {
  // An invitation's key is random, so its job needs no default secret.
  if (!join_request.key.empty())
    return Joiner(io, std::move(join_request), settings, {settings.secret}).join();
  if (join_request.placement.size == 1) return join_alone(join_request, settings);
  const JobSecret secret = secret_for(join_request.placement.root, settings);
  if (join_request.placement.rank == 0) return join_as_root(io, std::move(join_request), settings, secret);
  return Joiner(io, std::move(join_request), settings, secret).join();
}

}  // namespace

std::unique_ptr<Network> join_at_root(asio::io_context& io, const JoinRequest& join_request,
                                      const Settings& settings) {
  std::optional<Membership> membership = join(io, join_request, settings);
  return membership ? make_socket_network(io, *std::move(membership), settings) : nullptr;
}

Invitation invite(std::vector<std::string> hosts, const Settings& settings,
                  std::function<void(const Error&)> on_failure) {
  const std::string key = random_token();
  return with_troupe_errors([&] {
    const auto root = std::make_shared<Root>(RootAddress{"", std::move(hosts), 0}, JobSecret{settings.secret},
                                             key, settings);
    start_thread("troupe-root", [root, on_failure] { root->run(on_failure); }).detach();
    return Invitation{root->address().local_name, root->address().hosts, root->address().port, key};
  });
}

}  // namespace troupe
