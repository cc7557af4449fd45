// The RDMA transport, on libibverbs. A link is set up over a TCP connection in three steps:
//
//   1. The two ends exchange their QueuePairInfo, and connect their queue pairs.
//   2. The dialler sends a trial RDMA write, to prove that the two addresses can reach each other.
//   3. The dialler sends its ChannelRequest, and the listener accepts.
//
// The TCP connection then carries the link's notices. No device is opened until a link needs it.
#include <fmt/core.h>

#include <map>

#include "transport/connector.hpp"
#include "transport/transport.hpp"
#include "transport/verbs/send_queue.hpp"
#include "transport/verbs/verbs_link.hpp"

namespace troupe::verbs {
namespace {

using namespace std::chrono_literals;

// The socket's own IP address in the form of a GID, which is an IPv6 address.
std::optional<Gid> own_ip(const Socket& socket) {
  const auto endpoint = ip_of(socket.local_endpoint());
  if (!endpoint) return std::nullopt;
  const asio::ip::address ip = endpoint->address();
  return (ip.is_v4() ? asio::ip::make_address_v6(asio::ip::v4_mapped, ip.to_v4()) : ip.to_v6()).to_bytes();
}

class VerbsConnector final : public Connector {
 public:
  explicit VerbsConnector(ConnectorContext context)
      : context_(std::move(context)),
        settings_(read_verbs_settings(context_.settings)),
        trial_timeout_(std::min(context_.settings.peer_timeout / 2, Seconds(5))) {}

  static std::unique_ptr<Connector> make(const ConnectorContext& context) {
    return std::make_unique<VerbsConnector>(context);
  }
  static bool recognises(const SetupMessage& first) { return std::holds_alternative<QueuePairInfo>(first); }

  // A failure to reach a rank is remembered, because another attempt would take as long to fail.
  void check_before_dial(const Dial& dial) override {
    choose_local_port(ports(), settings_, std::nullopt);
    if (const auto known = failures_.find(dial.job_rank); known != failures_.end())
      throw Error(known->second);
  }

  Async<std::shared_ptr<Link>> dial(Socket& socket, const Dial& dial) override {
    if (!dial.is_wanted()) co_return nullptr;
    std::unique_ptr<QueuePair> pair = co_await connect_as_dialler(socket, dial);
    if (!dial.is_wanted()) co_return nullptr;
    write_message_now(socket, dial.request);
    const bool accepted = co_await await_acceptance(socket);
    if (!accepted) co_return nullptr;
    co_return finish_link(socket, std::move(pair), dial.request.key, dial.job_rank);
  }

  Async<PendingLink> read_request(Socket& socket, SetupMessage first) override {
    // The std::function in a PendingLink must be copyable, so it cannot hold the unique_ptr itself.
    const auto pair = std::make_shared<std::unique_ptr<QueuePair>>(
        connect_as_listener(socket, expect<QueuePairInfo>(std::move(first))));
    const auto request = expect<ChannelRequest>(co_await read_message(socket));
    if ((*pair)->geometry() != request.geometry.mirrored())
      throw Error(ErrorCode::protocol, "a peer asked for another channel than it had connected");
    co_return PendingLink{request, std::bind_front(&VerbsConnector::accept, this, request, pair)};
  }

 private:
  const std::vector<DevicePort>& ports() {
    if (!ports_) ports_ = list_ports();
    return *ports_;
  }

  // The listener passes the dialler's address as `peer`, so that it picks a port that can reach it.
  std::unique_ptr<QueuePair> open_queue_pair(const Socket& socket, Geometry geometry,
                                             const QueuePairInfo* peer) {
    PortAndGid source = choose_local_port(ports(), settings_, own_ip(socket), peer);
    std::shared_ptr<Device>& device = devices_[source.port.device];
    if (!device) device = std::make_shared<Device>(source.port.device);
    log(LogLevel::info, "connecting by RDMA from " + describe(source));
    return std::make_unique<QueuePair>(device, std::move(source), geometry);
  }

