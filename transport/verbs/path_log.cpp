#include "transport/verbs/path_log.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "platform/os/log.hpp"

namespace troupe::verbs {
namespace {

// A link that flaps must not flood the log.
constexpr std::chrono::minutes warning_interval{10};

std::string list_port_names(const PortOffer& offer) {
  std::vector<std::string> names;
  for (const RdmaPort& port : offer.ports) names.push_back(port_name(port));
  return names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
}

}  // namespace

std::string PathLog::describe_path(const PortPair& ports) const {
  return fmt::format("the RDMA link from rank {} to rank {} ({} to {})", rank_, peer_, port_name(ports.own),
                     port_name(ports.peer));
}

void PathLog::on_up(const PortPair& ports) {
  log(LogLevel::info, fmt::format("{} is in use, from {}, with an MTU of {}", describe_path(ports),
                                  describe(ports.own), ports.mtu));
  for (Loss& loss : losses_) {
    if (has_same_ports(loss.ports, ports)) loss.is_down = false;
  }
}

void PathLog::on_broken(const PortPair& ports, const std::string& cause, bool warns, Clock::time_point now) {
  auto loss =
      std::ranges::find_if(losses_, [&](const Loss& each) { return has_same_ports(each.ports, ports); });
  if (loss == losses_.end()) loss = losses_.insert(loss, {ports});
  loss->is_down = true;
  last_loss_ = cause;
  const bool is_news = warns && (!loss->last_warning || now - *loss->last_warning >= warning_interval);
  if (is_news) loss->last_warning = now;
  log(is_news ? LogLevel::warn : LogLevel::info,
      fmt::format("{} is down: {}. Its traffic goes over other ports or TCP until it returns",
                  describe_path(ports), cause));
}

void PathLog::on_trial_failed(const PortPair& ports, const std::string& cause) {
  log(LogLevel::info, fmt::format("{} cannot be opened: {}", describe_path(ports), cause));
  if (first_trial_failure_.empty())
    first_trial_failure_ =
        fmt::format("from {} to {}, {}", describe(ports.own), port_name(ports.peer), cause);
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

std::vector<PathStatus> PathLog::broken_paths() const {
  std::vector<PathStatus> paths;
  for (const Loss& loss : losses_) {
    if (!loss.is_down) continue;
    PathStatus& path = paths.emplace_back(status_of(loss.ports, {}));
    path.state = "down";
    path.streams = 0;
  }
  return paths;
}

Error PathLog::search_error(const PortOffer& own, const PortOffer& peer) const {
  if (first_trial_failure_.empty()) {
    return {ErrorCode::system,
            fmt::format(
                "the RDMA ports of the two hosts have no kind of address or no partition in common. One has "
                "{}, and the other {}",
                list_port_names(own), list_port_names(peer))};
  }
  return {ErrorCode::system,
          fmt::format("no pair of RDMA ports works. For the best, {}. If that is the wrong network, set "
                      "TROUPE_VERBS_DEVICE or TROUPE_VERBS_GID_INDEX",
                      first_trial_failure_)};
}

}  // namespace troupe::verbs
