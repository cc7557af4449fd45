#include "tests/api/gateway/children.hpp"

#include <unistd.h>

#include <sys/stat.h>
#include <ctime>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace troupe::test {

ChildSync::ChildSync() {
  sem_init(&started_, 1, 0);
  sem_init(&ready_, 1, 0);
}

void ChildSync::ready_and_sleep() {
  ready();
  for (;;) pause();
}

Child::Child(const Body& body, std::shared_ptr<ChildSync> child_sync)
    : Process([&] {
        child_sync->pid_ = getpid();
        while (sem_wait(&child_sync->started_) != 0) continue;
        body(*child_sync);
      }),
      child_sync_(std::move(child_sync)) {}

void Child::wait_until_ready() {
  if (!eventually([this] { return sem_trywait(&child_sync_->ready_) == 0; }))
    throw std::runtime_error("a child did not become ready");
}

pid_t Child::pid() const {
  eventually([this] { return child_sync_->pid_ != 0; });
  return child_sync_->pid_;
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
  return Child([&](ChildSync& child_sync) {
    GatewayServer server = GatewayServer::from_text(gateway_file(name, keys));
    child_sync.ready();
    server.wait();
  });
}

std::vector<MappedFile> memory_files(const std::string& maps) {
  std::vector<MappedFile> found;
  std::ifstream lines(maps);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("/memfd:") == std::string::npos) continue;
    void* start = nullptr;
    void* end = nullptr;
    char dash = 0;
    std::string skipped;
    MappedFile& mapped = found.emplace_back();
    std::istringstream(line) >> start >> dash >> end >> mapped.permissions >> skipped >> skipped >>
        mapped.inode;
    mapped.bytes = {static_cast<std::byte*>(start), static_cast<std::byte*>(end)};
  }
  return found;
}

MappedFile memory_file_at(const std::byte* address) {
  for (const MappedFile& mapped : memory_files()) {
    if (address >= mapped.bytes.data() && address < mapped.bytes.data() + mapped.bytes.size()) return mapped;
  }
  throw std::runtime_error("the address is in no memory file");
}

}  // namespace troupe::test
