#include "transport/socket_network.hpp"

#include <fmt/format.h>

#include <list>
#include <map>
#include <set>

#include "messages/stopwatch.hpp"
#include "transport/connector.hpp"
#include "transport/sockets/acceptor.hpp"
#include "transport/sockets/connect.hpp"
#include "transport/sockets/handshake.hpp"
#include "transport/tcp/reconnector.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

// Which error a reset gives depends on the system call that follows it.
bool is_reset(const std::error_code& error) {
  return error == asio::error::connection_reset || error == asio::error::broken_pipe ||
         error == asio::error::not_connected;
}

// Collects why each transport failed to reach a peer, and picks the error that explains the failure best.
struct DialFailures {
  void add(const Transport& transport, const Error& error) {
    if (error.code() == ErrorCode::peer_silent) code = error.code();
    refused = refused || dynamic_cast<const ConnectionRefused*>(&error) != nullptr;
    const bool is_fixable = error.code() == ErrorCode::system || error.code() == ErrorCode::invalid_argument;
    const std::string text = fmt::format("not using {} to some ranks: {}", transport.name, error.what());
    is_fixable ? warn_unless_repeated(text) : log(LogLevel::info, text);
    if (is_fixable) fixable = error;
    // A device is set up over a TCP connection. If a plain connection fails too, then the peer is gone, and
    // the problem with the device is not the cause.
    if (!is_fixable && transport.needs_only_ip() && last_was_device_problem) fixable.reset();
    last_was_device_problem = is_fixable && transport.over_socket.needs_device;
    reasons.push_back(fmt::format("{}: {}", transport.name, error.what()));
  }

  std::vector<std::string> reasons;
  // The latest failure that the user can fix, such as a lack of resources or a wrong setting.
  std::optional<Error> fixable;
  bool last_was_device_problem = false;
  bool refused = false;
  ErrorCode code = ErrorCode::peer_lost;
};

class SocketNetwork final : public Network {
 public:
  SocketNetwork(asio::io_context& io, Membership membership, const Settings& settings,
                TransportList transports)
      : io_(io),
        membership_(std::move(membership)),
        settings_(settings),
        transports_(make_connectors(transports)),
        reconnector_(io, membership_.rank, settings.peer_timeout,
                     [this](int peer) { return connect_again(peer); }) {
    if (!membership_.presence) return;
    // Cloned machines can look like one host. A missing presence socket therefore proves that a rank has
    // ended only if this rank has seen that socket before.
    for (int peer = 0; peer < std::ssize(roster().ranks); ++peer) {
      if (roster().ranks[peer].host == roster().ranks.at(rank()).host && is_present(peer))
        seen_on_this_host_.insert(peer);
    }
  }

  [[nodiscard]] int rank() const override { return membership_.rank; }
  [[nodiscard]] const Roster& roster() const override { return membership_.roster; }

  void accept(std::function<void(ChannelOffer)> on_offer,
              std::function<void(const Error&)> on_shortage) override {
    on_offer_ = std::move(on_offer);
    for (std::optional<Listener>* listener : {&membership_.local_listener, &membership_.ip_listener}) {
      if (!*listener) continue;
      close_on_fork_.emplace_back((*listener)->native_handle());
      serve_connections(**listener, std::bind_front(&SocketNetwork::on_connection, this), on_shortage);
    }
  }

  void dial(Dial dial) override {
    const auto active = std::make_shared<ActiveDial>(ActiveDial{std::move(dial)});
    dials_[active->dial.request.key] = active;
    launch(io_, try_each_transport(active), [this, active](const std::exception_ptr& thrown) {
      dials_.erase(active->dial.request.key);
      if (thrown && active->dial.is_wanted()) active->dial.on_failed(as_error(thrown));
    });
  }

  [[nodiscard]] bool has_ended(int job_rank) const override {
    return seen_on_this_host_.contains(job_rank) && !is_present(job_rank);
  }

  [[nodiscard]] std::shared_ptr<Presence> presence() const override { return membership_.presence; }

 private:
  struct TransportEntry {
    const Transport* transport;
    std::unique_ptr<Connector> connector;
  };

