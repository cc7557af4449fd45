// Finds the sockets of ranks and gateways, and asks the ranks.
#include "cli/status/census.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>

#include "cli/descriptor_limit.hpp"
#include "platform/abstract_sockets.hpp"
#include "platform/local_socket.hpp"
#include "platform/system.hpp"

namespace troupe::cli {
namespace {

struct Connection {
  Descriptor socket;
  int pid = 0;
};

// The kernel connects, and says who listens, even if that process is stopped. Empty if it has gone, or is
// another user's. There is no socket if the listener has more callers waiting than it can hold.
std::optional<Connection> dial(const std::string& name) {
  auto [socket, error_number] = connect_locally('\0' + name);
  if (error_number == EAGAIN && owner_of_listener(name).value_or(geteuid()) == geteuid()) return Connection();
  if (error_number != 0) return std::nullopt;
  const ucred peer = peer_of(socket.get());
  if (peer.uid != geteuid()) return std::nullopt;
  return Connection{std::move(socket), peer.pid};
}

std::string process_fact(int pid, const std::string& field) {
  std::ifstream facts(fmt::format("/proc/{}/status", pid));
  for (std::string line; std::getline(facts, line);) {
    if (line.starts_with(field + ":\t")) return line.substr(field.size() + 2);
  }
  return "";
}

struct Question {
  Nameplate plate;
  Connection connection;
  bool stopped = false;
  std::string answer{};
};

void hear_answers(std::vector<Question>& questions, Clock::time_point deadline) {
  std::vector<pollfd> waiting;
  waiting.reserve(questions.size());
  for (const Question& question : questions) {
    const bool can_answer = !question.stopped && !question.plate.meeting;
    waiting.push_back({can_answer ? question.connection.socket.get() : -1, POLLIN, 0});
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
        questions[at].answer.append(bytes.data(), count);
      } else {
        waiting[at].fd = -1;
        questions[at].connection.socket = {};
      }
    }
  }
}

std::vector<JobStatus> sort_into_jobs(const std::vector<Question>& questions) {
  std::map<std::pair<std::uint32_t, int>, JobStatus> jobs;
  for (const auto& [plate, connection, stopped, answer] : questions) {
    JobStatus& job =
        jobs.try_emplace({plate.job, plate.size}, JobStatus{plate.job, plate.size, plate.meeting})
            .first->second;
    if (job.program.empty()) job.program = process_fact(connection.pid, "Name");
    RankStatus rank{stopped         ? Presence::stopped
                    : plate.meeting ? Presence::joining
                                    : Presence::silent,
                    connection.pid};
    if (is_of_another_release(answer)) {
      rank.presence = Presence::incompatible;
    } else if (std::optional<Survey> survey = decode_survey(answer, plate.size)) {
      rank = {Presence::answers, connection.pid, std::move(survey->seats)};
      for (const int local : survey->local_ranks) {
        if (!job.ranks.contains(local)) job.ranks.emplace(local, RankStatus());
      }
    } else if (!stopped && !connection.socket && connection.pid != 0 && answer.empty()) {
      rank.presence = Presence::gone;  // it hung up without a word, as it ended
    }
    if (!plate.meeting) job.ranks.erase(plate.rank);
    job.ranks.emplace(plate.rank, std::move(rank));
  }
  std::vector<JobStatus> sorted;
  sorted.reserve(jobs.size());
  for (auto& [key, job] : jobs) sorted.push_back(std::move(job));
  return sorted;
}

}  // namespace

std::string_view name_of(Presence presence) {
  static constexpr std::array names{"answers", "joining", "stopped", "silent", "gone", "incompatible"};
  return names.at(static_cast<std::size_t>(presence));
}

Census take_census(Seconds patience) {
  constexpr std::string_view gateway_prefix = "troupe-gateway-";
  raise_descriptor_limit();
  Census census;
  std::vector<Question> questions;
  for (const std::string& name : abstract_listeners("troupe-")) {
    const std::optional<Nameplate> plate = read_nameplate(name);
    if (!plate && !name.starts_with(gateway_prefix)) continue;
    std::optional<Connection> connection = dial(name);
    if (!connection) continue;
    if (plate) {
      const bool stopped = process_fact(connection->pid, "State").starts_with('T');
      questions.push_back({*plate, std::move(*connection), stopped});
    } else {
      // A gateway whose name another user holds listens on that name with a slash and a suffix.
      census.gateways.push_back(
          {name.substr(0, name.find('/')).substr(gateway_prefix.size()), connection->pid});
    }
  }
  hear_answers(questions, deadline_after(patience));
  census.jobs = sort_into_jobs(questions);
  return census;
}

}  // namespace troupe::cli
