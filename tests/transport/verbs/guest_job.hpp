// Helpers for the tests that run whole jobs over RDMA in the emulated guest.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "tests/support/processes.hpp"

namespace troupe::test {

inline bool shell(const std::string& script) { return std::system(("set -e; " + script).c_str()) == 0; }

inline std::string contents(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

inline std::uint64_t packets(const std::string& counter, const std::string& device = "rxe0") {
  const std::string folder = "/sys/class/infiniband/" + device + "/ports/1/hw_counters/";
  std::ofstream(folder + "lifespan") << 0;  // the kernel would give a figure some milliseconds old
  return std::stoull(contents(folder + counter));
}

inline int occurrences(const std::string& text, const std::string& words) {
  int count = 0;
  for (auto at = text.find(words); at != std::string::npos; at = text.find(words, at + 1)) ++count;
  return count;
}

/// A job with a process for each rank, whose logs are kept.
class GuestJob {
 public:
  /// `prepare` runs in each rank's process before it joins.
  GuestJob(int size, const char* transports, const std::function<void(int)>& prepare, const RankBody& body,
           const std::string& root) {
    ranks.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
      std::ofstream(log_file(rank)).flush();
      ranks.emplace_back([&] {
        dup2(open(log_file(rank).c_str(), O_WRONLY | O_CLOEXEC), STDERR_FILENO);
        become_rank(rank, size, root);
        prepare(rank);
        Communicator world = Communicator::from_env({.timeout = hang_limit, .transport = transports});
        body(world);
      });
    }
  }

  static std::string log(int rank) { return contents(log_file(rank)); }

  /// Checks that every rank passes, and returns their logs.
  std::vector<std::string> finish() {
    expect_all_passed(ranks);
    std::vector<std::string> logs(ranks.size());
    for (int rank = 0; rank < std::ssize(logs); ++rank) logs[rank] = log(rank);
    return logs;
  }

  std::vector<Process> ranks;

 private:
  static std::string log_file(int rank) { return "/run/rank" + std::to_string(rank) + ".log"; }
};

}  // namespace troupe::test
