#include "transport/socket_network.hpp"

#include <fmt/format.h>

#include <list>
#include <map>
#include <set>

#include "messages/stopwatch.hpp"
#include "messages/wire.hpp"
#include "platform/os/memory.hpp"
#include "transport/join.hpp"
#include "transport/shm/ring.hpp"
#include "transport/shm/shm_link.hpp"
#include "transport/sockets/acceptor.hpp"
#include "transport/sockets/connect.hpp"
#include "transport/sockets/handshake.hpp"
#include "transport/sockets/setup_messages.hpp"
#include "transport/tcp/reconnector.hpp"
#include "transport/verbs/connector.hpp"
#include "transport/verbs/verbs_link.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

bool has_slots(const Geometry& geometry) { return geometry.send_depth + geometry.receive_depth > 0; }

// As the call that comes after it reports it.
bool is_reset(const std::error_code& error) {
  return error == asio::error::connection_reset || error == asio::error::broken_pipe ||
         error == asio::error::not_connected;
}

class SocketNetwork final : public Network {
 public:
  SocketNetwork(asio::io_context& io, Membership membership, const Settings& settings)
      : io_(io),
        membership_(std::move(membership)),
        settings_(settings),
        local_peers_(io),
        rdma_(io, settings),
        reconnector_(io, membership_.rank, settings.peer_timeout, [this](int peer) { return call(peer); }) {
    if (!membership_.presence) return;
    // Cloned machines can pass for one host, so a name's absence counts only where it was once present.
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
    for (std::optional<Listener>* listener : {&membership_.local_listener, &membership_.tcp_listener}) {
      if (!*listener) continue;
      hidden_listeners_.emplace_back((*listener)->native_handle());
      serve_connections(**listener, std::bind_front(&SocketNetwork::hear, this), on_shortage);
    }
  }

  void dial(Dial dial) override {
    const auto shared = std::make_shared<Dial>(std::move(dial));
    dials_[shared->request.key] = shared;
    launch(io_, reach(shared), [this, shared](const std::exception_ptr& thrown) {
      dials_.erase(shared->request.key);
      if (thrown && shared->is_wanted()) shared->on_failed(as_error(thrown));
    });
  }

  [[nodiscard]] bool has_ended(int job_rank) const override {
    return seen_on_this_host_.contains(job_rank) && !is_present(job_rank);
  }

  [[nodiscard]] std::shared_ptr<Presence> presence() const override { return membership_.presence; }

 private:
  struct Caller {
    Socket socket;
    ChannelRequest request{};
    std::optional<shm::Handles> handles{};
    std::unique_ptr<verbs::QueuePair> queue_pair{};
  };

  Async<> hear(Socket socket, std::unique_ptr<UnverifiedConnection> unverified) {
    const auto caller = std::make_shared<Caller>(Caller{std::move(socket)});
    unverified->watch(caller->socket);
    {
      const SocketTimeout limit(caller->socket, settings_.peer_timeout);
      co_await handshake_as_listener(caller->socket, membership_.key);
      if (membership_.same_user_only) require_same_user(caller->socket);
      unverified.reset();
      const bool local = !ip_of(caller->socket.local_endpoint());
      // Before the verdict, since this may have to wait, and that cannot.
      if (local) co_await local_peers_.send_handles(caller->socket);
      SetupMessage message = co_await read_message(caller->socket);
      if (const auto* const reopening = std::get_if<ReconnectMessage>(&message);
          reopening != nullptr && !local) {
        finish_cut_dial(reopening->request);
        co_return reconnector_.on_request(std::move(caller->socket), *reopening);
      }
      const auto* const rdma_end = std::get_if<QueuePairInfo>(&message);
      require_allowed(caller->socket, rdma_end != nullptr ? "verbs" : local ? "shm" : "tcp");
      if (rdma_end != nullptr) {
        caller->queue_pair = rdma_.answer(caller->socket, *rdma_end);
        message = co_await read_message(caller->socket);
      }
      caller->request = expect<ChannelRequest>(std::move(message));
      if (local) caller->handles = co_await shm::receive_handles(caller->socket);
    }
    if (!caller->request.geometry.valid())
      throw Error(ErrorCode::protocol, "a peer asked for an oversized channel");
    if (caller->queue_pair && caller->queue_pair->geometry() != caller->request.geometry.mirrored())
      throw Error(ErrorCode::protocol, "a peer asked for another channel than it had connected");
    on_offer_({caller->request, [this, caller](ChannelVerdict verdict) { return answer(*caller, verdict); }});
  }

