#include "transport/clients/publication.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>

namespace troupe::gateway {
namespace {

constexpr int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL;

Mapping map(const Descriptor& file, std::size_t bytes, int protection) {
  void* const start = mmap(nullptr, bytes, protection, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) throw system_failure("map a queue's memory", errno);
  return {static_cast<std::byte*>(start), Unmap{bytes}};
}

}  // namespace

Publication Publication::create(std::size_t pool_bytes) {
  Descriptor file(
      checked(memfd_create("troupe-queue", MFD_CLOEXEC | MFD_ALLOW_SEALING), "create a queue's memory"));
  checked(ftruncate(file.get(), static_cast<off_t>(board_bytes + pool_bytes)), "size a queue's memory");
  Mapping memory = map(file, board_bytes + pool_bytes, PROT_READ | PROT_WRITE);
  checked(fcntl(file.get(), F_ADD_SEALS, seals), "seal a queue's memory, which takes Linux 5.1");
  return {std::make_shared<Descriptor>(std::move(file)), std::move(memory), pool_bytes};
}

// Reading a file of huge pages can raise SIGBUS, whatever its seals.
Publication Publication::open(Descriptor file, std::size_t pool_bytes) {
  struct stat status{};
  struct statfs system{};
  const int found = fcntl(file.get(), F_GET_SEALS);
  const bool sound = found >= 0 && (found & seals) == seals && fstat(file.get(), &status) == 0 &&
                     static_cast<std::size_t>(status.st_size) == board_bytes + pool_bytes &&
                     fstatfs(file.get(), &system) == 0 && system.f_type == TMPFS_MAGIC;
  if (!sound) throw Error(ErrorCode::protocol, "a queue's memory is not sealed, or has the wrong size");
  Mapping memory = map(file, board_bytes + pool_bytes, PROT_READ);
  return {std::make_shared<Descriptor>(std::move(file)), std::move(memory), pool_bytes};
}

}  // namespace troupe::gateway
