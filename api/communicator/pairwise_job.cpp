// A job whose ranks connect two at a time, for `troupe check`.
#include <fmt/core.h>

#include <set>
#include <troupe/detail/pairwise_job.hpp>

#include "api/communicator/member.hpp"
#include "platform/os/system.hpp"
#include "transport/registry.hpp"
#include "transport/sockets/interfaces.hpp"

namespace troupe::detail {
namespace {

std::uint64_t pair_communicator_id(std::uint64_t rank, std::uint64_t peer) {
  return joined_communicator_id(std::min(rank, peer) << 32 | std::max(rank, peer));
}

std::shared_ptr<const JoinedJob> join_for_pairs(const Placement& placement, Settings settings) {
  // A pair that fails is a result, and no accident whose last calls are worth keeping.
  settings.record = "off";
  JoinRequest join_request{placement, ""};
  if (placement.rank == 0) join_request.selection = encode(read_selection_config());
  std::vector<std::uint64_t> pairs;
  for (int peer = 0; peer < placement.size; ++peer) {
    if (peer != placement.rank) pairs.push_back(pair_communicator_id(placement.rank, peer));
  }
  return with_troupe_errors([&] {
    auto context = std::make_unique<Engine::Context>(settings);
    auto network = join_with_status_socket(context->loop, join_request, context->settings);
    const auto engine = std::make_shared<Engine>(std::move(context), std::move(network), pairs);
    return std::make_shared<const JoinedJob>(engine, join_request, settings, engine->network().roster());
  });
}

// Reads the network's paths for another thread, since only the event loop may touch the network.
class PathReader final : public Actor {
 public:
  struct Read {
    Call* call;
    std::vector<PathStatus>* paths;
  };

  explicit PathReader(const Network& network) : network_(network) {}

  void handle(const Read& message) {
    call_ = message.call;
    *message.paths = network_.paths();
    call_->finish();
  }
  void on_fault(const Error& cause) override { call_->fail(cause); }

 private:
  const Network& network_;
  Call* call_ = nullptr;
};

}  // namespace

struct PairwiseJob::State {
  Placement placement;
  /// The settings as the user gave them, for `rejoin`.
  Settings settings;
  std::shared_ptr<const JoinedJob> job;
};

PairwiseJob PairwiseJob::from_env(Seconds timeout) {
  Settings settings = apply_settings({});
  if (!needs_root(settings)) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("TROUPE_TRANSPORT is {}, which has no links between hosts", settings.transports[0]));
  }
  if (!process_environment("TROUPE_TIMEOUT")) settings.timeout = timeout;
  const Placement placement = read_placement(process_environment, true);
  if (const auto remark = placement.size == 1 ? warning_for_running_alone() : std::nullopt)
    warn_unless_repeated(*remark);
  Settings tcp_only = settings;
  tcp_only.transports = {"tcp"};
  return PairwiseJob(
      std::make_shared<State>(State{placement, settings, join_for_pairs(placement, tcp_only)}));
}

PairwiseJob PairwiseJob::rejoin(int rank, int size) const {
  auto state = std::make_shared<State>(*state_);
  state->placement.rank = rank;
  state->placement.size = size;
  state->job = join_for_pairs(state->placement, state->settings);
  return PairwiseJob(std::move(state));
}

int PairwiseJob::rank() const { return state_->placement.rank; }

std::vector<int> PairwiseJob::host_leaders() const {
  std::vector<int> leaders;
  std::set<int> hosts;
  for (const int rank : state_->job->everyone()) {
    if (hosts.insert(state_->job->roster.ranks[rank].host).second) leaders.push_back(rank);
  }
  return leaders;
}

std::string PairwiseJob::address_of(int rank) const {
  const std::vector<std::string>& ips = state_->job->roster.ranks.at(rank).address.ips;
  return ips.empty() ? "" : ips.front();
}

Communicator PairwiseJob::connect(int peer, Seconds timeout) const {
  if (peer < 0 || peer >= state_->placement.size || peer == rank())
    throw Error(ErrorCode::invalid_argument, fmt::format("rank {} has no peer {}", rank(), peer));
  // Without TCP, even the first channel must wait for the search.
  if (!allows_plain_ip(state_->job->settings)) timeout += max_port_search;
  return Member::join(state_->job, pair_communicator_id(rank(), peer), rank() < peer ? 0 : 1,
                      {std::min(rank(), peer), std::max(rank(), peer)}, timeout);
}

std::vector<LinkStatus> PairwiseJob::links_to(int peer) const {
  Engine& engine = *state_->job->engine;
  const ActorRef<PathReader> reader = engine.loop().spawn<PathReader>(engine.network());
  std::vector<PathStatus> paths;
  BlockingCall call(engine.driver());
  engine.driver().start(*reader, PathReader::Read{&call, &paths});
  call.await(never);
  if (call.error) throw Error(*call.error);
  std::vector<LinkStatus> links;
  for (const PathStatus& path : paths) {
    if (path.peer != peer) continue;
    // A path that the routing table chose has an address, but no interface's name.
    const std::string name = path.interface.empty() ? interface_with_address(path.local_ip) : path.interface;
    links.push_back({path.transport, name, path.local_ip, path.remote_ip, path.state, path.mtu});
  }
  return links;
}

}  // namespace troupe::detail