  // The peer had accepted a dial, whose connection was reset before its answer came.
  void finish_cut_dial(const ChannelRequest& request) {
    const auto found = dials_.find(request.key.mirrored());
    if (found == dials_.end() || !in_job()) return;
    const std::shared_ptr<Dial> dial = found->second;
    const Geometry geometry = request.geometry.mirrored();
    if (!dial->is_wanted() || dial->job_rank != request.job_rank || dial->request.geometry != geometry)
      return;
    const std::shared_ptr<SocketLink> link =
        tcp_link(Socket(io_), geometry, dial->request.key, dial->job_rank);
    dial->on_linked(link);
    link->cut({ErrorCode::peer_lost, "its connection was reset"});
  }

  // Gateways have no roster, and resume their channels themselves.
  [[nodiscard]] bool in_job() const { return !roster().ranks.empty(); }

  std::shared_ptr<SocketLink> tcp_link(Socket socket, Geometry geometry, const ChannelKey& key, int peer,
                                       std::string_view transport = "tcp") {
    auto link = std::make_shared<SocketLink>(std::move(socket), geometry, transport);
    if (in_job()) reconnector_.add_link(link, key, peer);
    return link;
  }

  std::shared_ptr<Link> rdma_link(Socket socket, std::unique_ptr<verbs::QueuePair> queue_pair,
                                  const ChannelKey& key, int peer) {
    return verbs::make_link(io_, tcp_link(std::move(socket), {}, key, peer, "verbs"), std::move(queue_pair));
  }

  [[nodiscard]] bool is_present(int job_rank) const {
    return membership_.presence->is_bound(roster().ranks.at(job_rank).address.presence);
  }

  Async<Socket> call(int peer) {
    Socket socket = co_await connect(io_, endpoints("tcp", roster().ranks.at(peer).address));
    const SocketTimeout limit(socket, settings_.peer_timeout);
    co_await handshake_as_dialler(socket, membership_.key);
    co_return std::move(socket);
  }

  // TCP and verbs share a listener, so being reached there proves nothing.
  void require_allowed(Socket& socket, std::string_view transport) const {
    if (settings_.allows(transport)) return;
    const Fault refusal{
        ErrorCode::peer_lost, fmt::format("rank {}'s TROUPE_TRANSPORT leaves out {}", rank(), transport), {}};
    write_message_now(socket, refusal);
    throw refusal.error();
  }

  std::shared_ptr<Link> answer(Caller& caller, ChannelVerdict verdict) {
    try {
      if (verdict == ChannelVerdict::accepted) return welcome(caller);
      write_message_now(caller.socket, ChannelReply{verdict});
    } catch (...) {
      log_dropped_connection(std::current_exception());
    }
    return nullptr;
  }

  std::shared_ptr<Link> welcome(Caller& caller) {
    const Geometry geometry = caller.request.geometry.mirrored();
    Mapping memory;
    if (caller.handles && has_slots(geometry)) memory = shm::map_rings(caller.handles->rings, geometry);
    write_message_now(caller.socket, ChannelReply{ChannelVerdict::accepted});
    const ChannelKey key = caller.request.key.mirrored();
    const int peer = caller.request.job_rank;
    if (caller.queue_pair)
      return rdma_link(std::move(caller.socket), std::move(caller.queue_pair), key, peer);
    if (!caller.handles) return tcp_link(std::move(caller.socket), geometry, key, peer);
    return shm::make_link(std::move(caller.socket), std::move(memory), geometry, shm::Side::listener,
                          local_peers_.peer(peer, *caller.handles));
  }