  struct ActiveDial {
    Dial dial;
    // The name of the transport that is being tried.
    std::string_view transport{};
  };

  struct Incoming {
    Socket socket;
    PendingLink pending{};
  };

  std::vector<TransportEntry> make_connectors(TransportList transports) {
    std::vector<TransportEntry> entries;
    for (const Transport* transport : transports) {
      if (transport->is_standalone()) continue;
      const ConnectorContext context{
          io_, settings_, std::bind_front(&SocketNetwork::make_socket_link, this, transport->name)};
      entries.push_back({transport, transport->over_socket.make_connector(context)});
    }
    return entries;
  }

  // Gateways have no roster. They also resume a broken channel themselves, so their links do not reconnect.
  [[nodiscard]] bool in_job() const { return !roster().ranks.empty(); }

  [[nodiscard]] bool is_present(int job_rank) const {
    return membership_.presence->is_bound(roster().ranks.at(job_rank).address.presence);
  }

  // Listening.

  Async<> on_connection(Socket socket, std::unique_ptr<UnverifiedConnection> unverified) {
    const auto incoming = std::make_shared<Incoming>(Incoming{std::move(socket)});
    unverified->watch(incoming->socket);
    {
      const SocketTimeout timeout(incoming->socket, settings_.peer_timeout);
      co_await handshake_as_listener(incoming->socket, membership_.key);
      if (membership_.same_user_only) require_same_user(incoming->socket);
      unverified.reset();

      const SocketKind kind = ip_of(incoming->socket.local_endpoint()) ? SocketKind::ip : SocketKind::local;
      for (const TransportEntry& entry : transports_) {
        if (entry.transport->listens_on(kind)) co_await entry.connector->greet(incoming->socket);
      }
      SetupMessage first = co_await read_message(incoming->socket);
      if (const auto* reconnect = std::get_if<ReconnectMessage>(&first);
          reconnect != nullptr && kind == SocketKind::ip) {
        finish_interrupted_dial(reconnect->request);
        co_return reconnector_.on_request(std::move(incoming->socket), *reconnect);
      }
      const TransportEntry& entry = transport_starting_with(first, kind);
      require_allowed(incoming->socket, entry.transport->name);
      const bool was_named = entry.transport->over_socket.recognises == nullptr;
      if (was_named) first = co_await read_message(incoming->socket);
      incoming->pending = co_await entry.connector->read_request(incoming->socket, std::move(first));
    }
    if (!incoming->pending.request.geometry.valid())
      throw Error(ErrorCode::protocol, "a peer asked for an oversized channel");
    on_offer_({incoming->pending.request,
               [incoming](ChannelVerdict verdict) { return answer(*incoming, verdict); }});
  }

  // A transport either recognises its own first message, or is named by a PeerAddress that lists it alone.
  [[nodiscard]] const TransportEntry& transport_starting_with(const SetupMessage& first,
                                                              SocketKind kind) const {
    const auto* const naming = std::get_if<PeerAddress>(&first);
    for (const TransportEntry& entry : transports_) {
      const Transport& transport = *entry.transport;
      if (!transport.listens_on(kind)) continue;
      const bool is_named =
          naming != nullptr && naming->transports == std::vector{std::string(transport.name)};
      if (transport.over_socket.recognises != nullptr ? transport.over_socket.recognises(first) : is_named)
        return entry;
    }
    if (const auto* fault = std::get_if<Fault>(&first)) throw fault->error();
    throw Error(ErrorCode::protocol, "a control message came out of turn");
  }

  // Transports share a listener, so a peer can ask for one that this process does not allow.
  void require_allowed(Socket& socket, std::string_view transport) const {
    if (settings_.allows(transport)) return;
    const Fault refusal{
        ErrorCode::peer_lost, fmt::format("rank {}'s TROUPE_TRANSPORT leaves out {}", rank(), transport), {}};
    write_message_now(socket, refusal);
    throw refusal.error();
  }

  static std::shared_ptr<Link> answer(Incoming& incoming, ChannelVerdict verdict) {
    try {
      if (verdict == ChannelVerdict::accepted) return incoming.pending.accept(incoming.socket);
      write_message_now(incoming.socket, ChannelReply{verdict});
    } catch (...) {
      log_dropped_connection(std::current_exception());
    }
    return nullptr;
  }