  Async<std::unique_ptr<QueuePair>> connect_as_dialler(Socket& socket, const Dial& dial) {
    try {
      std::unique_ptr<QueuePair> pair = open_queue_pair(socket, dial.request.geometry, nullptr);
      write_message_now(socket, pair->local_info());
      const auto peer = expect<QueuePairInfo>(co_await read_message(socket));
      pair->connect(peer, settings_);
      co_await send_trial_write(*pair);
      co_return std::move(pair);
    } catch (const Error& error) {
      failures_.insert_or_assign(dial.job_rank, error);
      throw;
    }
  }

  // On failure, this also tells the dialler why.
  std::unique_ptr<QueuePair> connect_as_listener(Socket& socket, const QueuePairInfo& peer) {
    try {
      if (!peer.geometry.valid()) throw Error(ErrorCode::protocol, "a peer asked for an oversized channel");
      std::unique_ptr<QueuePair> pair = open_queue_pair(socket, peer.geometry.mirrored(), &peer);
      pair->connect(peer, settings_);
      write_message_now(socket, pair->local_info());
      return pair;
    } catch (const Error& error) {
      write_message_now(socket, Fault{error.code(), fmt::format("at the peer, {}", error.what()), {}});
      throw;
    }
  }

  // Queue pairs connect without an error even if their addresses cannot reach each other. Only sending a
  // packet shows whether they can.
  Async<> send_trial_write(QueuePair& pair) {
    SendQueue sends(pair);
    sends.add_probe();
    sends.post();
    const auto deadline = deadline_after(trial_timeout_);
    std::array<ibv_wc, 1> outcome{};
    for (Seconds delay = 20us; pair.poll(outcome).empty(); delay = std::min<Seconds>(delay * 2, 10ms)) {
      if (std::chrono::steady_clock::now() > deadline) {
        outcome[0].status = IBV_WC_RESP_TIMEOUT_ERR;
        break;
      }
      co_await pause(context_.io, delay);
    }
    if (outcome[0].status == IBV_WC_SUCCESS) co_return;
    throw Error(ErrorCode::system,
                fmt::format("a trial RDMA write from {} failed ({}). If that is the wrong network, set "
                            "TROUPE_VERBS_DEVICE or TROUPE_VERBS_GID_INDEX",
                            describe(pair.source()), ibv_wc_status_str(outcome[0].status)));
  }

  std::shared_ptr<Link> accept(const ChannelRequest& request,
                               const std::shared_ptr<std::unique_ptr<QueuePair>>& pair,
                               Socket& socket) const {
    send_acceptance(socket);
    return finish_link(socket, std::move(*pair), request.key.mirrored(), request.job_rank);
  }

  std::shared_ptr<Link> finish_link(Socket& socket, std::unique_ptr<QueuePair> pair, const ChannelKey& key,
                                    int peer) const {
    return make_link(context_.io, context_.make_socket_link(std::move(socket), Geometry(), key, peer),
                     std::move(pair));
  }

  ConnectorContext context_;
  VerbsSettings settings_;
  Seconds trial_timeout_;
  std::optional<std::vector<DevicePort>> ports_;
  std::map<std::string, std::shared_ptr<Device>> devices_;
  // Why each rank that could not be reached by RDMA could not, by job rank.
  std::map<int, Error> failures_;
};

void check_settings(const Settings& settings) { read_verbs_settings(settings); }

void require_usable_port(const Settings& settings) {
  try {
    choose_local_port(list_ports(), read_verbs_settings(settings), std::nullopt);
  } catch (const Error& error) {
    // With no other transport to fall back to, a missing device is this host's fault and not a lost peer.
    throw Error(error.code() == no_device ? ErrorCode::system : error.code(), error.what());
  }
}

}  // namespace
}  // namespace troupe::verbs

namespace troupe {

extern constinit const Transport verbs_transport{
    .name = "verbs",
    .is_default = true,
    .variables = verbs::variables,
    .check_settings = verbs::check_settings,
    .probe = verbs::require_usable_port,
    .over_socket = {.needs_device = true,
                    .make_connector = verbs::VerbsConnector::make,
                    .recognises = verbs::VerbsConnector::recognises}};

}  // namespace troupe
