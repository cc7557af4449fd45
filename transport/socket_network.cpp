#include "transport/socket_network.hpp"

#include <fmt/format.h>

#include <list>

#include "messages/wire.hpp"
#include "transport/shm/ring.hpp"
#include "transport/shm/shm_link.hpp"
#include "transport/sockets/handshake.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

bool has_slots(const Geometry& geometry) { return geometry.send_depth + geometry.receive_depth > 0; }

class SocketNetwork final : public Network {
 public:
  SocketNetwork(asio::io_context& io, Membership membership, const Settings& settings)
      : io_(io), membership_(std::move(membership)), settings_(settings), local_peers_(io) {}

  [[nodiscard]] int rank() const override { return membership_.rank; }
  [[nodiscard]] const Roster& roster() const override { return membership_.roster; }

  void accept(std::function<void(Offer)> on_offer, std::function<void(const Error&)> on_shortage) override {
    on_offer_ = std::move(on_offer);
    for (std::optional<Listener>* listener : {&membership_.local_listener, &membership_.tcp_listener}) {
      if (!*listener) continue;
      hidden_listeners_.emplace_back((*listener)->native_handle());
      serve_connections(**listener, [this](Socket socket) { return hear(std::move(socket)); }, on_shortage);
    }
  }

  void dial(Dial dial) override {
    const auto shared = std::make_shared<Dial>(std::move(dial));
    launch(io_, reach(shared), [shared](const std::exception_ptr& thrown) {
      if (thrown && shared->wanted()) shared->failed(as_error(thrown));
    });
  }

 private:
  struct Caller {
    Socket socket;
    ChannelRequest request{};
    std::optional<shm::Handles> handles{};
  };

  Async<> hear(Socket socket) {
    const auto caller = std::make_shared<Caller>(Caller{std::move(socket)});
    {
      const TimeLimit limit(caller->socket, settings_.peer_timeout);
      co_await shake_hands_as_listener(caller->socket, membership_.key);
      caller->request = expect<ChannelRequest>(co_await read_message(caller->socket));
      if (!ip_of(caller->socket.local_endpoint()))
        caller->handles = co_await shm::receive_handles(caller->socket);
    }
    if (!caller->request.geometry.valid())
      throw Error(ErrorCode::protocol, "a peer asked for an oversized channel");
    on_offer_({caller->request, [this, caller](Verdict verdict) { return answer(*caller, verdict); }});
  }

  std::shared_ptr<Link> answer(Caller& caller, Verdict verdict) {
    try {
      if (verdict == Verdict::accepted) return welcome(caller);
      write_message_now(caller.socket, ChannelReply{verdict});
    } catch (...) {
      log_dropped(std::current_exception());
    }
    return nullptr;
  }

  std::shared_ptr<Link> welcome(Caller& caller) {
    const Geometry geometry = caller.request.geometry.mirrored();
    Mapping memory;
    if (caller.handles && has_slots(geometry)) memory = shm::map_rings(caller.handles->rings, geometry);
    write_message_now(caller.socket, ChannelReply{Verdict::accepted});
    if (!caller.handles) return std::make_shared<SocketLink>(std::move(caller.socket), geometry);
    local_peers_.send_handles(caller.socket, {});
    return shm::make_link(std::move(caller.socket), std::move(memory), geometry, shm::Side::listener,
                          local_peers_.peer(caller.request.job_rank, *caller.handles));
  }

  [[nodiscard]] std::vector<Endpoint> endpoints(const std::string& transport, int job_rank) const {
    const Address& address = roster().ranks.at(job_rank).address;
    std::vector<Endpoint> found;
    if (transport == "shm" && !address.local_name.empty())
      found.push_back(local_endpoint(address.local_name));
    if (transport != "tcp" || address.port == 0) return found;
    for (const std::string& ip : address.ips.empty() ? membership_.root_ips : address.ips) {
      found.emplace_back(asio::ip::tcp::endpoint(asio::ip::make_address(ip), address.port));
    }
    return found;
  }

  Async<> reach(std::shared_ptr<Dial> dial) {
    std::vector<std::string> failures;
    std::optional<Error> shortage;
    for (const std::string& transport : settings_.transports) {
      const std::vector<Endpoint> candidates = endpoints(transport, dial->job_rank);
      if (candidates.empty()) continue;
      try {
        co_await reach_over(dial, candidates);
        co_return;
      } catch (const Error& error) {
        if (error.code() == ErrorCode::system) {
          shortage = error;
          warn_once(fmt::format("not using {} to some ranks: {}", transport, error.what()));
        }
        if (error.code() == ErrorCode::access_denied || error.code() == ErrorCode::closed) throw;
        failures.push_back(fmt::format("{}: {}", transport, error.what()));
      }
    }
    if (shortage) throw Error(*shortage);
    if (failures.empty()) failures.emplace_back("the two ranks' TROUPE_TRANSPORT have nothing in common");
    throw Error(ErrorCode::peer_lost, fmt::to_string(fmt::join(failures, "; ")));
  }

  Async<> reach_over(std::shared_ptr<Dial> dial, std::vector<Endpoint> candidates) {
    // A listener hangs up on a rank that pauses during the handshake, which is no reason to fail.
    constexpr int most_hang_ups = 3;
    for (int hang_ups = 0; dial->wanted();) {
      Socket socket = co_await connect(io_, candidates);
      try {
        std::shared_ptr<Link> link = co_await ask(std::move(socket), *dial);
        if (link && dial->wanted()) dial->linked(std::move(link));
      } catch (const std::system_error& error) {
        if (++hang_ups == most_hang_ups)
          throw Error(ErrorCode::peer_lost, "it hung up: " + error.code().message());
        continue;
      }
      // The dials crossed, and the peer's should arrive. If the peer has died instead, the next try shows it.
      if (dial->wanted()) co_await pause(io_, 100ms);
    }
  }

  // Null if the dials crossed.
  Async<std::shared_ptr<Link>> ask(Socket socket, const Dial& dial) {
    const Geometry geometry = dial.request.geometry;
    const bool local = !ip_of(socket.local_endpoint());
    co_await shake_hands_as_dialler(socket, membership_.key);
    if (!dial.wanted()) co_return nullptr;

    const Descriptor rings = local && has_slots(geometry) ? shm::create_rings(geometry) : Descriptor();
    Mapping memory = rings ? shm::map_rings(rings, geometry) : Mapping();
    write_message_now(socket, dial.request);
    if (local) local_peers_.send_handles(socket, rings);

    const Verdict verdict = expect<ChannelReply>(co_await read_message(socket)).verdict;
    if (verdict == Verdict::crossed) co_return nullptr;
    if (verdict != Verdict::accepted) throw Error(ErrorCode::closed, "it is no longer in this communicator");
    if (!local) co_return std::make_shared<SocketLink>(std::move(socket), geometry);
    shm::Handles handles = co_await shm::receive_handles(socket);
    co_return shm::make_link(std::move(socket), std::move(memory), geometry, shm::Side::dialler,
                             local_peers_.peer(dial.job_rank, handles));
  }

  asio::io_context& io_;
  Membership membership_;
  std::list<HiddenFromChildren> hidden_listeners_;
  Settings settings_;
  shm::LocalPeers local_peers_;
  std::function<void(Offer)> on_offer_;
};

}  // namespace

std::unique_ptr<Network> make_socket_network(asio::io_context& io, Membership membership,
                                             const Settings& settings) {
  return std::make_unique<SocketNetwork>(io, std::move(membership), settings);
}

}  // namespace troupe
