// Finds the sockets of this user's ranks and gateways, and reads each rank's report.
#include "cli/status/host_status.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>

#include "cli/descriptor_limit.hpp"
#include "messages/enum_names.hpp"
#include "platform/os/abstract_sockets.hpp"
#include "platform/os/local_socket.hpp"
#include "platform/os/system.hpp"

namespace troupe::cli {
namespace {

struct Connection {
  FileDescriptor socket;
  int pid = 0;
};

// Connects to an abstract socket. The kernel completes the connection and reports the listener's process id
// even if that process is stopped. Returns nothing if the listener has gone, or belongs to another user. If
// the listener's backlog is full, the result has neither a socket nor a process id.
std::optional<Connection> connect_to_listener(const std::string& name) {
  auto [socket, error_number] = connect_locally('\0' + name);
  if (error_number == EAGAIN && owner_of_listener(name).value_or(geteuid()) == geteuid()) return Connection();
  if (error_number != 0) return std::nullopt;
  const ucred peer = peer_credentials(socket.get());
  if (peer.uid != geteuid()) return std::nullopt;
  return Connection{std::move(socket), peer.pid};
}

std::string proc_status_field(int pid, const std::string& field) {
  std::ifstream status(fmt::format("/proc/{}/status", pid));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field + ":\t")) return line.substr(field.size() + 2);
  }
  return "";
}

struct RankQuery {
  RankIdentity identity;
  Connection connection;
  bool stopped = false;
  std::string answer{};
};

void read_replies(std::vector<RankQuery>& queries, Clock::time_point deadline) {
  std::vector<pollfd> waiting;
  waiting.reserve(queries.size());
  for (const RankQuery& query : queries) {
    const bool can_answer = !query.stopped && !query.identity.at_rendezvous;
    waiting.push_back({can_answer ? query.connection.socket.get() : -1, POLLIN, 0});
  }
  while (std::ranges::any_of(waiting, [](const pollfd& entry) { return entry.fd >= 0; })) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) return;
    checked(poll(waiting.data(), waiting.size(), static_cast<int>(std::min<long>(left, 1000))),
            "wait for ranks");
    for (std::size_t at = 0; at < waiting.size(); ++at) {
      if (waiting[at].revents == 0) continue;
      std::array<char, 16384> bytes;  // NOLINT(cppcoreguidelines-pro-type-member-init)
      const ssize_t count = read(waiting[at].fd, bytes.data(), bytes.size());
      if (count > 0) {
        queries[at].answer.append(bytes.data(), count);
      } else {
        waiting[at].fd = -1;
        queries[at].connection.socket = {};
      }
    }
  }
}

std::vector<JobStatus> group_by_job(const std::vector<RankQuery>& queries) {
  std::map<std::pair<std::uint32_t, int>, JobStatus> jobs;
  for (const auto& [identity, connection, stopped, answer] : queries) {
    JobStatus& job = jobs.try_emplace({identity.job, identity.size},
                                      JobStatus{identity.job, identity.size, identity.at_rendezvous})
                         .first->second;
    if (job.program.empty()) job.program = proc_status_field(connection.pid, "Name");
    RankStatus rank{stopped                  ? RankPresence::stopped
                    : identity.at_rendezvous ? RankPresence::joining
                                             : RankPresence::silent,
                    connection.pid};
    if (has_other_protocol_version(answer)) {
      rank.presence = RankPresence::incompatible;
    } else if (std::optional<StatusReport> report = decode_status(answer, identity.size)) {
      rank = {RankPresence::answers, connection.pid, std::move(report->communicators),
              std::move(report->paths)};
      if (!report->deadlock.cycle.empty()) rank.deadlocks.push_back(std::move(report->deadlock));
      if (std::ssize(report->processes) == job.size) job.processes = std::move(report->processes);
      for (const int local : report->local_ranks) {
        if (!job.ranks.contains(local)) job.ranks.emplace(local, RankStatus());
      }
    } else if (!stopped && !connection.socket && connection.pid != 0 && answer.empty()) {
      rank.presence = RankPresence::gone;  // It closed the socket without replying, so it was exiting.
    }
    if (!identity.at_rendezvous) job.ranks.erase(identity.rank);
    job.ranks.emplace(identity.rank, std::move(rank));
  }
  std::vector<JobStatus> sorted;
  sorted.reserve(jobs.size());
  for (auto& [key, job] : jobs) sorted.push_back(std::move(job));
  return sorted;
}

}  // namespace

std::string_view name_of(RankPresence presence) { return enum_name(presence); }

HostStatus query_host(Seconds timeout) {
  constexpr std::string_view gateway_prefix = "troupe-gateway-";
  raise_descriptor_limit();
  HostStatus host;
  std::vector<RankQuery> queries;
  for (const std::string& name : abstract_listeners("troupe-")) {
    const std::optional<RankIdentity> identity = parse_socket_name(name);
    if (!identity && !name.starts_with(gateway_prefix)) continue;
    std::optional<Connection> connection = connect_to_listener(name);
    if (!connection) continue;
    if (identity) {
      const bool stopped = proc_status_field(connection->pid, "State").starts_with('T');
      queries.push_back({*identity, std::move(*connection), stopped});
    } else {
      // If another user has taken a gateway's name, the gateway adds a slash and a suffix to its socket's
      // name.
      host.gateways.push_back(
          {name.substr(0, name.find('/')).substr(gateway_prefix.size()), connection->pid});
    }
  }
  read_replies(queries, deadline_after(timeout));
  host.jobs = merge_jobs(group_by_job(queries));
  return host;
}

}  // namespace troupe::cli
