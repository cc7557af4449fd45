#include "transport/socket_network.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "transport/connection/connection_pool.hpp"
#include "transport/connector.hpp"
#include "transport/sockets/acceptor.hpp"
#include "transport/sockets/connect.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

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
  SocketNetwork(asio::io_context& io, Membership membership, Settings settings, TransportList transports)
      : io_(io),
        membership_(std::move(membership)),
        settings_(std::move(settings)),
        transports_(make_connectors(transports)),
        connections_(io, membership_, settings_) {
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

  // A peer that cannot be let in is told so, and only its own dial fails.
  void accept(std::function<void(ChannelOffer)> on_offer,
              std::function<void(const Shortage&)> on_shortage) override {
    on_offer_ = std::move(on_offer);
    connections_.listen(
        [this](std::shared_ptr<ConnectionLink> channel, SocketKind kind) {
          launch(io_, serve_channel(std::move(channel), kind), log_dropped_connection);
        },
        [on_shortage = std::move(on_shortage)](const Error& cause) {
          on_shortage({.cause = cause, .peer_still_waits = true});
        });
  }

  void dial(Dial dial) override {
    const auto active = std::make_shared<Dial>(std::move(dial));
    launch(io_, try_each_transport(*active), [active](const std::exception_ptr& thrown) {
      if (thrown && active->is_wanted()) active->on_failed(as_error(thrown));
    });
  }

  [[nodiscard]] bool has_ended(int job_rank) const override {
    return seen_on_this_host_.contains(job_rank) && !is_present(job_rank);
  }

  [[nodiscard]] std::shared_ptr<Presence> presence() const override { return membership_.presence; }
  [[nodiscard]] std::vector<PathStatus> paths() const override { return connections_.status(); }

 private:
  struct TransportEntry {
    const Transport* transport;
    std::unique_ptr<Connector> connector;
  };

  std::vector<TransportEntry> make_connectors(TransportList transports) {
    std::vector<TransportEntry> entries;
    for (const Transport* transport : transports) {
      if (!transport->is_standalone())
        entries.push_back(
            {transport, transport->over_socket.make_connector({io_, settings_, rank(), roster()})});
    }
    return entries;
  }

  [[nodiscard]] bool is_present(int job_rank) const {
    return membership_.presence->is_bound(roster().ranks.at(job_rank).address.presence);
  }

  // Listening.

  Async<> serve_channel(std::shared_ptr<ConnectionLink> channel, SocketKind kind) {
    ChannelRequest request;
    AcceptLink accept;
    try {
      request = expect<ChannelRequest>(co_await channel->read_message());
      if (!request.geometry.valid())
        throw Error(ErrorCode::protocol, "a peer asked for an oversized channel");
      const TransportEntry& entry = allowed_transport(request.transport, kind);
      channel->set_transport(entry.transport->name);
      accept = co_await entry.connector->prepare(channel, request);
    } catch (...) {
      refuse(*channel, as_error(std::current_exception()));
      throw;
    }
    on_offer_({request, std::bind_front(&SocketNetwork::answer, this, channel, accept)});
  }

  // Transports share a listener, so a peer can ask for one that this process does not allow.
  [[nodiscard]] const TransportEntry& allowed_transport(const std::string& name, SocketKind kind) const {
    for (const TransportEntry& entry : transports_) {
      if (entry.transport->name == name && entry.transport->listens_on(kind) && settings_.allows(name))
        return entry;
    }
    throw Error(ErrorCode::peer_lost, fmt::format("TROUPE_TRANSPORT leaves out {}", name));
  }

  void refuse(ConnectionLink& channel, const Error& error) const {
    channel.write_message(Fault{error.code(), fmt::format("at rank {}, {}", rank(), error.what()), {}});
  }

  std::shared_ptr<Link> answer(const std::shared_ptr<ConnectionLink>& channel, const AcceptLink& accept,
                               ChannelVerdict verdict) const {
    try {
      // The request may have been kept waiting for so long that the dialler has dropped it.
      if (channel->has_ended()) return nullptr;
      if (verdict == ChannelVerdict::accepted) return accept();
      channel->write_message(ChannelReply{verdict});
    } catch (...) {
      log_dropped_connection(std::current_exception());
      refuse(*channel, as_error(std::current_exception()));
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

  Async<> try_each_transport(Dial dial) {
    DialFailures failures;
    for (const TransportEntry* entry : transports_for(dial)) {
      const PeerAddress& address = address_of(dial);
      if (entry->transport->listens_on(SocketKind::local) ? address.local_name.empty() : address.port == 0)
        continue;
      dial.request.transport = entry->transport->name;
      try {
        entry->connector->check_before_dial(dial);
        co_await dial_over(*entry, dial);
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
    if (failures.refused && failures.code == ErrorCode::peer_lost && !roster().ranks.empty()) {
      if (has_ended(job_rank)) return {failures.code, "it has left the job"};
      reasons.insert(reasons.begin(), "it has left the job, or a firewall rejects connections to it");
    }
    if (reasons.empty()) reasons.emplace_back("the two ranks' TROUPE_TRANSPORT have nothing in common");
    return {failures.code, fmt::to_string(fmt::join(reasons, "; "))};
  }

  // Dials until the channel has its link, whichever end made it, or until the dial is no longer wanted.
  Async<> dial_over(const TransportEntry& entry, const Dial& dial) {
    // A connection may have ended just before it was needed. Only a new one shows whether the peer is gone.
    constexpr int max_tries = 3;
    for (int tries = 1; dial.is_wanted();) {
      const std::shared_ptr<ConnectionSupervisor> connection =
          connections_.connection_for(dial, entry.transport->over_socket.socket);
      try {
        std::shared_ptr<ConnectionLink> channel = co_await connection->open_channel();
        if (!dial.is_wanted()) break;
        channel->set_transport(entry.transport->name);
        channel->reply_timeout = dial.reply_timeout;
        std::shared_ptr<Link> link = co_await entry.connector->dial(std::move(channel), dial);
        if (link && dial.is_wanted()) dial.on_linked(std::move(link));
      } catch (const ChannelEnded& error) {
        if (error.code() != ErrorCode::peer_silent && ++tries <= max_tries) continue;
        // The peer does not answer on this connection, so the next dial must not use it again.
        if (error.code() == ErrorCode::peer_silent) connection->abort(error);
        throw;
      }
      // If the dial is still wanted, both ends dialled at once and the peer's request should arrive soon. If
      // the peer has died instead, the next attempt shows that.
      if (dial.is_wanted()) co_await pause(io_, 100ms);
    }
  }

  asio::io_context& io_;
  Membership membership_;
  Settings settings_;
  std::vector<TransportEntry> transports_;
  ConnectionPool connections_;
  std::set<int> seen_on_this_host_;
  std::function<void(ChannelOffer)> on_offer_;
};

}  // namespace

std::unique_ptr<Network> make_socket_network(asio::io_context& io, Membership membership,
                                             const Settings& settings, TransportList transports) {
  return std::make_unique<SocketNetwork>(io, std::move(membership), settings, transports);
}

}  // namespace troupe