  // Dialling.

  [[nodiscard]] const PeerAddress& address_of(const Dial& dial) const {
    return dial.address ? *dial.address : roster().ranks.at(dial.job_rank).address;
  }

  // The transports that both ends allow, in this end's order of preference.
  [[nodiscard]] std::vector<const TransportEntry*> transports_for(const Dial& dial) const {
    std::vector<const TransportEntry*> common;
    for (const std::string& name : settings_.transports) {
      if (std::ranges::count(address_of(dial).transports, name) == 0) continue;
      for (const TransportEntry& entry : transports_) {
        if (entry.transport->name == name) common.push_back(&entry);
      }
    }
    // Notices go over the socket in any case, so a link that carries nothing else need not open a device.
    const auto needs_only_ip = [](const TransportEntry* entry) { return entry->transport->needs_only_ip(); };
    if (!dial.request.geometry.has_slots() && std::ranges::any_of(common, needs_only_ip))
      std::erase_if(common,
                    [](const TransportEntry* entry) { return entry->transport->over_socket.needs_device; });
    return common;
  }

  [[nodiscard]] std::vector<Endpoint> endpoints(SocketKind kind, const PeerAddress& address) const {
    std::vector<Endpoint> found;
    if (kind == SocketKind::local) {
      if (!address.local_name.empty()) found.push_back(local_endpoint(address.local_name));
    } else if (address.port != 0) {
      for (const std::string& ip : address.ips.empty() ? membership_.root_ips : address.ips)
        found.emplace_back(asio::ip::tcp::endpoint(asio::ip::make_address(ip), address.port));
    }
    return found;
  }

  Async<> try_each_transport(std::shared_ptr<ActiveDial> active) {
    const Dial& dial = active->dial;
    DialFailures failures;
    for (const TransportEntry* entry : transports_for(dial)) {
      const std::vector<Endpoint> candidates =
          endpoints(entry->transport->over_socket.socket, address_of(dial));
      if (candidates.empty()) continue;
      active->transport = entry->transport->name;
      try {
        entry->connector->check_before_dial(dial);
        co_await dial_over(*entry, dial, candidates);
        co_return;
      } catch (const Error& error) {
        if (error.code() == ErrorCode::access_denied || error.code() == ErrorCode::closed) throw;
        failures.add(*entry->transport, error);
      }
    }
    throw explain(std::move(failures), dial.job_rank);
  }

  [[nodiscard]] Error explain(DialFailures failures, int job_rank) const {
    if (failures.fixable) return *failures.fixable;
    std::vector<std::string>& reasons = failures.reasons;
    if (failures.refused && failures.code == ErrorCode::peer_lost && in_job()) {
      if (has_ended(job_rank)) return {failures.code, "it has left the job"};
      reasons.insert(reasons.begin(), "it has left the job, or a firewall rejects connections to it");
    }
    if (reasons.empty()) reasons.emplace_back("the two ranks' TROUPE_TRANSPORT have nothing in common");
    return {failures.code, fmt::to_string(fmt::join(reasons, "; "))};
  }

  // Dials until the channel has its link, whichever end made it, or until the dial is no longer wanted.
  Async<> dial_over(const TransportEntry& entry, const Dial& dial, std::vector<Endpoint> candidates) {
    // A listener hangs up on a rank that is paused before it sends its request, and the network may reset a
    // connection. Neither means that the peer is gone, so both are retried a limited number of times.
    constexpr int max_hang_ups = 3;
    constexpr int max_resets = 50;
    for (int hang_ups = 0, resets = 0; dial.is_wanted();) {
      Socket socket = co_await connect_and_authenticate(dial, candidates);
      try {
        std::shared_ptr<Link> link = co_await request_link(entry, std::move(socket), dial);
        if (link && dial.is_wanted()) dial.on_linked(std::move(link));
      } catch (const std::system_error& error) {
        if (is_reset(error.code()) ? ++resets == max_resets : ++hang_ups == max_hang_ups)
          throw Error(ErrorCode::peer_lost, "it hung up: " + error.code().message());
        continue;
      }
      // If the dial is still wanted, both ends dialled at once and the peer's connection should arrive soon.
      // If the peer has died instead, the next attempt shows that.
      if (dial.is_wanted()) co_await pause(io_, 100ms);
    }
  }

