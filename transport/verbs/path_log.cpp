#include "transport/verbs/path_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "platform/os/log.hpp"

namespace troupe::verbs {
namespace {

// Neither a port that flaps nor one that serves hundreds of peers may flood the log.
constexpr std::chrono::minutes warning_interval{10};

std::string list_port_names(const PortOffer& offer) {
  std::vector<std::string> names;
  names.reserve(offer.ports.size());
  for (const RdmaPort& port : offer.ports) names.push_back(port_name(port));
  return names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
}

}  // namespace

std::string PathLog::describe_path(const PortPair& ports) const {
  return fmt::format("the RDMA link from rank {} to rank {} ({} to {})", rank_, peer_, port_name(ports.own),
                     port_name(ports.peer));
}

PathLog::Path* PathLog::find(const PortPair& ports) {
  const auto found = std::ranges::find_if(paths_, std::bind_front(has_same_ports, ports), &Path::ports);
  return found == paths_.end() ? nullptr : &*found;
}

void PathLog::set_first_choice(const std::vector<PortPair>& pairs) {
  std::erase_if(paths_, [&](const Path& path) {
    return !path.has_been_up && std::ranges::none_of(pairs, std::bind_front(has_same_ports, path.ports));
  });
  for (const PortPair& ports : pairs) {
    if (find(ports) == nullptr) paths_.push_back({ports});
  }
}

void PathLog::on_up(const PortPair& ports) {
  log(LogLevel::info, fmt::format("{} is in use, from {}, with an MTU of {}", describe_path(ports),
                                  describe(ports.own), ports.mtu));
  Path* const known = find(ports);
  Path& path = known != nullptr ? *known : paths_.emplace_back();
  path = {ports, State::up, true};
}

void PathLog::on_broken(const PortPair& ports, const std::string& cause, bool warns, Clock::time_point now) {
  if (Path* const path = find(ports)) path->state = State::down;
  last_loss_ = cause;
  const auto last_warning = warnings_->find(port_name(ports.own));
  const bool is_news =
      warns && (last_warning == warnings_->end() || now - last_warning->second >= warning_interval);
  if (is_news) warnings_->insert_or_assign(port_name(ports.own), now);
  log(is_news ? LogLevel::warn : LogLevel::info,
      fmt::format("{} is down: {}. Its traffic goes over other ports or TCP until it returns",
                  describe_path(ports), cause));
}

void PathLog::on_trial_failed(const PortPair& ports, const std::string& cause) {
  log(LogLevel::info, fmt::format("{} cannot be opened: {}", describe_path(ports), cause));
  if (Path* const path = find(ports); path != nullptr && path->state == State::opening)
    path->state = State::down;
  if (first_trial_failure_.empty())
    first_trial_failure_ =
        fmt::format("from {} to {}, {}", describe(ports.own), port_name(ports.peer), cause);
}

void PathLog::on_unavailable(const Error& cause) {
  last_loss_ = cause.what();
  warn_unless_repeated(fmt::format(
      "RDMA to some ranks is down, so TCP carries their traffic for up to TROUPE_PEER_TIMEOUT: {}",
      cause.what()));
}

// The text names no peer, so that one wrong switch gives a rank one warning.
void PathLog::on_smaller_mtu(const PortPair& ports, int mtu) {
  warn_unless_repeated(
      fmt::format("RDMA from {} to some ranks uses an MTU of {}, because larger packets are lost although "
                  "the ports allow {}. "
                  "Check the MTU of the switches",
                  port_name(ports.own), mtu, ports.mtu));
}

PathStatus PathLog::status_of(const PortPair& ports, Seconds round_trip) const {
  return {.peer = peer_,
          .interface = port_name(ports.own),
          .local_ip = describe(ports.own.gid),
          .remote_ip = port_name(ports.peer),
          .state = "up",
          .streams = 1,
          .round_trip = round_trip.count(),
          .transport = "verbs",
          .mtu = ports.mtu};
}

std::vector<PathStatus> PathLog::paths_not_up() const {
  std::vector<PathStatus> paths;
  for (const Path& each : paths_) {
    if (each.state == State::up) continue;
    PathStatus& path = paths.emplace_back(status_of(each.ports, {}));
    path.state = each.state == State::opening ? "opening" : "down";
    path.streams = 0;
  }
  return paths;
}

Error PathLog::search_error(const PortOffer& own, const PortOffer& peer) const {
  if (own.ports.empty() || peer.ports.empty())
    return {ErrorCode::system, "every RDMA port of one of the two hosts is down"};
  if (first_trial_failure_.empty()) {
    return {ErrorCode::system,
            fmt::format(
                "the RDMA ports of the two hosts have no kind of address or no partition in common. One has "
                "{}, and the other {}",
                list_port_names(own), list_port_names(peer))};
  }
  return {ErrorCode::system,
          fmt::format("no pair of RDMA ports works. For example, {}. If that is the wrong network, set "
                      "TROUPE_VERBS_DEVICE or TROUPE_VERBS_GID_INDEX",
                      first_trial_failure_)};
}

}  // namespace troupe::verbs
