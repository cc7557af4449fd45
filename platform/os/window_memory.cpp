#include "platform/os/window_memory.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <cerrno>

namespace troupe {
namespace {

const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

// Rounds up to whole pages. A request for more than the host's RAM is refused, because it could only end in
// the kernel killing some process.
std::size_t in_whole_pages(std::size_t bytes) {
  struct sysinfo host{};
  checked(sysinfo(&host), "read the size of memory");
  const std::size_t installed = host.totalram * host.mem_unit;
  if (bytes > installed) {
    throw Error(ErrorCode::system,
                fmt::format("cannot allocate {} bytes: the host has {} in all", bytes, installed));
  }
  return (bytes + page - 1) / page * page;
}

}  // namespace

WindowMemory::WindowMemory(std::uint64_t id, std::size_t bytes)
    : id_(id),
      bytes_(bytes),
      padded_bytes_(in_whole_pages(bytes)),
      file_(create_sealed(padded_bytes_ + page)) {
  // Allocate the pages now, so that a shortage is an error instead of a later SIGBUS, and so that they come
  // from the owner's NUMA node.
  int failure = EINTR;
  while (failure == EINTR)
    failure = posix_fallocate(file_.get(), 0, static_cast<off_t>(padded_bytes_ + page));
  if (failure != 0) throw system_failure(fmt::format("allocate {} bytes", bytes), failure);
  memory_ = map_shared(file_, padded_bytes_ + page);
}

WindowMemory::WindowMemory(std::uint64_t id, std::size_t bytes, const FileDescriptor& file)
    : id_(id), bytes_(bytes), padded_bytes_(in_whole_pages(bytes)) {
  require_sealed(file, padded_bytes_ + page);
  memory_ = map_shared(file, padded_bytes_ + page);
}

void WindowMemory::cut_off() {
  retire();
  if (!std::exchange(shared_, false) || padded_bytes_ == 0) return;
  const int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
  if (mmap(data(), padded_bytes_, PROT_READ | PROT_WRITE, flags, file_.get(), 0) == MAP_FAILED) {
    throw system_failure("make a window private", errno);
  }
  // A private mapping still shows other processes' writes to a page until this process first writes to it.
  // Touch every page to force the copy.
  for (std::size_t offset = 0; offset < padded_bytes_; offset += page) {
    __atomic_fetch_or(reinterpret_cast<volatile std::uint32_t*>(data() + offset), 0, __ATOMIC_RELAXED);
  }
}

}  // namespace troupe
