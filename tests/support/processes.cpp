#include "tests/support/processes.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <system_error>
#include <utility>

namespace troupe::test {
namespace {

// Throw once before any thread starts. The first throw initialises the unwinder under pthread_once. If a
// child is forked during that, glibc's pthread_once recovers in the child, but the thread sanitizer's hangs.
[[maybe_unused]] const bool unwinder_is_set_up = [] {
  try {
    throw std::exception();
  } catch (const std::exception&) {
    return true;
  }
}();

}  // namespace

Process::Process(const std::function<void()>& body) {
  std::fflush(nullptr);
  id_ = fork();
  if (id_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (id_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

Process::Process(Process&& other) noexcept : id_(std::exchange(other.id_, 0)) {}
Process::~Process() { kill(); }

void Process::kill() {
  if (id_ == 0) return;
  ::kill(id_, SIGKILL);
  waitpid(std::exchange(id_, 0), nullptr, 0);
}

void Process::stop() {
  if (id_ == 0) throw std::logic_error("the process has ended");
  ::kill(id_, SIGSTOP);
  siginfo_t info{};
  waitid(P_PID, id_, &info, WSTOPPED | WEXITED | WNOWAIT);
}

void Process::resume() const {
  if (id_ != 0) ::kill(id_, SIGCONT);
}

testing::AssertionResult Process::passed(Seconds limit) {
  if (id_ == 0) return testing::AssertionFailure() << "the process had already ended";
  int status = 0;
  if (!eventually([&] { return waitpid(id_, &status, WNOHANG) == id_; }, limit)) {
    return testing::AssertionFailure() << "the process still runs";
  }
  id_ = 0;
  if (status == 0) return testing::AssertionSuccess();
  if (WIFSIGNALED(status)) return testing::AssertionFailure() << "signal " << WTERMSIG(status) << " ended it";
  return testing::AssertionFailure() << "the process ended with status " << WEXITSTATUS(status);
}

std::string unique_root() {
  return "@troupe-test-" + std::to_string(getpid()) + "-" + std::to_string(std::random_device()());
}

std::string rank_table_text(const std::vector<int>& hosts) {
  std::map<int, std::string> devices;
  for (int rank = 0; rank < std::ssize(hosts); ++rank) {
    std::string& list = devices[hosts[rank]];
    list += (list.empty() ? "" : ",") + (R"({"rank_id":)" + std::to_string(rank) + "}");
  }
  std::string servers;
  for (const auto& [host, list] : devices) {
    servers += (servers.empty() ? "" : ",") +
               (R"({"server_id":)" + std::to_string(host) + R"(,"device":[)" + list + "]}");
  }
  return R"({"server_list":[)" + servers + "]}";
}

void become_rank(int rank, int size, const std::string& root) {
  setenv("RANK", std::to_string(rank).c_str(), 1);
  setenv("WORLD_SIZE", std::to_string(size).c_str(), 1);
  setenv("TROUPE_ROOT", root.c_str(), 1);
}

std::vector<Process> start_job(int size, const RankBody& body, const std::string& root) {
  std::vector<Process> processes;
  processes.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    processes.emplace_back([&] {
      SCOPED_TRACE("rank " + std::to_string(rank));
      become_rank(rank, size, root);
      Communicator world = Communicator::from_env();
      body(world);
    });
  }
  return processes;
}

void expect_all_passed(std::vector<Process>& processes) {
  for (std::size_t i = 0; i < processes.size(); ++i) EXPECT_TRUE(processes[i].passed()) << "process " << i;
}

std::size_t count_entries(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

std::size_t proc_field_bytes(const char* file, const std::string& field) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(field)) return std::stoull(line.substr(field.size())) << 10;
  }
  throw std::runtime_error(std::string(file) + " has no " + field);
}

}  // namespace troupe::test
