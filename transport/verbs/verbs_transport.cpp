// The RDMA transport, on libibverbs. A link is set up over a channel of the two processes' connection:
//
//   1. The dialler sends its ChannelRequest, and the id of its inbox.
//   2. If this is the connection's first RDMA link, the two ends search for ports that reach each other
//      (rdma_supervisor.hpp). Later links share the queue pairs that they find, or fail at once while there
//      are none.
//   3. The listener accepts, and sends the id of its own inbox.
//
// No device is opened until a link needs it.
#include "transport/connector.hpp"
#include "transport/rdma/rdma_link.hpp"
#include "transport/registry.hpp"
#include "transport/verbs/port_table.hpp"
#include "transport/verbs/rdma_supervisor.hpp"

namespace troupe::verbs {
namespace {

RankPlace place_of(int rank, const Roster& roster) {
  if (roster.ranks.empty()) return {};
  const RosterEntry& own = roster.ranks.at(rank);
  const auto is_neighbour = [&](const RosterEntry& other) {
    return other.host == own.host && other.numa_node == own.numa_node;
  };
  return {own.numa_node,
          static_cast<int>(std::ranges::count_if(std::span(roster.ranks).first(rank), is_neighbour)),
          static_cast<int>(std::ranges::count_if(roster.ranks, is_neighbour))};
}

// Waits for the search for ports, and throws if it fails. A dialler insists if it has no other transport and
// its job has joined. A failed search then counts as an outage, which may end, so this does not throw.
Async<> await_rdma(RdmaSupervisor& supervisor, bool dialler_insists) {
  co_await supervisor.await_search();
  if (dialler_insists) supervisor.insist();
  try {
    supervisor.require_available();
  } catch (const Error& error) {
    // The dialler warns of this. With this code, the refusal is logged here only as information.
    throw Error(ErrorCode::peer_lost, error.what());
  }
}

class VerbsConnector final : public Connector {
 public:
  explicit VerbsConnector(const ConnectorContext& context)
      : io_(context.io),
        options_{.rank = context.rank,
                 .place = place_of(context.rank, context.roster),
                 .settings = read_verbs_settings(context.settings),
                 .peer_timeout = context.settings.peer_timeout,
                 .is_required = !allows_plain_ip(context.settings)},
        is_in_job_(!context.roster.ranks.empty()),
        devices_(std::make_shared<DeviceSet>(io_)),
        has_had_port_(is_in_job_ &&
                      std::ranges::count(context.roster.ranks.at(context.rank).address.transports_with_device,
                                         "verbs") > 0) {}

  static std::unique_ptr<Connector> make(const ConnectorContext& context) {
    return std::make_unique<VerbsConnector>(context);
  }

  void check_before_dial(const Dial& /*dial*/) override { require_port(); }

  Async<std::shared_ptr<Link>> dial(std::shared_ptr<ConnectionLink> channel, const Dial& dial) override {
    const std::shared_ptr<RdmaSupervisor> supervisor = supervisor_for(*channel, dial.job_rank);
    // The join proves that RDMA can work. Later, a failed search may be a mere outage. A gateway dials again
    // by itself.
    const bool insists = options_.is_required && is_in_job_ && !dial.is_for_join;
    if (!insists) supervisor->require_available();
    auto slots = std::make_unique<RdmaSlots>(supervisor->regions(), dial.request.geometry);
    channel->write_message(dial.request);
    channel->write_message(RdmaChannel{slots->inbox.id(), insists});
    bool accepted = false;
    try {
      accepted = co_await await_acceptance(*channel);
    } catch (const Error&) {
      // Both ends know why a search has failed. Giving the same text each time makes it one warning.
      if (!insists) supervisor->require_available();
      throw;
    }
    if (!accepted) co_return nullptr;
    const auto peer = expect<RdmaChannel>(co_await channel->read_message());
    if (insists && dial.request.geometry.has_slots()) supervisor->insist();
    co_return make_rdma_link(std::move(channel), std::move(slots), peer.inbox, windows_);
  }

  Async<AcceptLink> prepare(std::shared_ptr<ConnectionLink> channel, ChannelRequest request) override {
    require_port();
    const auto peer = expect<RdmaChannel>(co_await channel->read_message());
    const std::shared_ptr<RdmaSupervisor> supervisor = supervisor_for(*channel, request.job_rank);
    supervisor->start();
    // A link without slots carries heartbeats. The search for ports can outlast the peer timeout, so after
    // the join such a link does not wait for the search, and uses TCP until a pair of ports works.
    if (!peer.insists || request.geometry.has_slots()) co_await await_rdma(*supervisor, peer.insists);
    co_return std::bind_front(&VerbsConnector::accept, this, channel, supervisor->regions(),
                              request.geometry.mirrored(), peer.inbox);
  }

 private:
  // Once a port has been usable, as early as the join, its loss is left to the supervisors, which notice when
  // it returns.
  void require_port() {
    devices_->open();
    if (has_had_port_) return;
    require_usable_port(devices_->ports(), options_.settings);
    has_had_port_ = true;
  }

  std::shared_ptr<RdmaSupervisor> supervisor_for(const ConnectionLink& channel, int peer) {
    if (channel.connection().has_ended()) throw ChannelEnded({ErrorCode::peer_lost, "its connection closed"});
    RdmaSupervisor::Options options = options_;
    options.peer = peer;
    return RdmaSupervisor::of(io_, channel.connection(), devices_, options);
  }

  [[nodiscard]] std::shared_ptr<Link> accept(const std::shared_ptr<ConnectionLink>& channel,
                                             const std::shared_ptr<RegionTable>& regions, Geometry geometry,
                                             std::uint32_t peer_inbox) const {
    auto slots = std::make_unique<RdmaSlots>(regions, geometry);
    send_acceptance(*channel);
    channel->write_message(RdmaChannel{slots->inbox.id()});
    return make_rdma_link(channel, std::move(slots), peer_inbox, windows_);
  }

  asio::io_context& io_;
  RdmaSupervisor::Options options_;
  bool is_in_job_;
  std::shared_ptr<DeviceSet> devices_;
  std::shared_ptr<WindowRegions> windows_ = std::make_shared<WindowRegions>();
  bool has_had_port_;
};

void check_settings(const Settings& settings) { read_verbs_settings(settings); }

void probe_ports(const Settings& settings) {
  const std::vector<RdmaPort> ports = read_host_ports();
  try {
    require_usable_port(ports, read_verbs_settings(settings));
  } catch (const Error& error) {
    // With no other transport to fall back to, a missing device is this host's fault and not a lost peer.
    throw Error(error.code() == ErrorCode::peer_lost ? ErrorCode::system : error.code(), error.what());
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
