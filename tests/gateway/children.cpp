#include "tests/gateway/children.hpp"

#include <unistd.h>

#include <sys/stat.h>
#include <ctime>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace troupe::test {

Gate::Gate() {
  sem_init(&started_, 1, 0);
  sem_init(&ready_, 1, 0);
}

void Gate::stay() {
  ready();
  for (;;) pause();
}

Child::Child(const Body& body, std::shared_ptr<Gate> gate)
    : Process([&] {
        gate->pid_ = getpid();
        while (sem_wait(&gate->started_) != 0) continue;
        body(*gate);
      }),
      gate_(std::move(gate)) {}

void Child::wait_until_ready() {
  if (!eventually([this] { return sem_trywait(&gate_->ready_) == 0; }))
    throw std::runtime_error("a child did not become ready");
}

pid_t Child::pid() const {
  eventually([this] { return gate_->pid_ != 0; });
  return gate_->pid_;
}

std::string Child::proc(const std::string& entry) const {
  return "/proc/" + std::to_string(pid()) + "/" + entry;
}

std::size_t Child::descriptors() const {
  return std::ranges::count_if(std::filesystem::directory_iterator(proc("fd")), [](const auto& entry) {
    std::error_code closed;
    return std::filesystem::read_symlink(entry, closed).extension() != ".segment";
  });
}

std::size_t Child::shared_bytes() const {
  std::size_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator(proc("fd"))) {
    std::error_code closed;
    struct stat file{};
    if (std::filesystem::read_symlink(entry, closed).string().starts_with("/memfd:") &&
        stat(entry.path().c_str(), &file) == 0)
      bytes += file.st_blocks * 512;
  }
  return bytes;
}

Seconds Child::cpu_time() const {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(pid(), &clock) != 0 || clock_gettime(clock, &time) != 0)
    throw std::runtime_error("cannot read a child's clock");
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Child gateway_child(const std::string& name, const std::string& keys) {
  return Child([&](Gate& gate) {
    GatewayServer server = GatewayServer::from_text(gateway_file(name, keys));
    gate.ready();
    server.wait();
  });
}

std::vector<Mapped> memory_files(const std::string& maps) {
  std::vector<Mapped> found;
  std::ifstream lines(maps);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("/memfd:") == std::string::npos) continue;
    void* start = nullptr;
    void* end = nullptr;
    char dash = 0;
    std::string skipped;
    Mapped& mapped = found.emplace_back();
    std::istringstream(line) >> start >> dash >> end >> mapped.permissions >> skipped >> skipped >>
        mapped.inode;
    mapped.bytes = {static_cast<std::byte*>(start), static_cast<std::byte*>(end)};
  }
  return found;
}

Mapped memory_file_at(const std::byte* address) {
  for (const Mapped& mapped : memory_files()) {
    if (address >= mapped.bytes.data() && address < mapped.bytes.data() + mapped.bytes.size()) return mapped;
  }
  throw std::runtime_error("the address is in no memory file");
}

}  // namespace troupe::test