  // A listener that strangers are flooding hangs up on slow handshakes, and the network may reset any
  // connection. A rank therefore retries for the peer timeout. A gateway gives up sooner, and dials anew.
  Async<Socket> connect_and_authenticate(const Dial& dial, std::vector<Endpoint> candidates) {
    constexpr int min_tries = 3;
    const Seconds retry_time = in_job() ? settings_.peer_timeout : Seconds::zero();
    Stopwatch stopwatch;
    Seconds delay = 100us;
    for (int tries = 1;; ++tries, delay = std::min(2 * delay, Stopwatch::interval)) {
      try {
        Socket socket = co_await connect(io_, candidates, in_job() ? never : name_lookup_interval);
        const SocketTimeout timeout(socket, dial.reply_timeout);
        co_await handshake_as_dialler(socket, membership_.key);
        if (membership_.same_user_only) require_same_user(socket);
        co_return std::move(socket);
      } catch (const std::system_error& error) {
        if (!dial.is_wanted() || (stopwatch.elapsed() >= retry_time && tries >= min_tries))
          throw Error(ErrorCode::peer_lost, "it hung up: " + error.code().message());
      }
      co_await pause(io_, delay);
    }
  }

  static Async<std::shared_ptr<Link>> request_link(const TransportEntry& entry, Socket socket,
                                                   const Dial& dial) {
    const SocketTimeout timeout(socket, dial.reply_timeout);
    if (entry.transport->over_socket.recognises == nullptr) {
      PeerAddress naming;
      naming.transports.emplace_back(entry.transport->name);
      write_message_now(socket, naming);
    }
    co_return co_await entry.connector->dial(socket, dial);
  }

  // Reconnecting.

  std::shared_ptr<SocketLink> make_socket_link(std::string_view transport, Socket socket, Geometry geometry,
                                               const ChannelKey& key, int peer) {
    auto link = std::make_shared<SocketLink>(std::move(socket), geometry, transport);
    if (in_job()) reconnector_.add_link(link, key, peer);
    return link;
  }

  Async<Socket> connect_again(int peer) {
    Socket socket = co_await connect(io_, endpoints(SocketKind::ip, roster().ranks.at(peer).address));
    const SocketTimeout timeout(socket, settings_.peer_timeout);
    co_await handshake_as_dialler(socket, membership_.key);
    co_return std::move(socket);
  }

  // The peer may ask to reconnect a link that this end is still dialling: the peer accepted the dial, but the
  // connection was reset before its reply arrived. Make this end's link now, so that it can be reconnected.
  void finish_interrupted_dial(const ChannelRequest& request) {
    const auto found = dials_.find(request.key.mirrored());
    if (found == dials_.end() || !in_job()) return;
    const std::shared_ptr<ActiveDial> active = found->second;
    const Dial& dial = active->dial;
    const Geometry geometry = request.geometry.mirrored();
    if (!dial.is_wanted() || dial.job_rank != request.job_rank || dial.request.geometry != geometry) return;
    const std::shared_ptr<SocketLink> link =
        make_socket_link(active->transport, Socket(io_), geometry, dial.request.key, dial.job_rank);
    dial.on_linked(link);
    link->cut({ErrorCode::peer_lost, "its connection was reset"});
  }

  asio::io_context& io_;
  Membership membership_;
  std::list<CloseOnFork> close_on_fork_;
  Settings settings_;
  std::vector<TransportEntry> transports_;
  Reconnector reconnector_;
  std::set<int> seen_on_this_host_;
  std::map<ChannelKey, std::shared_ptr<ActiveDial>> dials_;
  std::function<void(ChannelOffer)> on_offer_;
};

}  // namespace

std::unique_ptr<Network> make_socket_network(asio::io_context& io, Membership membership,
                                             const Settings& settings, TransportList transports) {
  return std::make_unique<SocketNetwork>(io, std::move(membership), settings, transports);
}

}  // namespace troupe