  [[nodiscard]] const PeerAddress& address_of(const Dial& dial) const {
    return dial.address ? *dial.address : roster().ranks.at(dial.job_rank).address;
  }

  [[nodiscard]] std::vector<std::string> transports_for(const Dial& dial) const {
    const std::vector<std::string>& theirs = address_of(dial).transports;
    std::vector<std::string> common = settings_.transports;
    std::erase_if(common, [&](const std::string& name) { return std::ranges::count(theirs, name) == 0; });
    // Notices go by TCP either way, so a link that carries nothing else need not open a device.
    if (!has_slots(dial.request.geometry) && std::ranges::count(common, "tcp") > 0)
      std::erase(common, "verbs");
    return common;
  }

  [[nodiscard]] std::vector<Endpoint> endpoints(const std::string& transport,
                                                const PeerAddress& address) const {
    std::vector<Endpoint> found;
    if (transport == "shm" && !address.local_name.empty())
      found.push_back(local_endpoint(address.local_name));
    if (transport == "shm" || address.port == 0) return found;
    for (const std::string& ip : address.ips.empty() ? membership_.root_ips : address.ips) {
      found.emplace_back(asio::ip::tcp::endpoint(asio::ip::make_address(ip), address.port));
    }
    return found;
  }

  Async<> reach(std::shared_ptr<Dial> dial) {
    std::vector<std::string> failures;
    std::optional<Error> shortage;
    bool rdma_was_short = false;
    bool refused = false;
    ErrorCode code = ErrorCode::peer_lost;
    for (const std::string& transport : transports_for(*dial)) {
      const std::vector<Endpoint> candidates = endpoints(transport, address_of(*dial));
      if (candidates.empty()) continue;
      const bool by_rdma = transport == "verbs";
      try {
        if (by_rdma) rdma_.require_no_earlier_failure(dial->job_rank);
        co_await reach_over(dial, candidates, by_rdma);
        co_return;
      } catch (const Error& error) {
        if (error.code() == ErrorCode::access_denied || error.code() == ErrorCode::closed) throw;
        if (error.code() == ErrorCode::peer_silent) code = error.code();
        refused = refused || dynamic_cast<const ConnectionRefused*>(&error) != nullptr;
        const bool mendable =
            error.code() == ErrorCode::system || error.code() == ErrorCode::invalid_argument;
        const std::string text = fmt::format("not using {} to some ranks: {}", transport, error.what());
        mendable ? warn_once(text) : log(LogLevel::info, text);
        if (mendable) shortage = error;
        // RDMA is set up over TCP. If that fails too, the peer is gone, whatever became of RDMA.
        if (!mendable && transport == "tcp" && rdma_was_short) shortage.reset();
        rdma_was_short = by_rdma && mendable;
        failures.push_back(fmt::format("{}: {}", transport, error.what()));
      }
    }
    if (shortage) throw Error(*shortage);
    if (refused && code == ErrorCode::peer_lost && in_job()) {
      if (has_ended(dial->job_rank)) throw Error(code, "it has left the job");
      failures.insert(failures.begin(), "it has left the job, or a firewall rejects connections to it");
    }
    if (failures.empty()) failures.emplace_back("the two ranks' TROUPE_TRANSPORT have nothing in common");
    throw Error(code, fmt::to_string(fmt::join(failures, "; ")));
  }

  // A listener that strangers flood hangs up on slow handshakes, and the network may reset any connection.
  // Neither says that the peer has gone, so a rank keeps trying. A gateway dials again by itself.
  Async<Socket> connect_and_prove(const Dial& dial, std::vector<Endpoint> candidates) {
    constexpr int fewest_tries = 3;
    const Seconds patience = in_job() ? settings_.peer_timeout : Seconds::zero();
    Stopwatch stopwatch;
    Seconds delay = 100us;
    for (int tries = 1;; ++tries, delay = std::min(2 * delay, Stopwatch::interval)) {
      try {
        Socket socket = co_await connect(io_, candidates, in_job() ? never : name_lookup_interval);
        const SocketTimeout limit(socket, dial.reply_timeout);
        co_await handshake_as_dialler(socket, membership_.key);
        if (membership_.same_user_only) require_same_user(socket);
        co_return std::move(socket);
      } catch (const std::system_error& error) {
        if (!dial.is_wanted() || (stopwatch.elapsed() >= patience && tries >= fewest_tries))
          throw Error(ErrorCode::peer_lost, "it hung up: " + error.code().message());
      }
      co_await pause(io_, delay);
    }
  }

