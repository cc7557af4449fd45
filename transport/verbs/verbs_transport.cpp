// The RDMA transport, on libibverbs. A link is set up over a channel of the TCP connection in three steps:
//
//   1. The dialler sends its ChannelRequest. The two ends exchange their QueuePairInfo, and connect their
//   queue
//      pairs.
//   2. The dialler sends a trial RDMA write, to prove that the two addresses can reach each other.
//   3. The dialler reports that with a ChannelReply, and the listener accepts.
//
// The channel then carries the link's notices. No device is opened until a link needs it.
#include <fmt/core.h>

#include <map>

#include "transport/connector.hpp"
#include "transport/transport.hpp"
#include "transport/verbs/send_queue.hpp"
#include "transport/verbs/verbs_link.hpp"

namespace troupe::verbs {
namespace {

using namespace std::chrono_literals;

// The connection's own IP address in the form of a GID, which is an IPv6 address.
std::optional<Gid> own_ip(const ConnectionLink& channel) {
  const std::optional<asio::ip::address>& ip = channel.connection().main_ip();
  if (!ip) return std::nullopt;
  return (ip->is_v4() ? asio::ip::make_address_v6(asio::ip::v4_mapped, ip->to_v4()) : ip->to_v6()).to_bytes();
}

class VerbsConnector final : public Connector {
 public:
  explicit VerbsConnector(const ConnectorContext& context)
      : context_(context),
        settings_(read_verbs_settings(context_.settings)),
        trial_timeout_(std::min(context_.settings.peer_timeout / 2, Seconds(5))) {}

  static std::unique_ptr<Connector> make(const ConnectorContext& context) {
    return std::make_unique<VerbsConnector>(context);
  }

  // A failure to reach a rank is remembered, because another attempt would take as long to fail.
  void check_before_dial(const Dial& dial) override {
    choose_local_port(ports(), settings_, std::nullopt);
    if (const auto known = failures_.find(dial.job_rank); known != failures_.end())
      throw Error(known->second);
  }

  Async<std::shared_ptr<Link>> dial(std::shared_ptr<ConnectionLink> channel, const Dial& dial) override {
    std::unique_ptr<QueuePair> pair = co_await connect_as_dialler(*channel, dial);
    if (!dial.is_wanted()) co_return nullptr;
    send_acceptance(*channel);
    const bool accepted = co_await await_acceptance(*channel);
    if (!accepted) co_return nullptr;
    co_return make_link(context_.io, std::move(channel), std::move(pair));
  }

  Async<AcceptLink> prepare(std::shared_ptr<ConnectionLink> channel, ChannelRequest request) override {
    const auto peer = expect<QueuePairInfo>(co_await channel->read_message());
    if (peer.geometry != request.geometry)
      throw Error(ErrorCode::protocol, "a peer asked for another channel than it connects");
    // An AcceptLink must be copyable, so it cannot hold the unique_ptr itself.
    const auto pair = std::make_shared<std::unique_ptr<QueuePair>>(
        open_queue_pair(*channel, peer.geometry.mirrored(), &peer));
    (*pair)->connect(peer, settings_);
    channel->write_message((*pair)->local_info());
    co_await await_acceptance(*channel);
    co_return std::bind_front(&VerbsConnector::accept, this, channel, pair);
  }

 private:
  const std::vector<DevicePort>& ports() {
    if (!ports_) ports_ = list_ports();
    return *ports_;
  }

  // The listener passes the dialler's address as `peer`, so that it picks a port that can reach it.
  std::unique_ptr<QueuePair> open_queue_pair(const ConnectionLink& channel, Geometry geometry,
                                             const QueuePairInfo* peer) {
    PortAndGid source = choose_local_port(ports(), settings_, own_ip(channel), peer);
    std::shared_ptr<Device>& device = devices_[source.port.device];
    if (!device) device = std::make_shared<Device>(source.port.device);
    log(LogLevel::info, "connecting by RDMA from " + describe(source));
    return std::make_unique<QueuePair>(device, std::move(source), geometry);
  }

  Async<std::unique_ptr<QueuePair>> connect_as_dialler(ConnectionLink& channel, const Dial& dial) {
    try {
      std::unique_ptr<QueuePair> pair = open_queue_pair(channel, dial.request.geometry, nullptr);
      channel.write_message(dial.request);
      channel.write_message(pair->local_info());
      const auto peer = expect<QueuePairInfo>(co_await channel.read_message());
      pair->connect(peer, settings_);
      co_await send_trial_write(*pair);
      co_return std::move(pair);
    } catch (const ChannelEnded&) {
      throw;
    } catch (const Error& error) {
      failures_.insert_or_assign(dial.job_rank, error);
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

  [[nodiscard]] std::shared_ptr<Link> accept(const std::shared_ptr<ConnectionLink>& channel,
                                             const std::shared_ptr<std::unique_ptr<QueuePair>>& pair) const {
    send_acceptance(*channel);
    return make_link(context_.io, channel, std::move(*pair));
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

void probe_ports(const Settings& settings) {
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
    .costs = {.network = rdma_costs},
    .variables = verbs::variables,
    .check_settings = verbs::check_settings,
    .probe = verbs::probe_ports,
    .over_socket = {.needs_device = true, .make_connector = verbs::VerbsConnector::make}};

}  // namespace troupe