  Async<> reach_over(std::shared_ptr<Dial> dial, std::vector<Endpoint> candidates, bool by_rdma) {
    // A listener hangs up on a rank that pauses before its request, and the network may reset a connection.
    // Neither is a reason to fail.
    constexpr int most_hang_ups = 3;
    constexpr int most_resets = 50;
    for (int hang_ups = 0, resets = 0; dial->is_wanted();) {
      Socket socket = co_await connect_and_prove(*dial, candidates);
      try {
        std::shared_ptr<Link> link = co_await ask(std::move(socket), *dial, by_rdma);
        if (link && dial->is_wanted()) dial->on_linked(std::move(link));
      } catch (const std::system_error& error) {
        if (is_reset(error.code()) ? ++resets == most_resets : ++hang_ups == most_hang_ups)
          throw Error(ErrorCode::peer_lost, "it hung up: " + error.code().message());
        continue;
      }
      // The dials crossed, and the peer's should arrive. If the peer has died instead, the next try shows it.
      if (dial->is_wanted()) co_await pause(io_, 100ms);
    }
  }

  // Null if the dials crossed.
  Async<std::shared_ptr<Link>> ask(Socket socket, const Dial& dial, bool by_rdma) {
    const Geometry geometry = dial.request.geometry;
    const bool local = !ip_of(socket.local_endpoint());
    const SocketTimeout limit(socket, dial.reply_timeout);
    shm::Handles handles;
    if (local) handles = co_await shm::receive_handles(socket);
    std::unique_ptr<verbs::QueuePair> queue_pair;
    if (by_rdma && dial.is_wanted()) queue_pair = co_await rdma_.call(socket, dial.job_rank, geometry);
    if (!dial.is_wanted()) co_return nullptr;

    const FileDescriptor rings =
        local && has_slots(geometry) ? shm::create_rings(geometry) : FileDescriptor();
    Mapping memory = rings ? shm::map_rings(rings, geometry) : Mapping();
    write_message_now(socket, dial.request);
    if (local) co_await local_peers_.send_handles(socket, rings.get());

    const ChannelVerdict verdict = expect<ChannelReply>(co_await read_message(socket)).verdict;
    if (verdict == ChannelVerdict::crossed) co_return nullptr;
    if (verdict != ChannelVerdict::accepted)
      throw Error(ErrorCode::closed, "it is no longer in this communicator");
    const ChannelKey& key = dial.request.key;
    if (queue_pair) co_return rdma_link(std::move(socket), std::move(queue_pair), key, dial.job_rank);
    if (!local) co_return tcp_link(std::move(socket), geometry, key, dial.job_rank);
    co_return shm::make_link(std::move(socket), std::move(memory), geometry, shm::Side::dialler,
                             local_peers_.peer(dial.job_rank, handles));
  }

  asio::io_context& io_;
  Membership membership_;
  std::list<CloseOnFork> hidden_listeners_;
  Settings settings_;
  shm::LocalPeers local_peers_;
  verbs::Connector rdma_;
  Reconnector reconnector_;
  std::set<int> seen_on_this_host_;
  std::map<ChannelKey, std::shared_ptr<Dial>> dials_;
  std::function<void(ChannelOffer)> on_offer_;
};

}  // namespace

std::unique_ptr<Network> make_socket_network(asio::io_context& io, Membership membership,
                                             const Settings& settings) {
  return std::make_unique<SocketNetwork>(io, std::move(membership), settings);
}

}  // namespace troupe
